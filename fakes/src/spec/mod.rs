//! The `[fake.NAME]` table of a scenario.

mod error;
mod kind;
mod reply;
mod route;
pub(crate) mod shorthand;
mod validate;

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use error::{ErrorKind, ErrorReply};
pub use kind::Kind;
pub use reply::{Event, Finish, Reply, ToolCall, Usage};
pub use route::{Route, RouteEvent};
pub use shorthand::{CredentialChoice, Span, Times};
pub use validate::{Key, Problem};

/// A fake service or executable.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FakeSpec {
    /// What it stands in for. Default: the fake's name.
    pub kind: Option<Kind>,
    /// Globs for the host names that it answers as. Default: the vendor's.
    pub hosts: Option<Vec<String>>,
    /// The name of the only credential that it accepts, or `false` to ask for none.
    /// A vendor fake has one of its own name by default.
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

    /// `openai`: whether Responses is offered over WebSocket. Default: true.
    pub websocket: Option<bool>,
    /// `vertex`: the project that the service account belongs to. Default: `backlot-project`.
    pub project: Option<String>,
    /// `vertex`: the only location that has the models. Default: any.
    pub location: Option<String>,
    /// `vertex`: how long an access token lasts. Default: 1h.
    pub token_lifetime: Option<Span>,
    /// `bedrock`: the only region that has the models. Default: any.
    pub region: Option<String>,
    /// `bedrock`: the kind of credential. Default: `sigv4`.
    pub auth: Option<Auth>,
    /// `bedrock`: whether IAM permits streaming. Default: true.
    pub streaming: Option<bool>,

    /// `http`: the first route that matches a request answers it.
    pub routes: Vec<Route>,
    /// `http`: an OpenAPI 3 file, JSON or YAML, that requests must conform to.
    pub openapi: Option<PathBuf>,

    /// Stand-ins: the name of the executable on PATH, or its absolute path.
    pub program: Option<String>,
    /// Stand-ins: the version that it reports.
    pub version: Option<String>,
    /// Stand-ins: what it does not exit on.
    pub ignore: Vec<Ignored>,
    /// Stand-ins: a child that it starts in a session of its own.
    pub spawn: Option<Vec<String>>,
    /// `acp`: nobody is signed in, so it opens no session.
    pub signed_out: bool,
    /// `mcp`: the protocol revisions that it speaks. Default: all.
    pub revisions: Option<Vec<String>>,
    /// `mcp`: its tools, by name.
    pub tools: BTreeMap<String, McpTool>,

    /// `forward`: the port of the real server, inside the sandbox.
    pub port: Option<u16>,
    /// A loopback port inside the sandbox on which it also answers.
    pub listen: Option<u16>,
    /// `forward`: what the server speaks. Default: `http`.
    pub protocol: Option<Protocol>,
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
            None => self.kind_of(name)?.is_vendor().then_some(name),
        }
    }

    /// The executable that the fake called `name` puts on PATH. One that is reached through
    /// `hosts` or `listen` has none, unless `program` asks for it.
    pub fn program_of<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        let is_server = self.hosts.is_some() || self.listen.is_some();
        let default = match self.kind_of(name)? {
            Kind::CodexAppServer => Some("codex"),
            Kind::Acp => Some("copilot"),
            Kind::OpencodeServer if !is_server => Some("opencode"),
            Kind::Mcp if !is_server => Some(name),
            _ => None,
        };
        self.program.as_deref().or(default)
    }

    pub(crate) fn project(&self) -> &str {
        self.project.as_deref().unwrap_or("backlot-project")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Auth {
    Sigv4,
    Bearer,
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

/// A tool of an `mcp` fake.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpTool {
    pub description: Option<String>,
    /// The JSON Schema of its arguments. Default: any object.
    pub schema: Option<Value>,
    pub replies: Vec<Reply>,
}
