//! What the network sees of a fake: calls go in, frames come out.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{self, BoxFuture};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Request, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ErrorReply, FakeSpec, ReplyId, RequestView, Unused};

/// One `[fake.NAME]` of a running scenario.
pub trait Fake: Send + Sync {
    /// Reads a request, whose body is as it came off the wire. Nothing is used up yet.
    ///
    /// A WebSocket upgrade is a `GET` with `upgrade: websocket`. To accept it, the fake answers
    /// 101 with a [`Session`], and the caller completes the handshake.
    fn receive(self: Arc<Self>, request: Request<Bytes>) -> Box<dyn Call>;

    /// Says what the stand-in executable does when it is started so.
    fn launch(self: Arc<Self>, _invocation: &Invocation) -> Launch {
        Launch::Exit {
            stdout: String::new(),
            stderr: "backlot: this fake is not an executable\n".into(),
            code: 127,
        }
    }

    /// Makes every token issued so far invalid.
    fn expire(&self) {}

    /// Forgets every session, as a server does that was restarted.
    fn restart(&self) {}

    /// Takes the same table with new text or further replies. Counters stay.
    fn rebind(&self, spec: &FakeSpec);

    /// The replies that should have been served by now, and were not.
    fn unused(&self) -> Vec<Unused>;

    /// Offers a reply once more, because a fault kept it from arriving whole.
    fn serve_again(&self, reply: &ReplyId);
}

/// A request or message that was read and is not answered yet. Dropping it uses nothing up.
pub trait Call: Send {
    fn class(&self) -> Class;

    /// The call as selectors and checks see it.
    fn view(&self) -> &RequestView;

    /// Lets the call take effect. A fake of this crate does so at once; a relay has to wait.
    fn answer(self: Box<Self>) -> BoxFuture<'static, Answer>;

    /// Answers with an error in the vendor's envelope. The call has no effect.
    fn fail(self: Box<Self>, error: &ErrorReply) -> Answer;
}

/// A WebSocket, or the stdio of a stand-in. It is dropped when the peer goes away.
///
/// A message is one text message or one line, without its newline; so is each frame of an answer.
pub trait Session: Send + Sync {
    fn receive(&self, message: Bytes) -> Box<dyn Call>;

    fn receive_binary(&self, message: Bytes) -> Box<dyn Call> {
        self.receive(message)
    }

    /// The client has closed its WebSocket, perhaps with a code and a reason.
    fn close(&self, _close: Option<(u16, String)>) {}
}

/// What a call is for. `requests` and a fault's `nth` count model calls unless told otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    Model,
    /// Matched by the `side` list.
    Side,
    /// A token exchange.
    Token,
    Prewarm,
    /// A WebSocket handshake, accepted or not.
    Upgrade,
    /// Model lists, token counts, handshakes and unknown paths.
    Other,
}

/// How a stand-in executable was started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Invocation {
    /// With the program's own name first.
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: String,
}

/// What a stand-in executable does.
pub enum Launch {
    Exit {
        stdout: String,
        stderr: String,
        code: u8,
    },
    /// Speaks on stdio, one message a line.
    Session(Box<dyn Session>),
    /// Listens, and prints `banner` with `{port}` replaced by the port that it got.
    Serve {
        address: SocketAddr,
        banner: String,
        server: Arc<dyn Fake>,
    },
}

/// A piece of an answer that is written at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub bytes: Bytes,
    /// Whether it is a content delta, which is what `after_events` counts.
    pub is_event: bool,
    pub form: Form,
}

/// What a frame is on a WebSocket. The other transports take only its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    Text,
    Binary,
    /// With a code and a reason, or with neither.
    Close(Option<(u16, String)>),
}

impl Frame {
    /// A content delta.
    pub fn event(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), is_event: true, form: Form::Text }
    }

    /// Anything but a content delta.
    pub fn plain(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), is_event: false, form: Form::Text }
    }

    /// Closes a WebSocket.
    pub fn close(code: u16, reason: &str) -> Self {
        Self { form: Form::Close(Some((code, reason.into()))), ..Self::plain("") }
    }
}

/// The server behind a relay broke off, so the client must not see a clean end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Broken(pub String);

pub type Frames = BoxStream<'static, Result<Frame, Broken>>;

/// Called when the frames have ended in good order.
pub type Trailers = Box<dyn FnOnce() -> HeaderMap + Send>;

/// How faults meet an answer's frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Those that were armed when the call arrived act on them.
    Reply,
    /// They may go on for many steps, so a fault that is armed later reaches them too.
    Lasting,
    /// There are none: a connection to another fake follows, which has faults of its own.
    Tunnel,
}

/// A response. Within a session the status is only recorded, and the headers are not used.
pub struct Answer {
    pub status: StatusCode,
    /// Has `content-length` unless the body is a stream.
    pub headers: HeaderMap,
    /// After a WebSocket handshake, what the server says first.
    pub frames: Frames,
    pub trailers: Option<Trailers>,
    pub flow: Flow,
    /// The scripted reply that this answer used up.
    pub reply: Option<ReplyId>,
    /// Set when a WebSocket upgrade was accepted.
    pub session: Option<Box<dyn Session>>,
    /// The real server behind a relay is down. Nothing is sent, and the connection is reset.
    pub is_unreachable: bool,
}

impl Answer {
    /// No body, or no message in return.
    pub fn empty(status: StatusCode) -> Self {
        Self {
            status,
            headers: HeaderMap::new(),
            frames: stream::empty().boxed(),
            trailers: None,
            flow: Flow::Reply,
            reply: None,
            session: None,
            is_unreachable: false,
        }
    }

    /// The client gets a reset, as if it had dialled the server itself.
    pub fn unreachable() -> Self {
        Self { is_unreachable: true, ..Self::empty(StatusCode::default()) }
    }

    /// A body of known length.
    pub fn whole(status: StatusCode, content_type: &str, body: impl Into<Bytes>) -> Self {
        let body = body.into();
        let length = body.len().to_string();
        Self { frames: stream::iter([Ok(Frame::plain(body))]).boxed(), ..Self::empty(status) }
            .with_header(CONTENT_TYPE.as_str(), content_type)
            .with_header(CONTENT_LENGTH.as_str(), &length)
    }

    pub fn json(status: StatusCode, body: &Value) -> Self {
        Self::whole(status, "application/json", body.to_string())
    }

    /// A 200 whose body comes frame by frame.
    pub fn stream(content_type: &str, frames: impl Stream<Item = Frame> + Send + 'static) -> Self {
        Self { frames: frames.map(Ok).boxed(), ..Self::empty(StatusCode::OK) }
            .with_header(CONTENT_TYPE.as_str(), content_type)
    }

    /// Sets a header. One that HTTP cannot carry is left out; validation refuses a scenario's.
    #[must_use]
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            self.headers.insert(name, value);
        }
        self
    }

    /// For [`Call::answer`], when there is nothing to wait for.
    pub fn ready(self) -> BoxFuture<'static, Self> {
        future::ready(self).boxed()
    }

    #[must_use]
    pub fn with_reply(mut self, reply: ReplyId) -> Self {
        self.reply = Some(reply);
        self
    }
}
