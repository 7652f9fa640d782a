use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Descriptor;

macro_rules! kinds {
    ($($kind:ident => $descriptor:path,)*) => {
        /// What a fake stands in for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "kebab-case")]
        pub enum Kind { $($kind,)* }

        impl Kind {
            pub const ALL: [Self; [$(stringify!($kind)),*].len()] = [$(Self::$kind),*];

            pub fn descriptor(self) -> &'static Descriptor {
                match self { $(Self::$kind => &$descriptor,)* }
            }
        }
    };
}

kinds! {
    Openai => crate::openai::kind::KIND,
    Anthropic => crate::anthropic::kind::KIND,
    Gemini => crate::google::gemini_kind::KIND,
    Vertex => crate::google::vertex_kind::KIND,
    Bedrock => crate::bedrock::kind::KIND,
    AzureOpenai => crate::openai::azure::KIND,
    CodexAppServer => crate::agents::codex::kind::KIND,
    Acp => crate::agents::acp::kind::KIND,
    Mcp => crate::agents::mcp::kind::KIND,
    OpencodeServer => crate::agents::opencode::kind::KIND,
    Oauth => crate::oauth::kind::KIND,
    Http => crate::routes::kind::KIND,
    Proxy => crate::proxy::KIND,
    Forward => crate::forward::KIND,
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.descriptor().name
    }

    /// Whether it is a model vendor's HTTPS API.
    pub fn is_vendor(self) -> bool {
        !self.apis().is_empty()
    }

    /// Whether it has a credential of its own name, unless its table names another.
    pub fn has_own_credential(self) -> bool {
        self.is_vendor() || self.descriptor().issues_tokens
    }

    /// Whether it can be an executable.
    pub fn is_stand_in(self) -> bool {
        self.descriptor().dialect.is_some()
    }

    /// Globs for the vendor's own hosts.
    pub fn default_hosts(self) -> &'static [&'static str] {
        self.descriptor().hosts
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
