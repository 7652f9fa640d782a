//! An agent that speaks version 1 of the Agent Client Protocol, as Copilot CLI does.

pub(crate) mod kind;
mod params;
mod prompt;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use http::StatusCode;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::command_line::{CommandLine, misuse};
use super::role::{Agent, Role};
use crate::rpc::{Asks, Connection, Dialect, Refusal, Request, Service};
use crate::{Answer, Class, ErrorKind, ErrorReply, Invocation, Launch, RequestView};

const VERSION: &str = "1.0.45";
const MODEL: &str = "gpt-4.1";
const LOGIN: &str = "copilot-login";
const AUTH_REQUIRED: i32 = -32000;
const NOT_FOUND: i32 = -32002;
const HELP: &str = "\
Usage: copilot [options]

Options:
  --acp            Speak the Agent Client Protocol
  --stdio          On stdin and stdout, which is the default
  --model <model>  The model that new sessions start with
  -v, --version
  -h, --help";

pub(super) struct Acp {
    role: Role,
    sessions: Mutex<BTreeMap<String, Conversation>>,
}

struct Conversation {
    cwd: String,
    model: String,
    /// The updates that `session/load` replays.
    history: Vec<Value>,
}

impl Acp {
    pub(super) fn new(role: Role) -> Self {
        let sessions = Mutex::default();
        Self { role, sessions }
    }
}

impl Agent for Acp {
    fn role(&self) -> &Role {
        &self.role
    }

    fn start(self: Arc<Self>, invocation: &Invocation) -> Launch {
        let line = CommandLine::of(invocation);
        // Under another name it is another agent, whose flags are not known.
        let is_copilot = self.role.spec().program.as_ref().is_none_or(|it| it == "copilot");
        let name = if is_copilot { "GitHub Copilot CLI " } else { "" };
        let version = format!("{name}{}", self.role.version_or(VERSION));
        if let Some(answer) = line.inquiry(&version, HELP) {
            return answer;
        }
        if is_copilot && (!line.has("--acp") || line.value("--port").is_some()) {
            return misuse(HELP);
        }
        Launch::Session(Box::new(Connection(Arc::new(Process {
            asks: self.role.new_asks(),
            acp: self,
            model: line.value("--model").map(Into::into),
            capabilities: Mutex::default(),
            open: Mutex::default(),
        }))))
    }

    fn forget_sessions(&self) {
        self.sessions.lock().clear();
    }
}

struct Process {
    acp: Arc<Acp>,
    model: Option<String>,
    /// The client's, from the handshake.
    capabilities: Mutex<Option<params::Capabilities>>,
    /// The sessions that this process made or loaded, each with what cancels its prompt.
    open: Mutex<BTreeMap<String, Weak<Notify>>>,
    asks: Asks,
}

impl Service for Process {
    const DIALECT: Dialect = Dialect::Standard;

    fn class(&self, view: &RequestView) -> Class {
        match view.method.as_str() {
            "session/prompt" => self.acp.role.prompt_class(view),
            _ if self.acp.role.is_overridden(view) => Class::Side,
            _ => Class::Other,
        }
    }

    fn asks(&self) -> &Asks {
        &self.asks
    }

    fn vet(&self, view: &RequestView) -> Result<(), Refusal> {
        self.acp.role.check_members("acp", view)
    }

    fn request(self: Arc<Self>, request: Request) -> Result<Answer, Refusal> {
        self.acp.role.check("acp.handshake", || {
            let is_early = self.capabilities.lock().is_none() && request.method != "initialize";
            is_early.then(|| Refusal::new(Refusal::INVALID_REQUEST, "`initialize` must come first"))
        })?;
        if request.method == "session/prompt" {
            return self.prompt(request);
        }
        (self.acp.role).override_or(&request, Self::word, || self.route(&request))
    }

    fn notification(&self, method: &str, params: &Value) {
        if let ("session/cancel", Some(id)) = (method, params["sessionId"].as_str())
            && let Some(cancel) = self.open.lock().get(id).and_then(Weak::upgrade)
        {
            cancel.notify_one();
        }
    }

    fn word(error: &ErrorReply) -> Refusal {
        let kind = error.kind();
        let (code, message) = match kind {
            ErrorKind::Unauthenticated => (AUTH_REQUIRED, "Authentication required"),
            ErrorKind::NotFound => (NOT_FOUND, "Resource not found"),
            ErrorKind::InvalidRequest => (Refusal::INVALID_PARAMS, kind.usual_message()),
            _ => (Refusal::INTERNAL_ERROR, kind.usual_message()),
        };
        Refusal::scripted(error, code, message)
    }

    fn report(&self, view: &RequestView, refusal: &Refusal) {
        self.acp.role.report(view, refusal);
    }
}

impl Process {
    fn route(&self, request: &Request) -> Result<Answer, Refusal> {
        let result = match request.method.as_str() {
            "session/load" => return self.load(request),
            "initialize" => self.initialize(read(request)?),
            "authenticate" => self.authenticate(&read(request)?)?,
            "session/new" => self.new_session(request)?,
            "session/list" => self.list(),
            "session/set_config_option" => self.configure(read(request)?)?,
            method => {
                let message = format!("\"Method not found\": {method}");
                let refusal = Refusal::new(Refusal::METHOD_NOT_FOUND, message);
                return Err(refusal.with_data(json!({ "method": method })));
            }
        };
        Ok(request.answer(result))
    }

    fn initialize(&self, params: params::Initialize) -> Value {
        *self.capabilities.lock() = Some(params.client_capabilities.unwrap_or_default());
        json!({
            "protocolVersion": 1,
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": { "image": true, "audio": false, "embeddedContext": true },
                "mcpCapabilities": { "http": true, "sse": true },
                "sessionCapabilities": { "list": {} },
            },
            "agentInfo": { "name": "Copilot", "version": self.acp.role.version_or(VERSION) },
            "authMethods": [{ "id": LOGIN, "name": "Log in with Copilot CLI" }],
        })
    }

    fn authenticate(&self, params: &params::Authenticate) -> Result<Value, Refusal> {
        if params.method_id != LOGIN {
            return Err(invalid_params(format!("the only `methodId` is {LOGIN}")));
        }
        self.signed_in().map(|()| json!({}))
    }

    fn signed_in(&self) -> Result<(), Refusal> {
        match self.acp.role.spec().acp.signed_out {
            true => Err(Self::word(&ErrorKind::Unauthenticated.into())),
            false => Ok(()),
        }
    }

    /// What making and loading a session have in common. Gives the working folder.
    fn admit(&self, request: &Request) -> Result<String, Refusal> {
        let params::Workspace { cwd, .. } = read(request)?;
        if !cwd.starts_with('/') {
            return Err(invalid_params(format!("`cwd` must be absolute: {cwd}")));
        }
        self.signed_in().map(|()| cwd)
    }

    fn new_session(&self, request: &Request) -> Result<Value, Refusal> {
        let cwd = self.admit(request)?;
        let role = &self.acp.role;
        role.remember(&request.view)?;
        let id = format!("acb00000-0000-4000-8000-{:012x}", role.serial());
        let first = || role.models_or(MODEL).into_iter().next().unwrap_or_default();
        let model = self.model.clone().unwrap_or_else(first);
        let result = json!({ "sessionId": id, "configOptions": self.options(&model) });
        let history = Vec::new();
        self.open.lock().insert(id.clone(), Weak::new());
        (self.acp.sessions.lock()).insert(id, Conversation { cwd, model, history });
        Ok(result)
    }

    fn load(&self, request: &Request) -> Result<Answer, Refusal> {
        self.admit(request)?;
        let params::OnSession { session_id: id } = read(request)?;
        let sessions = self.acp.sessions.lock();
        let session = sessions.get(&id).ok_or_else(|| no_session(&id))?;
        self.open.lock().entry(id.clone()).or_default();
        let replay = session.history.iter().map(|past| update(&id, past));
        let result = request.result(json!({ "configOptions": self.options(&session.model) }));
        Ok(Answer::messages(StatusCode::OK, replay.chain([result])))
    }

    fn list(&self) -> Value {
        let sessions = self.acp.sessions.lock();
        let all = sessions.iter().map(|(id, it)| json!({ "sessionId": id, "cwd": it.cwd }));
        json!({ "sessions": all.collect::<Value>() })
    }

    fn configure(&self, params: params::SetOption) -> Result<Value, Refusal> {
        let params::SetOption { session_id, config_id, value } = params;
        if config_id != "model" || !self.acp.role.models_or(MODEL).contains(&value) {
            let message = format!("`{config_id}` = `{value}` is not among the options offered");
            return Err(invalid_params(message).breaks("acp.option"));
        }
        self.with_session(&session_id, |session| session.model.clone_from(&value))?;
        Ok(json!({ "configOptions": self.options(&value) }))
    }

    fn options(&self, current: &str) -> Value {
        let models = self.acp.role.models_or(MODEL).into_iter();
        let models: Value = models.map(|it| json!({ "value": it, "name": it })).collect();
        json!([{
            "id": "model", "name": "Model", "category": "model", "type": "select",
            "currentValue": current, "options": models,
        }])
    }

    /// Works on a session that this process has made or loaded.
    fn with_session<T>(
        &self,
        id: &str,
        work: impl FnOnce(&mut Conversation) -> T,
    ) -> Result<T, Refusal> {
        if !self.open.lock().contains_key(id) {
            return Err(no_session(id).breaks("acp.session"));
        }
        let mut sessions = self.acp.sessions.lock();
        sessions.get_mut(id).map(work).ok_or_else(|| no_session(id))
    }
}

fn read<T: DeserializeOwned>(request: &Request) -> Result<T, Refusal> {
    request.parse().map_err(invalid_params)
}

fn invalid_params(why: impl std::fmt::Display) -> Refusal {
    Refusal::new(Refusal::INVALID_PARAMS, format!("Invalid params: {why}")).breaks("acp.params")
}

fn no_session(id: &str) -> Refusal {
    Refusal::new(NOT_FOUND, format!("Resource not found: Session {id} not found"))
        .with_status(StatusCode::NOT_FOUND)
}

fn update(session: &str, update: &Value) -> String {
    let params = json!({ "sessionId": session, "update": update });
    Dialect::Standard.notification("session/update", params)
}
