//! The `[fake.NAME]` table of a scenario.

mod descriptor;
mod error;
mod keys;
mod kind;
mod read;
mod reply;
mod route;
pub(crate) mod shorthand;
mod validate;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use descriptor::Descriptor;
pub(crate) use descriptor::{CONVERSATION, NETWORK, PROCESS, VENDOR};
pub use error::{ErrorKind, ErrorReply};
pub(crate) use keys::{Entry, keys};
pub use kind::Kind;
pub use reply::{Computed, Event, Finish, Reply, ToolCall, Usage};
pub use route::{Route, RouteEvent};
pub use shorthand::{CredentialChoice, Span, Times};
pub(crate) use validate::Review;
pub use validate::{Key, Problem};

keys! {
    /// A fake service or executable.
    #[serde(deny_unknown_fields)]
    pub struct FakeSpec {
        /// What it stands in for. Default: the fake's name.
        pub kind: Option<Kind>,
        /// Globs for the host names that it answers as. Default: the vendor's.
        pub hosts: Option<Vec<String>>,
        /// The name of the only credential that it accepts, or `false` to ask for none.
        /// A vendor fake or `oauth` has one of its own name by default.
        pub credential: Option<CredentialChoice>,
        /// The script, served in order.
        pub replies: Vec<Reply>,
        /// Replies with `when` for title, routing and probe calls: tried first, repeatable, optional.
        pub side: Vec<Reply>,
        /// Switches contract rules on or off, by id.
        pub rules: BTreeMap<String, bool>,
        /// The models that it lists. When given, a vendor fake knows no others.
        pub models: Option<Vec<String>>,
        /// With `--live`, relay to the real vendor.
        pub live: Option<bool>,

        #[serde(flatten)]
        pub openai: crate::openai::kind::Keys,
        #[serde(flatten)]
        pub vertex: crate::google::vertex_kind::Keys,
        #[serde(flatten)]
        pub bedrock: crate::bedrock::kind::Keys,
        #[serde(flatten)]
        pub http: crate::routes::kind::Keys,
        #[serde(flatten)]
        pub oauth: crate::oauth::kind::Keys,

        /// Stand-ins: also refuse unknown members and a missing `initialized`, and demand a start.
        pub strict: bool,
        /// Stand-ins: the name of the executable on PATH, or its absolute path.
        pub program: Option<String>,
        /// Stand-ins: the version that it reports.
        pub version: Option<String>,
        /// Stand-ins: what it does not exit on.
        pub ignore: Vec<Ignored>,
        /// Stand-ins: a child that it starts in a session of its own.
        pub spawn: Option<Vec<String>>,
        #[serde(flatten)]
        pub acp: crate::agents::acp::kind::Keys,
        #[serde(flatten)]
        pub mcp: crate::agents::mcp::kind::Keys,

        /// `forward`: the port of the real server, inside the sandbox.
        pub port: Option<u16>,
        /// A loopback port inside the sandbox on which it also answers.
        pub listen: Option<u16>,
        /// `forward`: what the server speaks. Default: `http`.
        pub protocol: Option<Protocol>,
    }
}

impl FakeSpec {
    /// The kind of the fake called `name`. Validation refuses a table that has none.
    pub fn kind_of(&self, name: &str) -> Option<Kind> {
        self.kind.or_else(|| Kind::named(name))
    }

    /// The globs for the hosts that the fake called `name` answers as.
    pub fn hosts_of(&self, name: &str) -> Vec<String> {
        self.hosts.clone().unwrap_or_else(|| {
            let defaults = self.kind_of(name).map(Kind::default_hosts);
            let defaults = defaults.unwrap_or_default().iter();
            defaults.map(ToString::to_string).collect()
        })
    }

    /// The name of the credential that the fake called `name` asks for.
    pub fn credential_of<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        match &self.credential {
            Some(CredentialChoice::Named(credential)) => Some(credential),
            Some(CredentialChoice::None) => None,
            None => self.kind_of(name)?.has_own_credential().then_some(name),
        }
    }

    /// The executable that the fake called `name` puts on PATH. One that is reached through
    /// `hosts` or `listen` has none, unless `program` asks for it.
    pub fn program_of<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        let is_server = self.hosts.is_some() || self.listen.is_some();
        let default = (self.kind_of(name)?.descriptor().program)(name, is_server);
        self.program.as_deref().or(default)
    }

    /// Every key of every kind, and whether the table gives it.
    fn keys(&self) -> Vec<(&'static str, bool)> {
        let mut keys = Vec::new();
        self.list("", &mut keys);
        keys
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Http,
    Tcp,
}

/// A signal, or the end of stdin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Ignored {
    Term,
    Int,
    Hup,
    Quit,
    Pipe,
    #[serde(rename = "eof")]
    Eof,
}
