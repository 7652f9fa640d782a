//! The streamable HTTP transport. Its error texts are those of the official SDKs' servers.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{StatusCode, Uri};
use serde_json::Value;

use super::peer::Peer;
use super::{Mcp, REVISION_KEY, STATELESS};
use crate::rpc::{self, Deferred, Dialect, Refusal, Service};
use crate::{Answer, Call, Class, ErrorKind, ErrorReply, Frame, RequestView};

const SESSION: &str = "mcp-session-id";
const REVISION: &str = "mcp-protocol-version";
const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";
const TRANSPORT_ERROR: i32 = -32000;
const HEADER_MISMATCH: i32 = -32020;

pub(super) fn receive(mcp: Arc<Mcp>, view: RequestView) -> Box<dyn Call> {
    let verb = view.method.clone();
    let peer = mcp.session(&view).unwrap_or_else(|_| Peer::new(&mcp.server));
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
            return Answer::error(&ErrorKind::NotFound.into());
        }
        let credential = self.server.role.setup.credential.as_ref();
        if credential.is_some_and(|it| view.bearer() != Some(&it.value)) {
            let error = ErrorReply::from(ErrorKind::Unauthenticated);
            return Answer::error(&error)
                .with_header("www-authenticate", "Bearer error=\"invalid_token\"");
        }
        let answer = check_origin(view).and_then(|()| match verb {
            "POST" => self.post(view),
            "GET" => self.open_stream(view),
            "DELETE" => self.close(view),
            _ => Err(not_allowed()),
        });
        answer.unwrap_or_else(|refusal| {
            self.server.role.report(view, &refusal);
            refuse(view, &refusal)
        })
    }

    fn post(&self, view: &RequestView) -> Result<Answer, Refusal> {
        if !accepts(view, JSON) || !accepts(view, EVENTS) {
            let message = format!("Not Acceptable: Client must accept both {JSON} and {EVENTS}");
            return Err(transport(StatusCode::NOT_ACCEPTABLE, message).breaks("mcp.accept"));
        }
        if !view.header("content-type").is_some_and(|it| it.contains(JSON)) {
            let message = format!("Unsupported Media Type: Content-Type must be {JSON}");
            return Err(
                transport(StatusCode::UNSUPPORTED_MEDIA_TYPE, message).breaks("mcp.content-type")
            );
        }
        rpc::Message::read(view, Dialect::Standard)?;
        let message = view.json().unwrap_or(&Value::Null);
        let claims_stateless = view.header(REVISION) == Some(STATELESS);
        if self.server.is_stateless(message) || (claims_stateless && self.server.speaks(STATELESS))
        {
            check_mirrors(view, message)?;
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
        if view.header(SESSION).is_some() {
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
        match view.header(REVISION).filter(|it| !self.server.speaks(it)) {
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
        if !accepts(view, EVENTS) {
            let message = format!("Not Acceptable: Client must accept {EVENTS}");
            return Err(transport(StatusCode::NOT_ACCEPTABLE, message).breaks("mcp.accept"));
        }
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
        Err(refusal) if is_stateless && !is_about_the_tool(&refusal) => refuse(view, &refusal),
        Err(refusal) => refuse(view, &refusal.with_status(StatusCode::OK)),
    }
}

fn is_about_the_tool(refusal: &Refusal) -> bool {
    matches!(refusal.rule, Some("mcp.tool" | "mcp.params"))
}

/// A stateless request repeats in headers what a proxy needs to route it.
fn check_mirrors(view: &RequestView, message: &Value) -> Result<(), Refusal> {
    if message.get("id").is_none() {
        return Ok(());
    }
    let revision = &message["params"]["_meta"][REVISION_KEY];
    if revision.is_null() {
        let why = format!("params._meta needs `{REVISION_KEY}`");
        return Err(Refusal::new(Refusal::INVALID_PARAMS, why).breaks("mcp.envelope"));
    }
    let tool = (view.method == "tools/call").then(|| ("mcp-name", &message["params"]["name"]));
    let mirrors = [(REVISION, revision), ("mcp-method", &message["method"])];
    for (header, member) in mirrors.into_iter().chain(tool) {
        if view.header(header).and_then(decode).as_deref() != member.as_str() {
            let why = format!("{header} header does not match the request body's {member}");
            return Err(Refusal::new(HEADER_MISMATCH, why).breaks("mcp.headers"));
        }
    }
    Ok(())
}

/// Text that a header cannot hold comes as `=?base64?…?=`.
fn decode(header: &str) -> Option<String> {
    match header.strip_prefix("=?base64?").and_then(|it| it.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        None => Some(header.into()),
    }
}

fn check_origin(view: &RequestView) -> Result<(), Refusal> {
    let Some(origin) = view.header("origin") else {
        return Ok(());
    };
    let uri: Uri = origin.parse().unwrap_or_default();
    match uri.host() {
        Some(host) if [view.host.as_str(), "localhost", "127.0.0.1"].contains(&host) => Ok(()),
        _ => Err(transport(StatusCode::FORBIDDEN, format!("Invalid Origin header: {origin}"))
            .breaks("mcp.origin")),
    }
}

fn accepts(view: &RequestView, media_type: &str) -> bool {
    let mut values = view.headers.get_all("accept").iter();
    values.any(|value| value.to_str().is_ok_and(|it| it.contains(media_type)))
}

fn as_event(frame: Frame) -> Frame {
    let bytes = [b"event: message\ndata: ", &frame.bytes[..], b"\n\n"].concat().into();
    Frame { bytes, ..frame }
}

fn transport(status: StatusCode, message: impl Into<String>) -> Refusal {
    Refusal::new(TRANSPORT_ERROR, message).with_status(status)
}

fn no_session() -> Refusal {
    transport(StatusCode::BAD_REQUEST, "Bad Request: Server not initialized")
}

fn not_allowed() -> Refusal {
    transport(StatusCode::METHOD_NOT_ALLOWED, "Method not allowed.")
}

fn refuse(view: &RequestView, refusal: &Refusal) -> Answer {
    let id = view.json().map_or(&Value::Null, |message| &message["id"]);
    Answer::whole(refusal.status, JSON, Dialect::Standard.error(id, refusal))
}
