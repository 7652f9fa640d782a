//! The streamable HTTP transport. Its error texts are those of the official SDKs' servers.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use http::{StatusCode, Uri};
use serde_json::Value;

use super::peer::Peer;
use super::{Mcp, STATELESS};
use crate::rpc::{self, Deferred, Dialect, Refusal, Service};
use crate::{Answer, Call, Class, ErrorKind, Frame, RequestView};

pub(super) const SESSION: &str = "mcp-session-id";
pub(super) const REVISION: &str = "mcp-protocol-version";
const JSON: &str = "application/json";
pub(super) const EVENTS: &str = "text/event-stream";
const TRANSPORT_ERROR: i32 = -32000;

pub(super) fn receive(mcp: Arc<Mcp>, view: RequestView) -> Box<dyn Call> {
    let verb = view.method.clone();
    let peer = mcp.session(&view).ok().or_else(|| mcp.streams.peer_of(&view));
    let peer = peer.unwrap_or_else(|| Peer::new(&mcp.server));
    let view = rpc::view_of(view, peer.asks());
    Box::new(Deferred {
        class: if is_endpoint(&view) { peer.class(&view) } else { Class::Other },
        view,
        answer: move |view: &RequestView| mcp.answer(&verb, view),
        fail: |view, error| refuse(view, &Peer::word(error)).with_retry_after(error),
    })
}

/// Any path is, except those where clients look for an OAuth server.
fn is_endpoint(view: &RequestView) -> bool {
    !view.path.contains("/.well-known/")
        && !["/register", "/authorize", "/token"].contains(&view.path.as_str())
}

impl Mcp {
    fn answer(&self, verb: &str, view: &RequestView) -> Answer {
        if !is_endpoint(view) {
            let metadata = self.server.resource_metadata(view);
            return metadata.unwrap_or_else(|| Answer::error(&ErrorKind::NotFound.into()));
        }
        if let Some(challenge) = self.server.challenge(view) {
            return challenge;
        }
        let streamable = || match verb {
            "POST" => self.post(view),
            "GET" => self.open_stream(view),
            "DELETE" => self.close(view),
            _ => Err(not_allowed()),
        };
        let admitted = self.server.role.check("mcp.origin", || foreign_origin(view));
        let answer = admitted.and_then(|()| self.serve_sse(verb, view).unwrap_or_else(streamable));
        answer.unwrap_or_else(|refusal| {
            self.server.role.report(view, &refusal);
            refuse(view, &refusal)
        })
    }

    pub(super) fn check_content_type(&self, view: &RequestView) -> Result<(), Refusal> {
        self.server.role.check("mcp.content-type", || {
            let is_json = view.header("content-type").is_some_and(|it| it.contains(JSON));
            let message = format!("Unsupported Media Type: Content-Type must be {JSON}");
            (!is_json).then(|| transport(StatusCode::UNSUPPORTED_MEDIA_TYPE, message))
        })
    }

    fn check_accept(&self, view: &RequestView, media_types: &[&str]) -> Result<(), Refusal> {
        self.server.role.check("mcp.accept", || {
            let both = if media_types.len() > 1 { "both " } else { "" };
            let message =
                format!("Not Acceptable: Client must accept {both}{}", media_types.join(" and "));
            let is_missed = !media_types.iter().all(|media_type| accepts(view, media_type));
            is_missed.then(|| transport(StatusCode::NOT_ACCEPTABLE, message))
        })
    }

    fn post(&self, view: &RequestView) -> Result<Answer, Refusal> {
        self.check_accept(view, &[JSON, EVENTS])?;
        self.check_content_type(view)?;
        rpc::Message::read(view, Dialect::Standard)?;
        let message = view.json().unwrap_or(&Value::Null);
        let claims_stateless = view.header(REVISION) == Some(STATELESS);
        if self.server.is_stateless(message) || (claims_stateless && self.server.speaks(STATELESS))
        {
            self.server.check_mirrors(view, message)?;
            return Ok(relay(&Peer::new(&self.server), view, true));
        }
        match view.method.as_str() {
            "initialize" => self.open_session(view),
            // A probe for the newer generation is no mistake.
            "server/discover" => Err(no_session()),
            _ => Ok(relay(&self.session(view)?, view, false)),
        }
    }

    fn open_session(&self, view: &RequestView) -> Result<Answer, Refusal> {
        if view.header(SESSION).is_some() && self.server.role.enforces("mcp.handshake") {
            self.session(view)?;
            let message = "Invalid Request: Server already initialized";
            return Err(Refusal::new(Refusal::INVALID_REQUEST, message).breaks("mcp.handshake"));
        }
        self.server.role.remember(view)?;
        let peer = Peer::new(&self.server);
        let answer = relay(&peer, view, false);
        if peer.capabilities.lock().is_none() {
            return Ok(answer);
        }
        let id = format!("{:032x}", self.server.role.serial());
        self.sessions.lock().insert(id.clone(), peer);
        Ok(answer.with_header(SESSION, &id))
    }

    fn session(&self, view: &RequestView) -> Result<Arc<Peer>, Refusal> {
        let id = view.header(SESSION).ok_or_else(|| no_session().breaks("mcp.session"))?;
        let unknown =
            || Refusal::new(-32001, "Session not found").with_status(StatusCode::NOT_FOUND);
        let peer = self.sessions.lock().get(id).cloned().ok_or_else(unknown)?;
        let revision = view.header(REVISION).filter(|_| self.server.role.enforces("mcp.headers"));
        match revision.filter(|it| !self.server.speaks(it)) {
            Some(revision) => {
                let message = format!("Bad Request: Unsupported protocol version: {revision}");
                Err(transport(StatusCode::BAD_REQUEST, message).breaks("mcp.headers"))
            }
            None => Ok(peer),
        }
    }

    /// The event stream of a session, which stays open until the client or a restart ends it.
    fn open_stream(&self, view: &RequestView) -> Result<Answer, Refusal> {
        // Without a session this is a probe for the transport before this one.
        view.header(SESSION).ok_or_else(not_allowed)?;
        self.check_accept(view, &[EVENTS])?;
        self.session(view)?;
        let changes = self.server.follow_changes().map(|(method, params)| {
            as_event(Frame::event(Dialect::Standard.notification(&method, params)))
        });
        let greeting = stream::iter([Frame::plain(": open\n\n")]);
        Ok(Answer::stream(EVENTS, greeting.chain(changes)))
    }

    fn close(&self, view: &RequestView) -> Result<Answer, Refusal> {
        let id = view.header(SESSION).ok_or_else(not_allowed)?;
        self.session(view)?;
        self.sessions.lock().remove(id);
        Ok(Answer::empty(StatusCode::OK))
    }
}

/// Gives a message to its peer. What may take a while comes back as a stream, the rest as JSON.
fn relay(peer: &Arc<Peer>, view: &RequestView, is_stateless: bool) -> Answer {
    match rpc::dispatch(peer, view) {
        Ok(answer) if answer.status == StatusCode::ACCEPTED => answer,
        Ok(answer) if matches!(view.method.as_str(), "tools/call" | "subscriptions/listen") => {
            let frames = answer.frames.map_ok(as_event).boxed();
            Answer { frames, ..answer }.with_header("content-type", EVENTS)
        }
        Ok(answer) => answer.with_header("content-type", JSON),
        Err(refusal) if is_stateless && !is_the_handlers(&refusal) => refuse(view, &refusal),
        Err(refusal) => refuse(view, &refusal.with_status(StatusCode::OK)),
    }
}

/// Whether it is about what was asked for, and not about the message. Those come with a 200.
fn is_the_handlers(refusal: &Refusal) -> bool {
    matches!(refusal.rule, Some("mcp.tool" | "mcp.params" | "mcp.prompt"))
        || refusal.message() == super::catalogue::NOT_FOUND
}

fn foreign_origin(view: &RequestView) -> Option<Refusal> {
    let origin = view.header("origin")?;
    let uri: Uri = origin.parse().unwrap_or_default();
    let own = [view.host.as_str(), "localhost", "127.0.0.1"];
    let is_own = uri.host().is_some_and(|host| own.contains(&host));
    (!is_own).then(|| transport(StatusCode::FORBIDDEN, format!("Invalid Origin header: {origin}")))
}

/// Wildcards count, as they do for the Python SDK's server.
fn accepts(view: &RequestView, media_type: &str) -> bool {
    let values = view.headers.get_all("accept").iter().filter_map(|value| value.to_str().ok());
    let mut ranges = values.flat_map(|value| value.split(','));
    ranges.any(|range| {
        let range = range.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let family = range.strip_suffix('*').filter(|it| it.ends_with('/'));
        range.contains(media_type)
            || family.is_some_and(|it| it == "*/" || media_type.starts_with(it))
    })
}

pub(super) fn as_event(frame: Frame) -> Frame {
    let bytes = [b"event: message\ndata: ", &frame.bytes[..], b"\n\n"].concat().into();
    Frame { bytes, ..frame }
}

pub(super) fn transport(status: StatusCode, message: impl Into<String>) -> Refusal {
    Refusal::new(TRANSPORT_ERROR, message).with_status(status)
}

fn no_session() -> Refusal {
    transport(StatusCode::BAD_REQUEST, "Bad Request: Server not initialized")
}

pub(super) fn not_allowed() -> Refusal {
    transport(StatusCode::METHOD_NOT_ALLOWED, "Method not allowed.")
}

fn refuse(view: &RequestView, refusal: &Refusal) -> Answer {
    let id = view.json().map_or(&Value::Null, |message| &message["id"]);
    Answer::whole(refusal.status, JSON, Dialect::Standard.error(id, refusal))
}
