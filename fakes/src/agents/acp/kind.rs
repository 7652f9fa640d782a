//! The `acp` kind of fake.

use std::sync::Arc;

use super::Acp;
use crate::Finish;
use crate::agents::role::Role;
use crate::agents::{Dialect, rules};
use crate::spec::{CONVERSATION, Descriptor, PROCESS};

crate::spec::keys! {
    pub struct Keys {
        /// `acp`: nobody is signed in, so it opens no session.
        pub signed_out: bool,
    }
}

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[CONVERSATION, PROCESS, Keys::NAMES],
    validate: crate::agents::validate::some_model,
    speaks_on_stdio: true,
    protocol_rules: &[rules::RPC, rules::ACP, rules::STRICT],
    program: |_, _| Some("copilot"),
    dialect: Some(Dialect {
        prompt: "session/prompt",
        lacks: &["model", "usage"],
        announces_retries: false,
        requests: None,
        finishes: &[
            Finish::Stop,
            Finish::Cancelled,
            Finish::MaxTokens,
            Finish::MaxTurnRequests,
            Finish::Refusal,
            Finish::Safety,
        ],
        finish_names: "stop, cancelled, max_tokens, max_turn_requests, refusal or safety",
    }),
    ..Descriptor::new("acp", |spec, setup| Ok(Arc::new(Acp::new(Role::new(spec, setup)))))
};
