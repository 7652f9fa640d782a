//! The `bedrock` kind of fake.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Bedrock, live};
use crate::build::vendor;
use crate::spec::{CONVERSATION, Descriptor, NETWORK, VENDOR};
use crate::{Api, FakeSpec, MintError, Minted, random_text};

crate::spec::keys! {
    pub struct Keys {
        /// `bedrock`: the only region that has the models. Default: any.
        pub region: Option<String>,
        /// `bedrock`: the kind of credential. Default: `sigv4`.
        pub auth: Option<Auth>,
        /// `bedrock`: whether IAM permits streaming. Default: true.
        pub streaming: Option<bool>,
    }
}

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[NETWORK, CONVERSATION, VENDOR, Keys::NAMES],
    hosts: &[
        "bedrock-runtime.*.amazonaws.com",
        "bedrock.*.amazonaws.com",
        "bedrock-mantle.*.api.aws",
    ],
    validate: crate::model::validate::<Bedrock>,
    apis: &[Api::Converse, Api::Messages, Api::Chat, Api::Responses],
    variables: |spec| match spec.bedrock.auth {
        Some(Auth::Bearer) => &["AWS_BEARER_TOKEN_BEDROCK"],
        _ => &["AWS_SECRET_ACCESS_KEY"],
    },
    mint,
    relaying: live::RELAYING,
    ..Descriptor::new("bedrock", |spec, setup| vendor(spec, setup, |core| Bedrock::new(spec, core)))
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Auth {
    Sigv4,
    Bearer,
}

fn mint(spec: &FakeSpec, variables: &[&str]) -> Result<Minted, MintError> {
    if spec.bedrock.auth == Some(Auth::Bearer) {
        return Ok(in_region(Minted::key("ABSK", 108, variables)?, spec));
    }
    let id = format!("AKIA{}", random_text(16)?.to_ascii_uppercase());
    let mut minted = in_region(Minted::key("", 40, variables)?, spec);
    minted.companions.push(("AWS_ACCESS_KEY_ID".into(), id.clone()));
    minted.identity = Some(id);
    Ok(minted)
}

fn in_region(mut minted: Minted, spec: &FakeSpec) -> Minted {
    let region = spec.bedrock.region.as_deref().unwrap_or("us-east-1");
    let companions = [
        ("AWS_REGION", region),
        ("AWS_DEFAULT_REGION", region),
        // With only a bearer key, boto3 would still look for the role of an EC2 instance.
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    minted.companions = companions.map(|(k, v)| (k.into(), v.into())).into();
    minted
}
