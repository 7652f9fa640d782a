//! The `openai` kind of fake.

use super::OpenAi;
use crate::build::vendor;
use crate::spec::{CONVERSATION, Descriptor, NETWORK, VENDOR};
use crate::{Api, Minted};

crate::spec::keys! {
    pub struct Keys {
        /// `openai`, `azure-openai`: whether Responses is offered over WebSocket. Default: true.
        pub websocket: Option<bool>,
    }
}

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[NETWORK, CONVERSATION, VENDOR, Keys::NAMES],
    hosts: &["api.openai.com", "??.api.openai.com"],
    validate: crate::model::validate::<OpenAi>,
    apis: &[Api::Chat, Api::Responses],
    variables: |_| &["OPENAI_API_KEY"],
    mint: |_, variables| Minted::key("sk-proj-", 56, variables),
    ..Descriptor::new("openai", |spec, setup| vendor(spec, setup, |core| OpenAi::new(spec, core)))
};
