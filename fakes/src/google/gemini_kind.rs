//! The `gemini` kind of fake.

use super::Gemini;
use crate::build::vendor;
use crate::spec::{CONVERSATION, Descriptor, NETWORK, VENDOR};
use crate::{Api, Minted};

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[NETWORK, CONVERSATION, VENDOR],
    hosts: &["generativelanguage.googleapis.com"],
    validate: crate::model::validate::<Gemini>,
    apis: &[Api::Gemini, Api::GoogleChat],
    variables: |_| &["GEMINI_API_KEY"],
    mint: |_, variables| Minted::key("AIzaSy", 33, variables),
    ..Descriptor::new("gemini", |spec, setup| vendor(spec, setup, Gemini))
};
