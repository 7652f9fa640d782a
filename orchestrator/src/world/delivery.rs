//! Follows one request from its arrival to the end of its reply, and journals both.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use backlot_fakes::{Call, Class, ReplyId, RequestView};
use backlot_netns::{Break, Frame, Frames, Reservation};
use futures_util::{StreamExt, stream};
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;

use super::content::{self, Excerpt};
use super::log;
use super::router::{Origin, Router};
use crate::faults::Declared;
use crate::journal::NetworkEvent;
use crate::journal::network::{Protocol, Request, Response, ResponseEnd};

/// The reply is over when the last reference to this is dropped.
pub(super) struct OpenRequest {
    pub id: u64,
    pub router: Arc<Router>,
    pub origin: Origin,
    /// The method and what it was aimed at.
    summary: String,
    /// Tells a retry from another request. Only a scope with faults has use for it.
    fingerprint: Option<u64>,
    place_in_log: Option<usize>,
    is_message: bool,
    wants_no_body: bool,
    arrived: Duration,
    progress: Mutex<Progress>,
}

struct Progress {
    response: Response,
    excerpt: Option<Excerpt>,
    /// The length that the head promised.
    length: Option<u64>,
    /// The scripted reply, until it has been given back.
    reply: Option<ReplyId>,
    /// The memory that the request's body takes, until the fake is done with it.
    reservation: Option<Reservation>,
    was_struck: bool,
    blocked_by: Option<String>,
}

/// Marks a reply as held up, for as long as it lives.
pub(super) struct Blocked<'a>(&'a OpenRequest);

impl OpenRequest {
    pub fn new(
        router: &Arc<Router>,
        origin: Origin,
        protocol: Protocol,
        call: &dyn Call,
    ) -> Arc<Self> {
        let (class, view) = (call.class(), call.view());
        let id = router.last_request.fetch_add(1, Ordering::Relaxed) + 1;
        let (service, connection) = (origin.service.as_ref(), origin.connection.as_ref());
        let counted = service.filter(|_| class == Class::Model);
        router.record(NetworkEvent::Request(Request {
            id,
            fake: origin.fake_name(),
            class: class.into(),
            nth: counted.map(|service| router.count_model_call(&service.name)),
            protocol,
            connection: connection.map(|connection| connection.id),
            tls: origin.is_tls(),
            host: origin.host.clone().unwrap_or_else(|| view.host.clone()),
            port: connection.map(|connection| connection.peer.address.port()),
            method: view.method.clone(),
            path: view.target(),
            bytes: view.body().len(),
        }));
        content::record_request(router, id, view);

        let arrived = router.wiring.clock.now();
        let has_faults = !router.faults.is_empty();
        let request = Arc::new(Self {
            id,
            router: Arc::clone(router),
            summary: summarize(router, &origin, view),
            fingerprint: has_faults.then(|| log::fingerprint(view.body())),
            place_in_log: service
                .and_then(|service| router.log.add(&service.name, class, view, arrived)),
            is_message: matches!(protocol, Protocol::WebSocket | Protocol::Stdio),
            wants_no_body: view.method == "HEAD",
            arrived,
            progress: Mutex::new(Progress::new(id)),
            origin,
        });
        if has_faults {
            request.reclaim_lost_replies();
        }
        router.in_flight.lock().insert(id, Arc::downgrade(&request));
        request
    }

    /// A reply that a fault still holds up is lost if its client has left, or is asking again.
    /// That must be settled now, before this request is given the next reply instead.
    fn reclaim_lost_replies(&self) {
        for earlier in self.router.open_requests() {
            let progress = earlier.progress.lock();
            let (was_struck, is_blocked) = (progress.is_at_risk(), progress.blocked_by.is_some());
            drop(progress);
            let is_retry =
                (&earlier.summary, earlier.fingerprint) == (&self.summary, self.fingerprint);
            let has_left = || earlier.origin.connection.as_ref().is_some_and(|it| it.has_hung_up());
            if was_struck && (is_blocked && is_retry || has_left()) {
                earlier.give_reply_back();
            }
        }
    }

    pub fn holds(&self, reservation: Option<Reservation>) {
        self.progress.lock().reservation = reservation;
    }

    /// Gives what adds to the body that `requests` checks see.
    pub fn more_of_the_body(&self) -> impl Fn(&[u8]) + Send + use<> {
        let (router, place) = (Arc::clone(&self.router), self.place_in_log);
        move |chunk| place.into_iter().for_each(|place| router.log.extend_body(place, chunk))
    }

    /// The fake has answered, with this scripted reply.
    pub fn carries(&self, reply: Option<ReplyId>) {
        let mut progress = self.progress.lock();
        progress.reply = reply;
        progress.reservation = None;
    }

    /// Has the fake serve this reply again, to the retry.
    pub fn give_reply_back(&self) {
        let reply = self.progress.lock().reply.take();
        if let (Some(reply), Some(fake)) = (reply, self.origin.fake()) {
            fake.serve_again(&reply);
        }
    }

    pub fn struck_by(&self, fault: &Declared) {
        self.progress.lock().was_struck = true;
        let faults = &self.router.faults;
        faults.fired_on(fault, self.summary.clone(), Some(self.id));
    }

    pub fn blocked_by(&self, fault: &str) -> Blocked<'_> {
        self.progress.lock().blocked_by = Some(fault.to_owned());
        Blocked(self)
    }

    pub fn end(&self, end: ResponseEnd) {
        self.progress.lock().response.end = end;
    }

    pub fn connection_id(&self) -> Option<u64> {
        self.origin.connection.as_ref().map(|connection| connection.id)
    }

    /// For the report of a timeout.
    pub fn describe(&self) -> String {
        let progress = self.progress.lock();
        let state = match progress.response.status {
            Some(_) => format!("has had {} bytes of its reply", progress.response.bytes),
            None => "awaits its reply".to_owned(),
        };
        let cause = progress.blocked_by.as_ref();
        let cause = cause.map(|fault| format!(", held up by fault `{fault}`"));
        format!("{} {state}{}", self.summary, cause.unwrap_or_default())
    }

    /// The head is being sent. The frames that this gives back are counted as they go.
    pub fn deliver(
        self: Arc<Self>,
        status: StatusCode,
        headers: &HeaderMap,
        frames: Frames,
    ) -> Frames {
        if let Some(place) = self.place_in_log {
            self.router.log.set_status(place, status.as_u16());
        }
        let mut progress = self.progress.lock();
        progress.response.status = Some(status.as_u16());
        let waited = self.router.wiring.clock.now().saturating_sub(self.arrived);
        progress.response.wait_ms = waited.as_millis() as u64;
        progress.excerpt = Excerpt::new(&self.router, headers);
        // HTTP stops asking for frames once it has what the head promised.
        let is_bodiless = self.wants_no_body || matches!(status.as_u16(), 101 | 204 | 304);
        let length = headers.get(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
        progress.length = if is_bodiless { Some(0) } else { length };
        progress.length.take_if(|_| self.is_message);
        drop(progress);

        let counted = stream::unfold(Some((self, frames)), |state| async move {
            let (request, mut frames) = state?;
            let Some(frame) = frames.next().await else {
                request.end(ResponseEnd::Complete);
                return None;
            };
            request.count(&frame);
            let rest = frame.is_ok().then_some((request, frames));
            Some((frame, rest))
        });
        counted.boxed()
    }

    fn count(&self, frame: &Result<Frame, Break>) {
        match frame {
            Ok(frame) => {
                let mut progress = self.progress.lock();
                progress.response.events += u64::from(frame.is_event);
                progress.response.bytes += frame.bytes.len() as u64;
                let is_message = self.is_message || progress.response.status == Some(101);
                if let Some(excerpt) = &mut progress.excerpt {
                    excerpt.push(&self.router, &frame.bytes);
                    if is_message && frame.ends_message {
                        excerpt.push(&self.router, b"\n");
                    }
                }
            }
            Err(Break::Reset) => self.end(ResponseEnd::Reset),
            Err(Break::Truncate) => self.end(ResponseEnd::Truncated),
            Err(Break::Crash(crash)) => {
                self.end(ResponseEnd::Crashed);
                if let Some(local) = &self.origin.local {
                    (local.on_crash)(crash.clone());
                }
            }
        }
    }
}

fn summarize(router: &Router, origin: &Origin, view: &RequestView) -> String {
    const LONGEST: usize = 200;
    let gap = if view.method == "CONNECT" { " for " } else { "" };
    let summary = format!("{} {}{gap}{}", view.method, origin.label(), view.path);
    if summary.len() <= LONGEST {
        return summary;
    }
    let masked = router.journal.masker().text(&summary);
    masked.chars().take(LONGEST).chain(['…']).collect()
}

impl Progress {
    fn new(id: u64) -> Self {
        Self {
            response: Response {
                id,
                status: None,
                wait_ms: 0,
                events: 0,
                bytes: 0,
                end: ResponseEnd::Abandoned,
            },
            excerpt: None,
            length: None,
            reply: None,
            reservation: None,
            was_struck: false,
            blocked_by: None,
        }
    }

    fn end(&self) -> ResponseEnd {
        let has_all = self.length.is_some_and(|length| self.response.bytes >= length);
        match self.response.end {
            ResponseEnd::Abandoned if has_all => ResponseEnd::Complete,
            end => end,
        }
    }

    /// A fault has struck, and the reply has not arrived whole so far.
    fn is_at_risk(&self) -> bool {
        self.was_struck && self.end() != ResponseEnd::Complete
    }
}

impl Drop for Blocked<'_> {
    fn drop(&mut self) {
        self.0.progress.lock().blocked_by = None;
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.router.in_flight.lock().remove(&self.id);
        if self.progress.get_mut().is_at_risk() {
            self.give_reply_back();
        }
        let progress = self.progress.get_mut();
        self.router.record(NetworkEvent::Response(Response {
            end: progress.end(),
            ..progress.response.clone()
        }));
        if let Some(excerpt) = progress.excerpt.take() {
            excerpt.record_response(&self.router, self.id);
        }
    }
}
