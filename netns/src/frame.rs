//! What the world sends: the one shape shared by HTTP bodies, WebSocket, raw TCP and stdio.

use bytes::Bytes;
use futures_util::stream::BoxStream;

/// A reply on its way out. Nothing follows a [`Break`].
pub type Frames = BoxStream<'static, Result<Frame, Break>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub bytes: Bytes,
    /// Whether this completes a content delta, which is what `after_events` counts.
    pub is_event: bool,
    /// False when a fault has split a message, and this is not its last part.
    pub ends_message: bool,
    pub form: Form,
}

/// What a frame is on a WebSocket. The other transports take only its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    Text,
    Binary,
    /// With a code and a reason, or with neither. Such a frame has no bytes.
    Close(Option<(u16, String)>),
}

impl Frame {
    pub fn new(bytes: Bytes, is_event: bool) -> Self {
        Self { bytes, is_event, ends_message: true, form: Form::Text }
    }

    /// Takes up to `length` bytes off the front. The rest, if any, is the second value.
    pub(crate) fn split(mut self, length: usize) -> (Self, Option<Self>) {
        if self.bytes.len() <= length {
            return (self, None);
        }
        let (bytes, form) = (self.bytes.split_to(length), self.form.clone());
        let front = Self { bytes, is_event: false, ends_message: false, form };
        (front, Some(self))
    }
}

/// An early end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Break {
    /// The connection is reset, once everything before this has been sent.
    Reset,
    /// The transport ends in good order, as if nothing were missing.
    Truncate,
    /// The process that is answering dies.
    Crash(Crash),
}

/// A stand-in prints `stderr`, then dies of `signal` or else exits with `exit`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Crash {
    pub exit: i32,
    pub signal: Option<i32>,
    pub stderr: Option<String>,
}
