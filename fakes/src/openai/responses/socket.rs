//! Responses over a WebSocket: each `response.create` message is a call.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde_json::Value;
use tokio::sync::Mutex;

use super::response;
use crate::model::{self, Core, Playlist, Recent, Refusal, Vendor};
use crate::openai::{OpenAi, errors};
use crate::{Answer, Api, Call, Class, Frame, RequestView, Rule, Session};

const CREATE: &str = "response.create";

pub(crate) fn accept(openai: Arc<OpenAi>, handshake: &RequestView) -> Answer {
    let socket = Arc::new(Socket {
        id: openai.core.issued.id(),
        openai,
        handshake: handshake.clone(),
        lanes: Recent::default(),
    });
    Answer { session: Some(Box::new(socket)), ..Answer::empty(StatusCode::SWITCHING_PROTOCOLS) }
}

struct Socket {
    id: String,
    openai: Arc<OpenAi>,
    handshake: RequestView,
    /// Responses that share a `stream_id` are sent one after the other.
    lanes: Recent<Arc<Mutex<()>>>,
}

impl Session for Arc<Socket> {
    fn receive(&self, message: Bytes) -> Box<dyn Call> {
        let mut view = self.handshake.message("", message);
        view.method = field(&view, "type").as_str().unwrap_or_default().into();
        model::call(self.clone(), view)
    }
}

impl Vendor for Socket {
    fn core(&self) -> &Core {
        &self.openai.core
    }

    fn class(view: &RequestView) -> Option<Class> {
        Some(match view.method.as_str() {
            CREATE if field(view, "generate") == false => Class::Prewarm,
            CREATE => Class::Model,
            _ => Class::Other,
        })
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        if view.method != CREATE {
            let kind = &view.method;
            let refusal = format!("Invalid value: '{kind}'. Supported values are: '{CREATE}'.");
            let refusal = Refusal::from(refusal).code("invalid_value").param("type");
            // Other types of message exist, which this fake does not serve.
            let is_misshapen = !kind.starts_with("response.");
            let contract = self.core().contract(Api::Responses);
            contract.check(Rule::RequestShape, || is_misshapen.then(|| refusal.clone()))?;
            return Err(refusal);
        }
        let turn = self.openai.accept(view, Some(&self.id))?;
        if Self::class(view) == Some(Class::Prewarm) {
            let id = format!("resp_{}", self.core().issued.id());
            self.openai.memory.remember(id.clone(), &turn, Vec::new());
            return Ok(self.send(view, response::prewarm(&turn.request, &id, &self.core().clock)));
        }
        let (completion, reply) = self.openai.respond(view, &turn)?;
        let events = self.openai.writer(&turn, &completion).stream();
        Ok(Answer { reply, ..self.send(view, events) })
    }

    fn envelope(&self, view: &RequestView, refusal: &Refusal) -> Answer {
        let (status, mut body) = errors::describe(refusal);
        if let Some(members) = body.as_object_mut() {
            members.entry("type").or_insert("error".into());
            members.entry("status").or_insert(status.as_u16().into());
        }
        let frame = Frame::plain(message(view, body));
        Answer { frames: stream::iter([Ok(frame)]).boxed(), ..Answer::empty(status) }
    }
}

impl Socket {
    fn send(&self, view: &RequestView, events: Playlist) -> Answer {
        let name = field(view, "stream_id").as_str().unwrap_or_default();
        let name = &name[..name.floor_char_boundary(256)];
        let lane = self.lanes.get(name).unwrap_or_default();
        self.lanes.insert(name.into(), lane.clone());
        let answer = events.play("application/json", |_, event| message(view, event));
        let frames = answer.frames;
        let in_turn = async move {
            let turn = lane.lock_owned().await;
            frames.map(move |frame| {
                let _held_until_the_stream_is_dropped = &turn;
                frame
            })
        };
        Answer { frames: stream::once(in_turn).flatten().boxed(), ..Answer::empty(StatusCode::OK) }
    }
}

fn field<'a>(view: &'a RequestView, key: &str) -> &'a Value {
    view.json().map_or(&Value::Null, |json| &json[key])
}

fn message(request: &RequestView, mut event: Value) -> Vec<u8> {
    let lane = field(request, "stream_id");
    if let Some(members) = event.as_object_mut().filter(|_| lane.is_string()) {
        members.insert("stream_id".into(), lane.clone());
    }
    event.to_string().into()
}
