//! A Model Context Protocol server with scripted tools, and fixed resources and prompts.
//!
//! It speaks two generations. Up to 2025-11-25 a client shakes hands and has a session. From
//! 2026-07-28 on, each request carries its revision and capabilities, and there is no session.

mod authorization;
mod call;
mod catalogue;
mod http;
pub(crate) mod kind;
mod mirrors;
mod peer;
mod sse;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{broadcast, watch};

use super::command_line::CommandLine;
use super::role::{Agent, Role};
use crate::rpc::{Connection, Refusal};
use crate::{Call, Invocation, Launch, RequestView};
use peer::Peer;

pub(super) const STATELESS: &str = "2026-07-28";
/// Newest first.
pub(super) const REVISIONS: [&str; 5] =
    [STATELESS, "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const VERSION: &str = "1.0.0";
const REVISION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const UNSUPPORTED_REVISION: i32 = -32022;

pub(super) struct Mcp {
    server: Arc<Server>,
    /// Those of HTTP clients, by `Mcp-Session-Id`.
    sessions: Mutex<BTreeMap<String, Arc<Peer>>>,
    streams: sse::Streams,
}

/// What all clients share.
struct Server {
    role: Role,
    /// Stateless calls that wait for their client's input, by `requestState`.
    suspended: Mutex<BTreeMap<String, call::Suspended>>,
    /// Notifications that concern no request, for the streams that clients keep open.
    changes: broadcast::Sender<(String, Value)>,
    restarts: watch::Sender<()>,
}

impl Mcp {
    pub(super) fn new(role: Role) -> Self {
        let server = Arc::new(Server {
            role,
            suspended: Mutex::default(),
            changes: broadcast::Sender::new(256),
            restarts: watch::Sender::new(()),
        });
        let sessions = Mutex::default();
        Self { server, sessions, streams: sse::Streams::default() }
    }
}

impl Server {
    fn speaks(&self, revision: &str) -> bool {
        match &self.role.spec().mcp.revisions {
            Some(revisions) => revisions.iter().any(|it| it == revision),
            None => REVISIONS.contains(&revision),
        }
    }

    fn revisions(&self) -> Vec<&'static str> {
        REVISIONS.into_iter().filter(|it| self.speaks(it)).collect()
    }

    fn is_stateless(&self, message: &Value) -> bool {
        self.speaks(STATELESS)
            && (message["method"] == "server/discover"
                || !message["params"]["_meta"][REVISION_KEY].is_null())
    }

    fn unsupported(&self, requested: &Value) -> Refusal {
        Refusal::new(UNSUPPORTED_REVISION, "Unsupported protocol version")
            .with_data(json!({ "supported": self.revisions(), "requested": requested }))
    }

    /// The changes from now until the next restart.
    fn follow_changes(&self) -> impl Stream<Item = (String, Value)> + use<> {
        let mut restarts = self.restarts.subscribe();
        let changes = stream::unfold(self.changes.subscribe(), async |mut changes| {
            Some((changes.recv().await.ok()?, changes))
        });
        changes.take_until(async move { restarts.changed().await })
    }

    fn info(&self) -> Value {
        json!({ "name": self.role.setup.name, "version": self.role.version_or(VERSION) })
    }

    fn tools(&self) -> Value {
        let spec = self.role.spec();
        let tools = spec.mcp.tools.iter().map(|(name, tool)| {
            let schema = tool.schema.clone();
            json!({
                "name": name,
                "description": tool.description.as_ref().unwrap_or(name),
                "inputSchema": schema.unwrap_or_else(|| json!({ "type": "object", "properties": {} })),
            })
        });
        tools.collect()
    }
}

impl Agent for Mcp {
    fn role(&self) -> &Role {
        &self.server.role
    }

    fn start(self: Arc<Self>, invocation: &Invocation) -> Launch {
        let name = &self.role().setup.name;
        let version = format!("{name} {}", self.role().version_or(VERSION));
        let help = format!("Usage: {name}\n\nSpeaks the Model Context Protocol on stdio.");
        let inquiry = CommandLine::of(invocation).inquiry(&version, &help);
        inquiry.unwrap_or_else(|| Launch::Session(Box::new(Connection(Peer::new(&self.server)))))
    }

    fn serve(self: Arc<Self>, view: RequestView) -> Box<dyn Call> {
        http::receive(self, view)
    }

    fn forget_sessions(&self) {
        self.sessions.lock().clear();
        self.streams.clear();
        self.server.suspended.lock().clear();
        self.server.restarts.send_replace(());
    }
}
