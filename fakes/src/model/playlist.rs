//! The events of a stream and the pauses between them, before they are framed.

use std::mem::take;
use std::time::Duration;

use backlot_clock::Clock;
use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde_json::Value;

use super::Completion;
use crate::{Answer, Frame};

pub(crate) struct Playlist {
    clock: Clock,
    cues: Vec<Cue>,
    /// The wait before the next cue.
    pause: Duration,
}

struct Cue {
    pause: Duration,
    name: String,
    data: Value,
    is_event: bool,
}

impl Playlist {
    pub fn new(clock: &Clock) -> Self {
        Self { clock: clock.clone(), cues: Vec::new(), pause: Duration::ZERO }
    }

    pub fn pause(&mut self, pause: Duration) {
        self.pause = self.pause.saturating_add(pause);
    }

    /// Adds an event that carries no content.
    pub fn plain(&mut self, name: &str, data: Value) {
        self.push(name, data, false);
    }

    /// Adds a content delta, after its pause.
    pub fn delta(&mut self, pause: Duration, name: &str, data: Value) {
        self.pause(pause);
        self.push(name, data, true);
    }

    fn push(&mut self, name: &str, data: Value, is_event: bool) {
        self.cues.push(Cue { pause: take(&mut self.pause), name: name.into(), data, is_event });
    }

    /// Streams the events, each as the bytes that `frame` makes of its name and data.
    pub fn play(self, content_type: &str, mut frame: impl FnMut(&str, Value) -> Vec<u8>) -> Answer {
        let timed = self.cues.into_iter().map(|cue| {
            let (bytes, is_event) = (frame(&cue.name, cue.data), cue.is_event);
            (cue.pause, Frame { is_event, ..Frame::plain(bytes) })
        });
        let timed: Vec<_> = timed.collect();
        let clock = self.clock;
        let frames =
            stream::iter(timed).then(move |(pause, frame)| after(clock.clone(), pause, frame));
        Answer::stream(content_type, frames)
    }

    pub fn server_sent(self, frame: fn(&str, Value) -> Vec<u8>) -> Answer {
        self.play("text/event-stream; charset=utf-8", frame)
    }
}

impl Completion {
    /// The answer that is not streamed, which takes as long as the stream would have.
    pub fn whole(&self, body: &Value) -> Answer {
        let (answer, pause) = (Answer::json(StatusCode::OK, body), self.duration());
        let clock = self.clock.clone();
        let frames = answer.frames.then(move |frame| after(clock.clone(), pause, frame));
        Answer { frames: frames.boxed(), ..answer }
    }
}

async fn after<T>(clock: Clock, pause: Duration, value: T) -> T {
    if !pause.is_zero() {
        clock.sleep(pause).await;
    }
    value
}

pub(crate) fn named_event(name: &str, data: Value) -> Vec<u8> {
    format!("event: {name}\ndata: {data}\n\n").into()
}

/// A string is sent bare, as `[DONE]` is.
pub(crate) fn unnamed_event(_name: &str, data: Value) -> Vec<u8> {
    match data {
        Value::String(text) => format!("data: {text}\n\n").into(),
        data => format!("data: {data}\n\n").into(),
    }
}
