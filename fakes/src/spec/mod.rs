//! The `[fake.NAME]` table of a scenario.

mod address;
mod descriptor;
mod error;
mod keys;
mod kind;
mod read;
mod reply;
mod route;
mod route_body;
pub(crate) mod shorthand;
mod validate;

use std::collections::BTreeMap;
use std::path::PathBuf;

use backlot_matchers::Pattern;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use address::Address;
pub use descriptor::Descriptor;
pub(crate) use descriptor::{CONVERSATION, NETWORK, PROCESS, VENDOR};
pub use error::{ErrorKind, ErrorReply};
pub(crate) use keys::{Entry, keys};
pub use kind::Kind;
pub use reply::{Computed, Event, Finish, Reply, ToolCall, Usage};
pub use route::{Route, RouteEvent, RouteMessage};
pub use route_body::{HeaderValues, RouteBody};
pub(crate) use route_body::{from_base64, header_map};
pub use shorthand::{CredentialChoice, Span, Times};
pub(crate) use validate::Review;
pub use validate::{Key, Problem};

keys! {
    /// A fake service or executable.
    #[serde(deny_unknown_fields)]
    pub struct FakeSpec {
        /// What it stands in for. Default: the fake's name.
        pub kind: Option<Kind>,
        /// Globs for the host names that it answers as, each perhaps with `:PORT`. Default: the vendor's.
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
        pub paths: crate::model::other_paths::Keys,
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
        /// `forward`: regexes whose group is a secret in the server's answers, to be traced as a
        /// part of the fake's credential.
        pub issues: Vec<Pattern>,
    }
}

impl FakeSpec {
    /// The kind of the fake called `name`. Validation refuses a table that has none.
    pub fn kind_of(&self, name: &str) -> Option<Kind> {
        self.kind.or_else(|| Kind::named(name))
    }

    /// The globs for the hosts that the fake called `name` answers as, without their ports.
    pub fn hosts_of(&self, name: &str) -> Vec<String> {
        self.addresses_of(name).into_iter().map(|address| address.host).collect()
    }

    pub fn addresses_of(&self, name: &str) -> Vec<Address> {
        let defaults = self.kind_of(name).map(Kind::default_hosts).unwrap_or_default();
        match &self.hosts {
            Some(hosts) => hosts.iter().map(|host| Address::new(host)).collect(),
            None => defaults.iter().map(|host| Address::new(host)).collect(),
        }
    }

    /// The ports that `hosts` needs besides 80 and 443. A forward answers on its server's.
    pub fn network_ports(&self) -> impl Iterator<Item = u16> {
        let ports = self.hosts.iter().flatten().map(|host| Address::new(host).port);
        let named = ports.filter_map(|port| port.or(self.port));
        named.filter(|port| !matches!(port, 80 | 443))
    }

    /// The files on the host that the fake reads.
    pub fn host_files(&self) -> impl Iterator<Item = &PathBuf> {
        let bodies = self.http.routes.iter().filter_map(|it| it.body.as_ref()?.from.as_ref());
        self.http.openapi.iter().chain(bodies)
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
    Http2,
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
