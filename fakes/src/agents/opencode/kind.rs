//! The `opencode-server` kind of fake.

use std::sync::Arc;

use super::Server;
use crate::Finish;
use crate::agents::role::Role;
use crate::agents::{Dialect, rules};
use crate::spec::{Descriptor, NETWORK, PROCESS};

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[NETWORK, PROCESS, &["replies", "side"]],
    protocol_rules: &[rules::OPENCODE, rules::STRICT],
    program: |_, is_server| (!is_server).then_some("opencode"),
    dialect: Some(Dialect {
        prompt: "POST",
        lacks: &["result_error"],
        announces_retries: true,
        requests: Some(&["permission.asked", "question.asked"]),
        finishes: &[
            Finish::Stop,
            Finish::Cancelled,
            Finish::MaxTokens,
            Finish::Refusal,
            Finish::Safety,
        ],
        finish_names: "stop, cancelled, max_tokens, refusal or safety",
    }),
    ..Descriptor::new("opencode-server", |spec, setup| {
        Ok(Arc::new(Server::at_boot(Role::new(spec, setup))))
    })
};
