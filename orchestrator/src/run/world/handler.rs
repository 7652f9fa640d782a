//! Answers the network's questions, and records what it saw.

use std::sync::Arc;

use backlot_fakes::{Call, RequestView};
use backlot_netns::trust::Flaw;
use backlot_netns::{
    Connection, Conversation, DialFault, Handler, LookupFault, Observation, Peer, Reply, Request,
    Transport,
};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::CONTENT_ENCODING;
use http::{Response, Version};

use super::exchange::{self, Outcome};
use super::refusal::{Oversized, Undeclared};
use super::router::{Origin, Router};
use super::{relay, session};
use crate::credential::Place;
use crate::journal::NetworkEvent;
use crate::journal::network::Protocol;
use crate::run::faults::{Drawn, is_steady};
use crate::scenario::{Fault, NetworkAction as Action};

impl Handler for Router {
    fn look_up(&self, name: &str) -> Option<LookupFault> {
        // Such a name never leaves the machine.
        if name == "localhost" || name.ends_with(".localhost") {
            return None;
        }
        let origin = self.origin_of_name(name);
        self.record(NetworkEvent::Lookup { name: name.to_owned(), fake: origin.fake_name() });
        let symptom = |fault: &Fault, action: &Action| match action {
            Action::Nxdomain => Some(LookupFault::NoSuchName),
            Action::Servfail => Some(LookupFault::ServerFailure),
            Action::DnsTimeout => Some(LookupFault::Silence),
            // With `nth` or `probability` it counts connections alone.
            Action::Offline if is_steady(fault) => Some(LookupFault::ServerFailure),
            _ => None,
        };
        Some(self.fire_first(&origin, "look-up of", symptom)?.0)
    }

    fn dial(&self, peer: &Peer) -> Option<DialFault> {
        let origin = self.origin_of_peer(peer);
        let symptom = |_: &Fault, action: &Action| match action {
            Action::Refuse => Some(Some(DialFault::Refuse)),
            Action::Offline => Some(Some(DialFault::Unreachable)),
            Action::Blackhole => Some(None),
            _ => None,
        };
        let (symptom, Drawn { healed, .. }) = self.fire_first(&origin, "connection to", symptom)?;
        self.record_attempt(peer, Transport::Tcp, origin.fake_name());
        Some(symptom.unwrap_or(DialFault::Blackhole { healed }))
    }

    fn accept(self: Arc<Self>, connection: &Arc<Connection>) -> Option<Conversation> {
        let mut origin = self.origin_of_peer(&connection.peer);
        self.record(NetworkEvent::Connection {
            id: connection.id,
            host: connection.peer.host.clone(),
            address: connection.peer.address,
            fake: origin.fake_name(),
        });
        let service = origin.service.as_ref()?;
        let port = service.port.filter(|_| service.fake.is_none())?;
        origin.connection = Some(Arc::clone(connection));
        Some(Box::new(move |incoming| relay::relay(self, origin, port, incoming)))
    }

    fn certificate(&self, connection: &Connection, host: &str) -> Option<Flaw> {
        // The name travels in the clear, as it does in a look-up.
        self.wiring.tracer.dns_name(host);
        let symptom = |_: &Fault, action: &Action| match action {
            Action::CertExpired => Some(Flaw::Expired),
            Action::CertWrongHost => Some(Flaw::WrongHost),
            Action::CertUntrusted => Some(Flaw::Untrusted),
            _ => None,
        };
        let origin = self.origin_of(connection, Some(host));
        Some(self.fire_first(&origin, "TLS handshake with", symptom)?.0)
    }

    fn request(self: Arc<Self>, request: Request) -> BoxFuture<'static, Reply> {
        let mut origin = self.origin_of(&request.connection, request.connection.tls_host());
        origin.connection = Some(request.connection);
        let protocol = match request.message.version() {
            Version::HTTP_2 => Protocol::Http2,
            _ => Protocol::Http1,
        };
        let reservation = Some(request.reservation);
        let (head, body) = request.message.into_parts();
        self.wiring.tracer.request_to(&origin.place(), &head, &body);

        // A small body can unpack to a large one, so only one is unpacked at a time.
        let is_packed = head.headers.contains_key(CONTENT_ENCODING);
        let _turn = is_packed.then(|| self.unpacking.lock());
        let body = if request.is_oversized { Bytes::new() } else { body };
        let message = http::Request::from_parts(head, body);
        let receive = || -> Box<dyn Call> {
            let call = match origin.fake() {
                Some(fake) => fake.receive(message.clone()),
                None => Box::new(Undeclared(RequestView::from_http(&message))),
            };
            if request.is_oversized { Box::new(Oversized(call)) } else { call }
        };
        let outcome = exchange::begin(&self, origin.clone(), protocol, reservation, receive);
        let router = Arc::clone(&self);
        outcome.map(|outcome| router.reply(origin, outcome)).boxed()
    }

    fn observe(&self, observation: Observation<'_>) {
        let tracer = &self.wiring.tracer;
        match observation {
            Observation::Query { server, names, bytes } => {
                names.iter().for_each(|name| tracer.dns_name(name));
                // What follows the question, or all of a message that is no query at all.
                let question = names.first().map_or(0, |name| 12 + name.len());
                let rest = bytes.get(question..).unwrap_or_default();
                tracer.see(Place::Cleartext(server.host.clone()), rest);
                if names.is_empty() {
                    self.record_attempt(server, Transport::Udp, None);
                }
            }
            Observation::Attempt { peer, transport, payload } => {
                tracer.see(Place::Cleartext(peer.host.clone()), payload);
                // Clients try HTTP/3 on a host that they know, and fall back when it is refused.
                let is_quic = transport == Transport::Udp && peer.address.port() == 443;
                let fake = is_quic.then(|| self.origin_of_peer(peer).fake_name());
                self.record_attempt(peer, transport, fake.flatten());
            }
            Observation::HandshakeFailed { connection, host, failure, flawed } => {
                self.record(NetworkEvent::HandshakeFailed {
                    connection: connection.id,
                    host: host.to_owned(),
                    fake: self.origin_of(connection, Some(host)).fake_name(),
                    failure,
                    flawed,
                });
            }
            Observation::Unparsed { connection, bytes } => {
                let origin = self.origin_of(connection, connection.tls_host());
                tracer.see(origin.place_over(connection.tls_host().is_some()), bytes);
                self.record(NetworkEvent::Unparsed {
                    connection: connection.id,
                    host: connection.peer.host.clone(),
                    bytes: bytes.len(),
                });
            }
            Observation::Limit(limit, peer) => {
                let host = peer.host.clone();
                self.record(NetworkEvent::NetworkLimit { limit, host });
            }
        }
    }
}

impl Router {
    /// Counts a match of each fault that has a `symptom` here, and fires the first that is due.
    fn fire_first<T>(
        &self,
        origin: &Origin,
        what: &str,
        symptom: impl Fn(&Fault, &Action) -> Option<T>,
    ) -> Option<(T, Drawn)> {
        let symptom = |fault: &Fault| symptom(fault, &origin.is_aim_of(fault)?.action);
        let faults = &self.wiring.faults;
        let drawn = faults.draw_all(|fault| symptom(fault).is_some());
        let drawn = drawn.into_iter().next()?;
        faults.fired(&drawn.fault.name, format!("{what} {}", origin.label()));
        Some((symptom(&drawn.fault)?, drawn))
    }

    fn reply(self: Arc<Self>, origin: Origin, outcome: Option<Outcome>) -> Reply {
        let Some(outcome) = outcome else {
            return Reply::Reset;
        };
        if let Some(session) = outcome.session {
            let converse = move |incoming| {
                session::converse(&self, origin, Protocol::WebSocket, session, incoming)
            };
            return Reply::WebSocket(outcome.headers, Box::new(converse));
        }
        let mut response = Response::new(outcome.frames);
        *response.status_mut() = outcome.status;
        *response.headers_mut() = outcome.headers;
        Reply::Http(response)
    }
}
