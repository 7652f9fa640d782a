//! A route's WebSocket script. Each `expect` takes one message of the client, and what follows it,
//! up to the next `expect`, is the reply to that message.

use std::collections::HashMap;
use std::sync::Arc;

use backlot_clock::Clock;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use parking_lot::Mutex;

use crate::rpc::Deferred;
use crate::script::Entry;
use crate::spec::{from_base64, header_map};
use crate::{
    Answer, Call, Class, Form, Frame, Observation, ReplyId, RequestView, Route, RouteMessage,
    Session, Setup, Turns, Unused,
};

const POLICY_VIOLATION: u16 = 1008;

/// How far the sockets of each route have come, since one that was only opened proves little.
#[derive(Clone, Default)]
pub(crate) struct Scripts(Arc<Mutex<HashMap<ReplyId, Progress>>>);

struct Progress {
    summary: String,
    expected: u32,
    finished: u32,
    /// The latest `expect` that a socket has waited at, from 0.
    waited_at: usize,
}

impl Scripts {
    /// Accepts the handshake. Its frames are what the script says before its first `expect`.
    pub(crate) fn open(
        &self,
        (id, route): (ReplyId, Route),
        handshake: &RequestView,
        setup: &Setup,
        class: Class,
    ) -> Answer {
        let (summary, (expected, _)) = (route.summary(), route.bounds());
        let progress = Progress { summary, expected, finished: 0, waited_at: 0 };
        self.0.lock().entry(id.clone()).or_insert(progress);
        let socket = Arc::new(Socket {
            id,
            messages: route.messages.unwrap_or_default(),
            next: Mutex::new(0),
            turns: Turns::default(),
            handshake: handshake.clone(),
            scripts: self.clone(),
            setup: setup.clone(),
            class,
        });
        let greeting = socket.play_from(0);
        Answer {
            status: StatusCode::SWITCHING_PROTOCOLS,
            headers: header_map(&route.headers),
            session: Some(Box::new(socket)),
            ..greeting
        }
    }

    /// Counts a script as played: its client has said it all, or a fault has cut it short.
    pub(crate) fn finish(&self, id: &ReplyId) {
        if let Some(progress) = self.0.lock().get_mut(id) {
            progress.finished = progress.finished.saturating_add(1);
        }
    }

    /// Adds the scripts that were opened often enough, and whose clients left too soon.
    pub(crate) fn add_unfinished(&self, unused: &mut Vec<Unused>) {
        for (id, Progress { summary, expected, finished, waited_at }) in &*self.0.lock() {
            if finished < expected && unused.iter().all(|other| other.reply != *id) {
                let number = waited_at + 1;
                unused.push(Unused {
                    reply: id.clone(),
                    summary: format!(
                        "{summary}, whose client never met entry {number} of `messages`"
                    ),
                    served: *finished,
                    expected: *expected,
                });
            }
        }
        unused.sort_by_key(|unused| unused.reply.index);
    }
}

struct Socket {
    id: ReplyId,
    messages: Vec<RouteMessage>,
    /// The `expect` that the script waits at, or the script's length.
    next: Mutex<usize>,
    turns: Turns,
    handshake: RequestView,
    scripts: Scripts,
    setup: Setup,
    class: Class,
}

impl Session for Arc<Socket> {
    fn receive(&self, message: Bytes) -> Box<dyn Call> {
        let socket = Arc::clone(self);
        Box::new(Deferred {
            view: self.handshake.socket_message(message),
            class: self.class,
            answer: move |view: &RequestView| socket.answer(view),
            fail: |_, error| Answer::error(error),
        })
    }
}

impl Socket {
    fn answer(&self, view: &RequestView) -> Answer {
        let next = *self.next.lock();
        // Heartbeats and farewells may follow the script.
        let Some(expected) = self.messages.get(next).and_then(|it| it.expect.as_ref()) else {
            return Answer::empty(StatusCode::OK);
        };
        let Err(mismatch) = view.check_body(expected) else {
            return self.play_from(next + 1);
        };
        *self.next.lock() = self.messages.len();
        let (number, id) = (next + 1, &self.id);
        (self.setup.observer)(Observation::Unscripted {
            subject: view.subject(),
            message: format!(
                "entry {number} of `messages` in {id} expected {}, and the client sent {}",
                mismatch.expected, mismatch.actual
            ),
        });
        let close = Frame::close(POLICY_VIOLATION, "backlot: the script expected another message");
        let frames = self.turns.after_the_last(stream::iter([Ok(close)]).boxed());
        Answer { frames, ..Answer::empty(StatusCode::BAD_REQUEST) }
    }

    fn play_from(&self, start: usize) -> Answer {
        let rest = self.messages.iter().skip(start);
        let turn: Vec<_> = rest.take_while(|it| it.expect.is_none()).cloned().collect();
        let next = start + turn.len();
        *self.next.lock() = next;
        if next == self.messages.len() {
            self.scripts.finish(&self.id);
        } else if let Some(progress) = self.scripts.0.lock().get_mut(&self.id) {
            progress.waited_at = progress.waited_at.max(next);
        }
        let clock = self.setup.clock.clone();
        let frames = stream::iter(turn).filter_map(move |message| message.play(clock.clone()));
        let frames = self.turns.after_the_last(frames.map(Ok).boxed());
        Answer { frames, ..Answer::empty(StatusCode::OK) }.with_reply(self.id.clone())
    }
}

impl RouteMessage {
    async fn play(self, clock: Clock) -> Option<Frame> {
        if let Some(pause) = self.pause {
            clock.sleep(pause.0).await;
        }
        if let Some(code) = self.close {
            return Some(Frame::close(code, &self.reason.unwrap_or_default()));
        }
        if let Some(text) = self.base64 {
            return Some(Frame { form: Form::Binary, ..Frame::event(from_base64(&text).ok()?) });
        }
        self.text.or_else(|| Some(self.json?.to_string())).map(Frame::event)
    }
}
