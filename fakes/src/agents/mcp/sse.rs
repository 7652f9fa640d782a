//! The HTTP+SSE transport of 2024-11-05. A client opens an event stream, learns from its first
//! event where to post its messages, and gets every answer on that stream.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use http::StatusCode;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::Mcp;
use super::http::{EVENTS, as_event, transport};
use super::kind::Transport;
use super::peer::Peer;
use crate::rpc::{self, Dialect, Message, Refusal};
use crate::{Answer, Frame, Frames, RequestView};

/// Is added to the path of the stream.
pub(super) const MESSAGES: &str = "/messages";
const SESSION: &str = "session_id";
/// The answers by which a client may fall behind.
const BACKLOG: usize = 256;

/// The open streams, by session id.
#[derive(Clone, Default)]
pub(super) struct Streams(Arc<Mutex<BTreeMap<String, Stream>>>);

#[derive(Clone)]
struct Stream {
    peer: Arc<Peer>,
    answers: mpsc::Sender<Frames>,
}

/// A session lasts as long as its stream.
struct Lease(Streams, String);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl Streams {
    fn of(&self, view: &RequestView) -> Option<Stream> {
        self.0.lock().get(&view.parameter(SESSION)?).cloned()
    }

    pub(super) fn peer_of(&self, view: &RequestView) -> Option<Arc<Peer>> {
        Some(self.of(view)?.peer)
    }

    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }
}

impl Mcp {
    /// `None` if the request belongs to streamable HTTP.
    pub(super) fn serve_sse(
        &self,
        verb: &str,
        view: &RequestView,
    ) -> Option<Result<Answer, Refusal>> {
        let chosen = self.server.role.spec().mcp.transport;
        let is_only = chosen == Some(Transport::Sse);
        let is_usual_place = view.path.trim_end_matches('/').ends_with("/sse")
            && view.header(super::http::SESSION).is_none();
        match verb {
            _ if chosen == Some(Transport::Streamable) => None,
            "POST" if view.path.ends_with(MESSAGES) && view.parameter(SESSION).is_some() => {
                Some(self.post_message(view))
            }
            "GET" if is_only || is_usual_place => Some(Ok(self.open_sse(view))),
            // No finding: this is how a client learns that it must fall back.
            _ => is_only.then(|| Err(super::http::not_allowed())),
        }
    }

    fn open_sse(&self, view: &RequestView) -> Answer {
        let id = format!("{:032x}", self.server.role.serial());
        let (sender, mut receiver) = mpsc::channel(BACKLOG);
        let open = Stream { peer: Peer::new(&self.server), answers: sender };
        self.streams.0.lock().insert(id.clone(), open);
        let path = view.path.trim_end_matches('/');
        let endpoint = format!("event: endpoint\ndata: {path}{MESSAGES}?{SESSION}={id}\n\n");

        let lease = Lease(self.streams.clone(), id);
        let answers = stream::poll_fn(move |context| {
            let _kept = &lease;
            receiver.poll_recv(context)
        });
        let changes = self.server.follow_changes().map(|(method, params)| {
            Ok(Frame::event(Dialect::Standard.notification(&method, params)))
        });
        let mut restarts = self.server.restarts.subscribe();
        let messages = stream::select(answers.flatten_unordered(BACKLOG), changes)
            .map_ok(as_event)
            .take_until(async move { restarts.changed().await });
        let frames = stream::iter([Ok(Frame::plain(endpoint))]).chain(messages).boxed();
        Answer { frames, ..Answer::empty(StatusCode::OK) }.with_header("content-type", EVENTS)
    }

    fn post_message(&self, view: &RequestView) -> Result<Answer, Refusal> {
        let gone = || transport(StatusCode::NOT_FOUND, "Could not find session");
        let Stream { peer, answers } = self.streams.of(view).ok_or_else(gone)?;
        self.check_content_type(view)?;
        let message = Message::read(view, Dialect::Standard)?;
        let behind = |_| transport(StatusCode::SERVICE_UNAVAILABLE, "Read the event stream");
        let place = answers.try_reserve().map_err(behind)?;
        let answer = rpc::dispatch(&peer, view).unwrap_or_else(|refusal| {
            let error = match message {
                Message::Request(request) => Some(request.error(&refusal)),
                _ => None,
            };
            Answer::messages(refusal.status, error)
        });
        place.send(answer.frames);
        let accepted = Answer::whole(StatusCode::ACCEPTED, "text/plain", "Accepted");
        Ok(Answer { reply: answer.reply, ..accepted })
    }
}
