//! The `anthropic` kind of fake.

use super::Anthropic;
use crate::build::vendor;
use crate::spec::{CONVERSATION, Descriptor, NETWORK, VENDOR};
use crate::{Api, Minted};

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[NETWORK, CONVERSATION, VENDOR],
    hosts: &["api.anthropic.com"],
    validate: crate::model::validate::<Anthropic>,
    apis: &[Api::Messages],
    variables: |_| &["ANTHROPIC_API_KEY"],
    mint: |_, variables| Minted::key("sk-ant-api03-", 95, variables),
    ..Descriptor::new("anthropic", |spec, setup| vendor(spec, setup, Anthropic))
};
