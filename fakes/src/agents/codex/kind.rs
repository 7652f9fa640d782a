//! The `codex-app-server` kind of fake.

use std::sync::Arc;

use super::Codex;
use crate::Finish;
use crate::agents::role::Role;
use crate::agents::{Dialect, rules};
use crate::spec::{CONVERSATION, Descriptor, PROCESS};

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[CONVERSATION, PROCESS],
    validate: crate::agents::validate::some_model,
    speaks_on_stdio: true,
    protocol_rules: &[rules::RPC, rules::CODEX, rules::STRICT, rules::STRICT_HANDSHAKE],
    program: |_, _| Some("codex"),
    dialect: Some(Dialect {
        prompt: "turn/start",
        lacks: &["model"],
        announces_retries: true,
        requests: None,
        finishes: &[Finish::Stop, Finish::Cancelled],
        finish_names: "stop or cancelled",
    }),
    ..Descriptor::new("codex-app-server", |spec, setup| {
        Ok(Arc::new(Codex::new(Role::new(spec, setup))))
    })
};
