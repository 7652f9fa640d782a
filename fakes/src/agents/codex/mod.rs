//! `codex app-server`. Its shapes and error texts are those of the release named in `VERSION`.

mod approval;
mod capabilities;
mod control;
mod error;
pub(crate) mod kind;
mod params;
mod thread;
mod turn;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};

use http::StatusCode;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::command_line::{CommandLine, misuse};
use super::role::{Agent, Role};
use crate::rpc::{Asks, Connection, Dialect, Refusal, Request, Service};
use crate::{Answer, Class, ErrorKind, ErrorReply, Invocation, Launch, RequestView};
use control::Running;
use thread::Thread;

const VERSION: &str = "0.177.3";
const MODEL: &str = "gpt-5.4";
const HELP: &str = "\
Usage: codex app-server [OPTIONS]

Options:
  -c, --config <key=value>  Accepted, to no effect
      --listen <URL>        Only stdio://
  -h, --help
  -V, --version";

pub(super) struct Codex {
    role: Role,
    threads: Mutex<BTreeMap<String, Thread>>,
}

impl Codex {
    pub(super) fn new(role: Role) -> Self {
        let threads = Mutex::default();
        Self { role, threads }
    }

    /// Shaped as a version 7 UUID.
    fn new_id(&self) -> String {
        let (time, serial) = (self.role.now_ms(), self.role.serial());
        let (high, low) = (time >> 16, time & 0xffff);
        format!("{high:08x}-{low:04x}-7000-8000-{serial:012x}")
    }
}

impl Agent for Codex {
    fn role(&self) -> &Role {
        &self.role
    }

    fn start(self: Arc<Self>, invocation: &Invocation) -> Launch {
        let line = CommandLine::of(invocation);
        let version = format!("codex-cli {}", self.role.version_or(VERSION));
        if let Some(answer) = line.inquiry(&version, HELP) {
            return answer;
        }
        if !line.has("app-server") || line.value("--listen").is_some_and(|url| url != "stdio://") {
            return misuse(HELP);
        }
        let variable = |name| invocation.env.get(name).cloned();
        let home = variable("HOME").unwrap_or_else(|| "/home/user".into());
        Launch::Session(Box::new(Connection(Arc::new(AppServer {
            asks: self.role.new_asks(),
            codex: self,
            home: variable("CODEX_HOME").unwrap_or_else(|| format!("{home}/.codex")),
            cwd: invocation.cwd.clone(),
            client: OnceLock::new(),
            capabilities: OnceLock::new(),
            confirmed: OnceLock::new(),
            loaded: Mutex::default(),
        }))))
    }

    fn forget_sessions(&self) {
        self.threads.lock().clear();
    }
}

/// One process.
struct AppServer {
    codex: Arc<Codex>,
    home: String,
    cwd: String,
    /// The client's name, from the handshake.
    client: OnceLock<String>,
    capabilities: OnceLock<params::Capabilities>,
    /// Set by the `initialized` notification.
    confirmed: OnceLock<()>,
    /// The threads that this process started or resumed, each with its turn while that runs.
    loaded: Mutex<BTreeMap<String, Weak<Running>>>,
    asks: Asks,
}

impl Service for AppServer {
    const DIALECT: Dialect = Dialect::Bare;

    fn class(&self, view: &RequestView) -> Class {
        match view.method.as_str() {
            "turn/start" => self.codex.role.prompt_class(view),
            _ if self.codex.role.is_overridden(view) => Class::Side,
            _ => Class::Other,
        }
    }

    fn asks(&self) -> &Asks {
        &self.asks
    }

    fn vet(&self, view: &RequestView) -> Result<(), Refusal> {
        self.codex.role.check_members("codex", view)
    }

    fn request(self: Arc<Self>, request: Request) -> Result<Answer, Refusal> {
        self.admit(&request)?;
        if request.method == "turn/start" {
            return self.start_turn(request);
        }
        let usual = || Arc::clone(&self).route(&request);
        self.codex.role.override_or(&request, Self::word, usual)
    }

    fn notification(&self, method: &str, _: &Value) {
        if method == "initialized" && self.client.get().is_some() {
            self.confirmed.get_or_init(|| ());
        }
    }

    fn word(error: &ErrorReply) -> Refusal {
        let kind = error.kind();
        let (code, message) = match kind {
            ErrorKind::Overloaded => (-32001, "Server overloaded; retry later."),
            ErrorKind::InvalidRequest | ErrorKind::NotFound => {
                (Refusal::INVALID_REQUEST, kind.usual_message())
            }
            _ => (Refusal::INTERNAL_ERROR, kind.usual_message()),
        };
        Refusal::scripted(error, code, message)
    }

    fn report(&self, view: &RequestView, refusal: &Refusal) {
        self.codex.role.report(view, refusal);
    }
}

impl AppServer {
    fn route(self: Arc<Self>, request: &Request) -> Result<Answer, Refusal> {
        let result = match request.method.as_str() {
            "thread/start" => return self.start_thread(request),
            "thread/compact/start" => return self.compact(request),
            "initialize" => self.initialize(read(request)?)?,
            "thread/resume" => self.resume_thread(read(request)?)?,
            "thread/read" => self.read_thread(read(request)?)?,
            "thread/list" => self.list_threads(),
            "thread/unsubscribe" => self.unsubscribe(read(request)?),
            "turn/interrupt" => self.interrupt(read(request)?)?,
            "turn/steer" => self.steer(read(request)?)?,
            "model/list" => self.list_models(),
            "account/read" => {
                json!({ "account": { "type": "apiKey" }, "requiresOpenaiAuth": true })
            }
            // No finding: the real server has some two hundred methods that this one lacks.
            method => {
                let refusal = invalid(format!("Invalid request: unknown variant `{method}`"));
                return Err(refusal.with_status(StatusCode::NOT_FOUND));
            }
        };
        Ok(request.answer(result))
    }

    fn initialize(&self, params: params::Initialize) -> Result<Value, Refusal> {
        let params::ClientInfo { name, version } = params.client_info;
        let is_second = self.client.set(name.clone()).is_err();
        let twice = || is_second.then(|| invalid("Already initialized"));
        self.codex.role.check("codex.handshake", twice)?;
        self.capabilities.get_or_init(|| params.capabilities.unwrap_or_default());
        let own = self.codex.role.version_or(VERSION);
        Ok(json!({
            "userAgent": format!("{name}/{own} (Linux) unknown ({name}; {version})"),
            "codexHome": self.home,
            "platformFamily": "unix",
            "platformOs": "linux",
        }))
    }

    /// `None` if the client has opted out of it.
    fn notice(&self, method: &str, params: Value) -> Option<String> {
        let now = self.codex.role.now_ms();
        let notice = json!({ "method": method, "params": params, "emittedAtMs": now });
        self.wants(method).then(|| notice.to_string())
    }

    fn list_models(&self) -> Value {
        let efforts = ["low", "medium", "high"]
            .map(|effort| json!({ "reasoningEffort": effort, "description": effort }));
        let describe = |(index, model): (usize, String)| {
            json!({
                "id": model, "model": model, "displayName": model, "description": "",
                "hidden": false, "isDefault": index == 0,
                "supportedReasoningEfforts": efforts, "defaultReasoningEffort": "medium",
            })
        };
        let models = self.codex.role.models_or(MODEL).into_iter().enumerate();
        json!({ "data": models.map(describe).collect::<Value>(), "nextCursor": null })
    }
}

/// The server gives this one code to every mistake.
fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(Refusal::INVALID_REQUEST, message)
}

fn read<T: DeserializeOwned>(request: &Request) -> Result<T, Refusal> {
    let parsed = match request.params() {
        Value::Null => Err("missing field `params`".into()),
        _ => request.parse().map_err(|error| error.to_string()),
    };
    parsed.map_err(|why| invalid(format!("Invalid request: {why}")).breaks("codex.params"))
}

/// Adds members that the real server always sends, and that are null for a stand-in.
fn with_nulls(mut object: Value, names: &str) -> Value {
    for name in names.split_whitespace() {
        object[name] = Value::Null;
    }
    object
}
