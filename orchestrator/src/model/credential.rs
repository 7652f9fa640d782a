//! The policy of one credential, as a user states it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CommandGlob, Glob, PathGlob};

/// Where a credential may go. `None` is the default of its fake.
#[derive(Clone, Debug, Default)]
pub struct CredentialSpec {
    pub env: Option<Vec<String>>,
    pub hosts: Option<Vec<Glob>>,
    /// `None` permits any program.
    pub programs: Option<Vec<Glob>>,
    pub files: Vec<PathGlob>,
    /// `None` permits any part of a request.
    pub places: Option<Vec<RequestPart>>,
    /// `None` permits any program.
    pub readers: Option<Vec<CommandGlob>>,
    pub prefix: Option<String>,
    /// How many random characters follow the prefix.
    pub length: Option<usize>,
    pub format: CredentialFormat,
}

/// A part of a request. A WebSocket message, and one to a stand-in, is a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RequestPart {
    Header,
    Url,
    Body,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CredentialFormat {
    /// Letters and digits after the prefix.
    #[default]
    Token,
    /// `user:TOKEN` in base64.
    BasicAuth,
    /// The text of an OpenSSH private key.
    SshKey,
}
