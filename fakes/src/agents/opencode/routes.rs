//! The HTTP routes.

use std::sync::Arc;

use futures_util::StreamExt;
use http::StatusCode;
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::asks::Topic;
use super::{Conversation, Process, VERSION, payload, tokens};
use crate::agents::members;
use crate::agents::rules::UNKNOWN_MEMBER;
use crate::rpc::Deferred;
use crate::{Answer, Call, Class, ErrorKind, ErrorReply, Frame, RequestView};

/// An error response.
pub(super) struct Rejection(StatusCode, Value);

impl Rejection {
    pub(super) fn not_found(body: Value) -> Self {
        Self(StatusCode::NOT_FOUND, body)
    }

    pub(super) fn no_session(id: &str) -> Self {
        let message = format!("Session not found: {id}");
        Self::not_found(json!({ "name": "NotFoundError", "data": { "message": message } }))
    }
}

pub(super) fn receive(process: Arc<Process>, view: RequestView) -> Box<dyn Call> {
    let role = &process.store.role;
    let class = match (view.method.as_str(), &segments(&view)[..]) {
        ("POST", ["session", _, "message" | "prompt_async"]) => role.prompt_class(&view),
        _ if role.is_overridden(&view) => Class::Side,
        _ => Class::Other,
    };
    Box::new(Deferred {
        view,
        class,
        answer: move |view: &RequestView| process.answer(view),
        fail: |_, error| failure(error),
    })
}

fn segments(view: &RequestView) -> Vec<&str> {
    view.path.trim_matches('/').split('/').collect()
}

fn failure(error: &ErrorReply) -> Answer {
    let kind = error.kind();
    let name = match kind {
        ErrorKind::InvalidRequest => "BadRequest",
        ErrorKind::NotFound => "NotFoundError",
        _ => "UnknownError",
    };
    let usual =
        json!({ "name": name, "data": { "message": error.message_or(kind.usual_message()) } });
    let status = error.status_or(kind.usual_status());
    Answer::json(status, error.json.as_ref().unwrap_or(&usual)).with_retry_after(error)
}

impl Process {
    fn answer(self: Arc<Self>, view: &RequestView) -> Answer {
        let demanded = self.authorization.as_deref();
        if demanded.is_some() && view.header("authorization") != demanded {
            return Answer::empty(StatusCode::UNAUTHORIZED)
                .with_header("www-authenticate", "Basic realm=\"Secure Area\"");
        }
        let answer = match (view.method.as_str(), &segments(view)[..]) {
            ("POST", ["session", id, "prompt_async"]) => self.prompt(id, view, false),
            ("POST", ["session", id, "message"]) => self.prompt(id, view, true),
            ("GET", ["event"]) => Ok(self.event_stream(false)),
            ("GET", ["global", "event"]) => Ok(self.event_stream(true)),
            (verb, path) => match self.store.role.take_override(view) {
                Some(Err(error)) => return failure(&error),
                Some(Ok(body)) => Ok(body),
                None => self.route(verb, path, view),
            }
            .map(|body| Answer::json(StatusCode::OK, &body)),
        };
        answer.unwrap_or_else(|Rejection(status, body)| Answer::json(status, &body))
    }

    fn route(&self, verb: &str, path: &[&str], view: &RequestView) -> Result<Value, Rejection> {
        let body = || view.json().cloned().unwrap_or_default();
        match (verb, path) {
            ("GET", ["global", "health"]) => {
                Ok(json!({ "healthy": true, "version": self.store.role.version_or(VERSION) }))
            }
            ("POST", ["session"]) => self.create_session(view),
            ("GET", ["session"]) => {
                let sessions = self.store.sessions.lock();
                Ok(sessions.values().rev().map(|it| it.info.clone()).collect())
            }
            ("GET", ["session", "status"]) => Ok(self.busy_sessions()),
            ("GET", ["session", id]) => self.with_session(id, |it| it.info.clone()),
            ("GET", ["session", id, "message"]) => self.with_session(id, |it| json!(it.messages)),
            ("DELETE", ["session", id]) => self.delete_session(id),
            ("POST", ["session", id, "abort"]) => Ok(self.abort(id)),

            ("GET", ["permission"]) => Ok(self.waiting(Topic::Permission)),
            ("GET", ["question"]) => Ok(self.waiting(Topic::Question)),
            ("POST", ["permission", id, "reply"]) => {
                self.read::<payload::PermissionReply>(view)?;
                self.decide(id, body())
            }
            ("POST", ["session", _, "permissions", id]) => {
                self.read::<payload::PermissionResponse>(view)?;
                self.decide(id, json!({ "reply": body()["response"] }))
            }
            ("POST", ["question", id, "reply"]) => {
                self.read::<payload::QuestionReply>(view)?;
                self.respond(id, body())
            }
            ("POST", ["question", id, "reject"]) => self.respond(id, json!({ "rejected": true })),

            ("GET", ["mcp"]) => Ok(json!(*self.mcp.lock())),
            ("POST", ["mcp"]) => self.add_mcp(view),
            ("POST", ["mcp", name, "connect"]) => self.switch_mcp(name, true),
            ("POST", ["mcp", name, "disconnect"]) => self.switch_mcp(name, false),
            _ => {
                let message = "backlot's stand-in does not have this route";
                let body = json!({ "name": "NotFoundError", "data": { "message": message } });
                Err(Rejection::not_found(body))
            }
        }
    }

    fn event_stream(self: Arc<Self>, is_global: bool) -> Answer {
        let directory = self.cwd.clone();
        let frames = self.follow().map(move |event| Frame {
            is_event: event["type"] == "message.part.delta",
            form: crate::Form::Text,
            bytes: match is_global {
                true => {
                    format!("data: {}\n\n", json!({ "directory": directory, "payload": event }))
                }
                false => format!("data: {event}\n\n"),
            }
            .into(),
        });
        Answer::stream("text/event-stream", frames).with_header("cache-control", "no-cache")
    }

    fn create_session(&self, view: &RequestView) -> Result<Value, Rejection> {
        let wanted = match view.body().is_empty() {
            true => payload::NewSession::default(),
            false => (self.read(view)).map_err(|Rejection(status, _)| {
                Rejection(status, json!({ "_tag": "BadRequest" }))
            })?,
        };
        self.remember(view)?;
        let header = view.header("x-opencode-directory").map(decoded);
        let directory = view.parameter("directory").or(header);
        let directory = directory.as_ref().unwrap_or(&self.cwd);
        let (id, now) = (self.store.new_id("ses"), self.store.role.now_ms());
        let mut info = json!({
            "id": id, "slug": "stand-in", "projectID": "global",
            "directory": directory, "path": directory.trim_start_matches('/'),
            "title": wanted.title.as_deref().unwrap_or("New session"),
            "version": self.store.role.version_or(VERSION),
            "cost": 0, "tokens": tokens((0, 0)), "time": { "created": now, "updated": now },
        });
        if let Some(parent) = wanted.parent_id {
            info["parentID"] = parent.into();
        }
        self.publish("session.created", json!({ "sessionID": id, "info": info }));
        let session = Conversation { info: info.clone(), messages: Vec::new() };
        self.store.sessions.lock().insert(id, session);
        Ok(info)
    }

    fn delete_session(&self, id: &str) -> Result<Value, Rejection> {
        let session = self.store.sessions.lock().remove(id);
        let info = session.ok_or_else(|| Rejection::no_session(id))?.info;
        self.interrupt(id);
        self.publish("session.deleted", json!({ "sessionID": id, "info": info }));
        Ok(true.into())
    }

    /// Notes the server as connected. Nothing is started or dialled.
    fn add_mcp(&self, view: &RequestView) -> Result<Value, Rejection> {
        let payload::AddMcp { name, .. } = self.read(view)?;
        self.remember(view)?;
        let is_disabled = view.json().is_some_and(|it| it["config"]["enabled"] == false);
        let mut servers = self.mcp.lock();
        servers.insert(name, mcp_status(!is_disabled));
        Ok(json!(*servers))
    }

    fn switch_mcp(&self, name: &str, is_connected: bool) -> Result<Value, Rejection> {
        let name = decoded(name);
        let message = format!("MCP server not found: {name}");
        let missing = json!({ "_tag": "McpServerNotFoundError", "name": name, "message": message });
        let mut servers = self.mcp.lock();
        *servers.get_mut(&name).ok_or(Rejection::not_found(missing))? = mcp_status(is_connected);
        Ok(true.into())
    }

    pub(super) fn with_session<T>(
        &self,
        id: &str,
        work: impl FnOnce(&mut Conversation) -> T,
    ) -> Result<T, Rejection> {
        let mut sessions = self.store.sessions.lock();
        sessions.get_mut(id).map(work).ok_or_else(|| Rejection::no_session(id))
    }

    pub(super) fn read<T: DeserializeOwned>(&self, view: &RequestView) -> Result<T, Rejection> {
        let object = view.json().filter(|body| body.is_object());
        let object = object.ok_or_else(|| self.bad_payload(view, "expected a JSON object"))?;
        if self.store.role.enforces(UNKNOWN_MEMBER)
            && let Some(why) = members::unknown_in_body("opencode", &view.path, object)
        {
            return Err(self.bad_request(UNKNOWN_MEMBER, view, &why));
        }
        T::deserialize(object).map_err(|why| self.bad_payload(view, &why.to_string()))
    }

    pub(super) fn bad_payload(&self, view: &RequestView, why: &str) -> Rejection {
        self.bad_request("opencode.payload", view, why)
    }

    fn bad_request(&self, rule: &str, view: &RequestView, why: &str) -> Rejection {
        self.store.role.violation(rule, view, why);
        let body = json!({ "name": "BadRequest", "data": { "message": why, "kind": "Payload" } });
        Rejection(StatusCode::BAD_REQUEST, body)
    }

    pub(super) fn remember(&self, view: &RequestView) -> Result<(), Rejection> {
        self.store.role.remember(view).map_err(|refusal| {
            self.store.role.report(view, &refusal);
            let body = json!({ "name": "UnknownError", "data": { "message": refusal.message() } });
            Rejection(refusal.status, body)
        })
    }
}

fn mcp_status(is_connected: bool) -> Value {
    json!({ "status": if is_connected { "connected" } else { "disabled" } })
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
