use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a fake stands in for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Openai,
    Anthropic,
    Gemini,
    Vertex,
    Bedrock,
    CodexAppServer,
    Acp,
    Mcp,
    OpencodeServer,
    Http,
    Forward,
}

impl Kind {
    pub const ALL: [Self; 11] = [
        Self::Openai,
        Self::Anthropic,
        Self::Gemini,
        Self::Vertex,
        Self::Bedrock,
        Self::CodexAppServer,
        Self::Acp,
        Self::Mcp,
        Self::OpencodeServer,
        Self::Http,
        Self::Forward,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Openai => "openai",
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
            Self::Vertex => "vertex",
            Self::Bedrock => "bedrock",
            Self::CodexAppServer => "codex-app-server",
            Self::Acp => "acp",
            Self::Mcp => "mcp",
            Self::OpencodeServer => "opencode-server",
            Self::Http => "http",
            Self::Forward => "forward",
        }
    }

    /// Whether it is a model vendor's HTTPS API.
    pub fn is_vendor(self) -> bool {
        matches!(self, Self::Openai | Self::Anthropic | Self::Gemini | Self::Vertex | Self::Bedrock)
    }

    /// Whether it can be an executable.
    pub fn is_stand_in(self) -> bool {
        matches!(self, Self::CodexAppServer | Self::Acp | Self::Mcp | Self::OpencodeServer)
    }

    /// Globs for the vendor's own hosts.
    pub fn default_hosts(self) -> &'static [&'static str] {
        match self {
            Self::Openai => &["api.openai.com"],
            Self::Anthropic => &["api.anthropic.com"],
            Self::Gemini => &["generativelanguage.googleapis.com"],
            Self::Vertex => &[
                "aiplatform.googleapis.com",
                "*-aiplatform.googleapis.com",
                "aiplatform.*.rep.googleapis.com",
                "oauth2.googleapis.com",
                "iamcredentials.googleapis.com",
            ],
            Self::Bedrock => &["bedrock-runtime.*.amazonaws.com", "bedrock.*.amazonaws.com"],
            _ => &[],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
