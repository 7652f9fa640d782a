//! Each stand-in refuses what its original refuses, and checks what its client answers.
//! The end-to-end tests compare them with the real programs.

mod acp;
mod codex;
mod mcp;
mod opencode;
mod validation;

use std::sync::Arc;

use backlot_clock::Clock;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use http::Request;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Answer, Fake, FakeSpec, Invocation, Launch, Minted, Observation, Session, Setup};

struct Bench {
    fake: Arc<dyn Fake>,
    seen: Arc<Mutex<Vec<Observation>>>,
}

impl Bench {
    fn new(kind: &str, table: &str) -> Self {
        Self::guarded(kind, table, None)
    }

    fn guarded(kind: &str, table: &str, credential: Option<Minted>) -> Self {
        let spec: FakeSpec = toml::from_str(table).unwrap();
        assert_eq!(spec.validate(kind), []);
        let seen = Arc::<Mutex<Vec<_>>>::default();
        let sink = Arc::clone(&seen);
        let setup = Setup {
            name: kind.into(),
            credential,
            observer: Arc::new(move |observation| sink.lock().push(observation)),
            clock: Clock::real(),
        };
        let fake = (spec.kind_of(kind).unwrap().descriptor().build)(&spec, setup).unwrap();
        Self { fake, seen }
    }

    fn launch(&self, command_line: &str) -> Launch {
        Arc::clone(&self.fake).launch(&Invocation {
            argv: command_line.split(' ').map(Into::into).collect(),
            cwd: "/workspace".into(),
            ..Invocation::default()
        })
    }

    fn start(&self, command_line: &str) -> Client {
        match self.launch(command_line) {
            Launch::Session(session) => Client(session),
            _ => panic!("`{command_line}` opened no session"),
        }
    }

    async fn http(&self, line: &str, headers: &[(&str, &str)], body: &Value) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        let mut request = Request::builder().method(method).uri(path);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let request = request.body(Bytes::from(body.to_string())).unwrap();
        Arc::clone(&self.fake).receive(request).answer().await
    }

    /// What would be findings, since the last call: a rule's id, or the kind of observation.
    fn complaints(&self) -> Vec<String> {
        let name = |observation| match observation {
            Observation::Violation { rule, .. } => Some(rule),
            Observation::Unscripted { .. } => Some("unscripted".into()),
            Observation::UndeclaredTool { .. } => Some("undeclared".into()),
            _ => None,
        };
        self.seen.lock().drain(..).filter_map(name).collect()
    }
}

struct Client(Box<dyn Session>);

impl Client {
    async fn send(&self, message: &Value) -> Answer {
        self.0.receive(message.to_string().into()).answer().await
    }

    async fn begin(&self, method: &str, params: Value) -> Answer {
        self.send(&request(method, params)).await
    }

    /// The response, once all else that answers the request has been sent.
    async fn call(&self, method: &str, params: Value) -> Value {
        let mut messages = all(self.begin(method, params).await).await.into_iter();
        messages.find(|it| it.get("method").is_none()).unwrap()
    }

    async fn respond(&self, asked: &Value, result: Value) {
        let response = json!({ "jsonrpc": "2.0", "id": asked["id"], "result": result });
        self.send(&response).await;
    }
}

fn request(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 7, "method": method, "params": params })
}

/// With or without the framing of an event stream.
fn parse(frame: &[u8]) -> Value {
    let text = std::str::from_utf8(frame).unwrap();
    serde_json::from_str(text.split_once("data: ").map_or(text, |(_, data)| data)).unwrap()
}

async fn all(answer: Answer) -> Vec<Value> {
    let messages = answer.frames.map_ok(|frame| parse(&frame.bytes));
    messages.try_collect().await.unwrap()
}

/// Reads up to the first message whose `method` or `type` is `name`.
async fn until(answer: &mut Answer, name: &str) -> Value {
    loop {
        let frame = answer.frames.next().await;
        let message = parse(&frame.unwrap_or_else(|| panic!("no {name}")).unwrap().bytes);
        if message["method"] == name || message["type"] == name {
            return message;
        }
    }
}
