//! Reading and writing single messages.

use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{Answer, ErrorReply, Frame, RequestView};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    Standard,
    /// Codex's: no `jsonrpc` member, and no answer to what cannot be read.
    Bare,
}

impl Dialect {
    pub(crate) fn notification(self, method: &str, params: Value) -> String {
        self.write(json!({ "method": method, "params": params }))
    }

    pub(crate) fn request(self, id: u64, method: &str, params: Value) -> String {
        self.write(json!({ "id": id, "method": method, "params": params }))
    }

    pub(crate) fn error(self, id: &Value, refusal: &Refusal) -> String {
        self.write(json!({ "id": id, "error": refusal.error }))
    }

    fn write(self, mut message: Value) -> String {
        if let (Self::Standard, Some(members)) = (self, message.as_object_mut()) {
            members.shift_insert(0, "jsonrpc".into(), "2.0".into());
        }
        message.to_string()
    }
}

/// A message from the client.
pub(crate) enum Message {
    Request(Request),
    Notification {
        method: String,
        params: Value,
    },
    /// To a request of ours: its `result`, or its `error`.
    Response {
        id: Value,
        outcome: Result<Value, Value>,
    },
}

impl Message {
    pub(crate) fn read(view: &RequestView, dialect: Dialect) -> Result<Self, Refusal> {
        let unreadable = || Refusal::new(Refusal::PARSE_ERROR, "Parse error").breaks("rpc.json");
        let invalid = |why: &str| {
            Refusal::new(Refusal::INVALID_REQUEST, format!("Invalid Request: {why}"))
                .breaks("rpc.message")
        };
        let members = view.json().ok_or_else(unreadable)?.as_object();
        let members = members.ok_or_else(|| invalid("a message is one JSON object"))?;
        if dialect == Dialect::Standard && members.get("jsonrpc").is_none_or(|v| v != "2.0") {
            return Err(invalid("`jsonrpc` must be \"2.0\""));
        }
        let member = |name| members.get(name).cloned();
        match (member("method"), member("id")) {
            (Some(Value::String(method)), None) => {
                Ok(Self::Notification { method, params: member("params").unwrap_or_default() })
            }
            (Some(Value::String(method)), Some(id @ (Value::String(_) | Value::Number(_)))) => {
                Ok(Self::Request(Request { id, method, view: Box::new(view.clone()), dialect }))
            }
            (Some(Value::String(_)), Some(_)) => Err(invalid("`id` is a string or a number")),
            (None, Some(id)) => match (member("result"), member("error")) {
                (Some(result), None | Some(Value::Null)) => Ok(Ok(result)),
                (None | Some(Value::Null), Some(error)) => Ok(Err(error)),
                _ => Err(invalid("a response has either `result` or `error`")),
            }
            .map(|outcome| Self::Response { id, outcome }),
            _ => Err(invalid("`method` must be a string")),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) id: Value,
    pub(crate) method: String,
    pub(crate) view: Box<RequestView>,
    dialect: Dialect,
}

impl Request {
    /// Null if there are none.
    pub(crate) fn params(&self) -> &Value {
        self.view.json().map_or(&Value::Null, |it| &it["params"])
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        T::deserialize(self.params())
    }

    pub(crate) fn result(&self, result: Value) -> String {
        self.dialect.write(json!({ "id": self.id, "result": result }))
    }

    pub(crate) fn error(&self, refusal: &Refusal) -> String {
        self.dialect.error(&self.id, refusal)
    }

    /// An answer of nothing but the result.
    pub(crate) fn answer(&self, result: Value) -> Answer {
        Answer::messages(StatusCode::OK, [self.result(result)])
    }
}

impl Answer {
    /// Messages that are not content.
    pub(crate) fn messages(status: StatusCode, all: impl IntoIterator<Item = String>) -> Self {
        let frames: Vec<_> = all.into_iter().map(Frame::plain).map(Ok).collect();
        Self { frames: stream::iter(frames).boxed(), ..Self::empty(status) }
    }
}

/// An error response.
#[derive(Debug)]
pub(crate) struct Refusal {
    error: Value,
    /// The contract rule that the client broke. An error that it could not foresee has none.
    pub(crate) rule: Option<&'static str>,
    pub(crate) status: StatusCode,
}

impl Refusal {
    pub(crate) const PARSE_ERROR: i32 = -32700;
    pub(crate) const INVALID_REQUEST: i32 = -32600;
    pub(crate) const METHOD_NOT_FOUND: i32 = -32601;
    pub(crate) const INVALID_PARAMS: i32 = -32602;
    pub(crate) const INTERNAL_ERROR: i32 = -32603;

    pub(crate) fn new(code: i32, message: impl Into<String>) -> Self {
        let status = match code {
            Self::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
            Self::INTERNAL_ERROR => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { error: json!({ "code": code, "message": message.into() }), rule: None, status }
    }

    /// What a reply or a fault asked for. Its `json` is the whole error object.
    pub(crate) fn scripted(error: &ErrorReply, code: i32, message: &str) -> Self {
        let usual = Self::new(code, error.message_or(message));
        Self {
            error: error.json.clone().unwrap_or(usual.error),
            rule: None,
            status: error.status_or(error.kind().usual_status()),
        }
    }

    pub(crate) fn breaks(mut self, rule: &'static str) -> Self {
        self.rule = Some(rule);
        self
    }

    pub(crate) fn with_status(mut self, status: StatusCode) -> Self {
        self.status = status;
        self
    }

    pub(crate) fn with_data(mut self, data: Value) -> Self {
        let mut members = self.error.as_object().cloned().unwrap_or_else(Map::new);
        members.insert("data".into(), data);
        self.error = members.into();
        self
    }

    pub(crate) fn message(&self) -> &str {
        self.error["message"].as_str().unwrap_or_default()
    }
}
