//! `opencode serve`. Its shapes and error bodies are those of the release named in `VERSION`.
//!
//! Requests are answered at once. A turn runs on its own, and is told on the event stream.

mod asks;
pub(crate) mod kind;
mod lane;
mod payload;
mod routes;
mod turn;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{broadcast, watch};

use super::command_line::{CommandLine, misuse};
use super::role::{Agent, Role};
use crate::rpc::Asks;
use crate::{Call, Invocation, Launch, RequestView};

const VERSION: &str = "1.19.5";
const HEARTBEAT: Duration = Duration::from_secs(10);
/// A client that falls this many events behind loses its stream.
const BACKLOG: usize = 4096;
const HELP: &str = "\
Usage: opencode serve [options]

Options:
  --port      the port to listen on; with 0, 4096 or else any that is free [default: 0]
  --hostname  the address to listen on [default: 127.0.0.1]
  -h, --help
  -v, --version";

/// What outlives a process.
struct Store {
    role: Role,
    sessions: Mutex<BTreeMap<String, Conversation>>,
    restarts: watch::Sender<()>,
}

struct Conversation {
    info: Value,
    /// Each with its `info` and `parts`.
    messages: Vec<Value>,
}

impl Store {
    /// Ids sort by age, which clients rely on.
    fn new_id(&self, prefix: &str) -> String {
        let serial = self.role.serial();
        let time = (self.role.now_ms().unsigned_abs() << 12 | serial.min(0xfff)) & 0xffff_ffff_ffff;
        format!("{prefix}_{time:012x}{serial:014}")
    }
}

/// A running server. Its turns and event streams end when it is dropped.
pub(super) struct Server {
    process: Arc<Process>,
    _alive: watch::Sender<()>,
}

/// What a server shares with its turns.
struct Process {
    store: Arc<Store>,
    cwd: String,
    /// The `authorization` header that it demands.
    authorization: Option<String>,
    events: broadcast::Sender<Arc<Value>>,
    lanes: Mutex<BTreeMap<String, Arc<lane::Lane>>>,
    asks: Asks,
    /// The permissions and questions that wait for an answer, by their id.
    asked: Mutex<BTreeMap<String, asks::Waiting>>,
    /// The status of each registered MCP server.
    mcp: Mutex<BTreeMap<String, Value>>,
    alive: watch::Receiver<()>,
}

impl Server {
    /// The one that answers on `hosts` and `listen`.
    pub(super) fn at_boot(role: Role) -> Self {
        let store =
            Arc::new(Store { role, sessions: Mutex::default(), restarts: watch::Sender::new(()) });
        let invocation = Invocation { cwd: "/workspace".into(), ..Invocation::default() };
        Self::new(store, &invocation)
    }

    fn new(store: Arc<Store>, invocation: &Invocation) -> Self {
        let variable = |name| invocation.env.get(name).filter(|it| !it.is_empty());
        let minted = store.role.setup.credential.as_ref().map(|it| &it.value);
        let user = variable("OPENCODE_SERVER_USERNAME").map_or("opencode", String::as_str);
        let basic = |password| format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
        let alive = watch::Sender::new(());
        let process = Arc::new(Process {
            cwd: invocation.cwd.clone(),
            authorization: variable("OPENCODE_SERVER_PASSWORD").or(minted).map(basic),
            events: broadcast::Sender::new(BACKLOG),
            lanes: Mutex::default(),
            asks: store.role.new_asks(),
            asked: Mutex::default(),
            mcp: Mutex::default(),
            alive: alive.subscribe(),
            store,
        });
        Self { process, _alive: alive }
    }
}

impl Agent for Server {
    fn role(&self) -> &Role {
        &self.process.store.role
    }

    fn start(self: Arc<Self>, invocation: &Invocation) -> Launch {
        let line = CommandLine::of(invocation);
        if let Some(answer) = line.inquiry(&self.role().version_or(VERSION), HELP) {
            return answer;
        }
        let host = line.value("--hostname").unwrap_or("127.0.0.1");
        let address = match host {
            "localhost" => Ok(IpAddr::from(Ipv4Addr::LOCALHOST)),
            _ => host.parse(),
        };
        let port = line.value("--port").unwrap_or("0").parse();
        let (true, Ok(address), Ok(port)) = (line.has("serve"), address, port) else {
            return misuse(HELP);
        };
        let server = Self::new(Arc::clone(&self.process.store), invocation);
        // So a host that takes the first line for the address fails here too.
        let warning = match server.process.authorization {
            Some(_) => "",
            None => "Warning: OPENCODE_SERVER_PASSWORD is not set; server is unsecured.\n",
        };
        Launch::Serve {
            address: SocketAddr::new(address, port),
            banner: format!("{warning}opencode server listening on http://{host}:{{port}}\n"),
            server: Arc::new(server),
        }
    }

    fn serve(self: Arc<Self>, view: RequestView) -> Box<dyn Call> {
        routes::receive(Arc::clone(&self.process), view)
    }

    fn forget_sessions(&self) {
        self.process.store.sessions.lock().clear();
        self.process.store.restarts.send_replace(());
    }
}

impl Process {
    fn event(&self, kind: &str, properties: Value) -> Arc<Value> {
        Arc::new(json!({ "id": self.store.new_id("evt"), "type": kind, "properties": properties }))
    }

    fn publish(&self, kind: &str, properties: Value) {
        // Nobody has to listen.
        let _ = self.events.send(self.event(kind, properties));
    }

    /// Ends when the server dies or restarts.
    fn stopped(&self) -> impl Future<Output = ()> + use<> {
        let (mut alive, mut restarts) = (self.alive.clone(), self.store.restarts.subscribe());
        async move {
            tokio::select! {
                _ = alive.changed() => {}
                _ = restarts.changed() => {}
            }
        }
    }

    fn follow(self: Arc<Self>) -> impl Stream<Item = Arc<Value>> {
        let connected = stream::iter([self.event("server.connected", json!({}))]);
        let stopped = self.stopped();
        let events =
            stream::unfold((self.events.subscribe(), self), async |(mut events, process)| {
                let clock = process.store.role.clock();
                let event = match clock.within(Some(HEARTBEAT), events.recv()).await {
                    Some(event) => event.ok()?,
                    None => process.event("server.heartbeat", json!({})),
                };
                Some((event, (events, process)))
            });
        connected.chain(events).take_until(stopped)
    }
}

fn tokens((input, output): (u64, u64)) -> Value {
    json!({ "input": input, "output": output, "reasoning": 0, "cache": { "read": 0, "write": 0 } })
}
