//! Answers the network's questions, and records what it saw.

use std::sync::Arc;

use backlot_fakes::{Call, Flow, Kind, RequestView};
use backlot_netns::trust::Flaw;
use backlot_netns::{
    Connection, Conversation, DialFault, Handler, LookupFault, Observation, Peer, Reply, Request,
    Role, Search, Transport, Unexplained,
};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use http::header::CONTENT_ENCODING;
use http::{Method, Response, Uri, Version};
use tokio_util::sync::CancellationToken;

use super::delivery::OpenRequest;
use super::exchange::{self, Outcome};
use super::forward::Rest;
use super::proxy::{Onward, Proxied, Tunnel};
use super::refusal::{Oversized, Undeclared};
use super::router::{Origin, Router};
use super::{relay, session};
use crate::actions::{Dial, NetworkAction};
use crate::credential::Place;
use crate::faults::{Drawn, is_steady};
use crate::journal::network::Protocol;
use crate::journal::{NetworkEvent, RunEvent};
use crate::model::Fault;

impl Handler for Router {
    fn look_up(&self, _: &Peer, name: &str) -> Option<(LookupFault, CancellationToken)> {
        // Such a name never leaves the machine.
        if name == "localhost" || name.ends_with(".localhost") {
            return None;
        }
        let origin = self.origin_of_name(name);
        self.record(NetworkEvent::Lookup { name: name.to_owned(), fake: origin.fake_name() });
        let symptom = |fault: &Fault, action: &dyn NetworkAction| action.look_up(is_steady(fault));
        let (symptom, Drawn { healed, .. }) = self.fire_first(&origin, "look-up of", symptom)?;
        Some((symptom, healed))
    }

    fn dial(&self, peer: &Peer) -> Option<DialFault> {
        let origin = self.origin_of_peer(peer);
        let symptom = |_: &Fault, action: &dyn NetworkAction| action.dial();
        let (symptom, Drawn { healed, .. }) = self.fire_first(&origin, "connection to", symptom)?;
        self.record_attempt(peer, Transport::Tcp, origin.fake_name());
        Some(match symptom {
            Dial::Refused => DialFault::Refuse,
            Dial::Unreachable => DialFault::Unreachable,
            Dial::Unanswered => DialFault::Blackhole { healed },
        })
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

    /// A request can overtake the notice of its sender's start, and would then name no program.
    fn catch_up(&self) -> BoxFuture<'static, ()> {
        let sandbox = (!self.wiring.tracer.is_idle()).then(|| Arc::clone(&self.wiring.sandbox));
        Box::pin(async move {
            if let Some(sandbox) = sandbox {
                // Any answer of init comes after its earlier notices.
                let _ = sandbox.step_of(0).await;
            }
        })
    }

    fn certificate(&self, connection: &Connection, host: &str) -> Option<Flaw> {
        // The name travels in the clear, as it does in a look-up.
        self.wiring.tracer.dns_name(host);
        let symptom = |_: &Fault, action: &dyn NetworkAction| action.certificate();
        let origin = self.origin_of(connection, Some(host));
        // No look-up or request shows this name, and a real front end would route by it.
        let is_fronted = origin.service.is_some()
            && origin.host.as_ref().is_some_and(|dialled| !dialled.eq_ignore_ascii_case(host))
            && self.origin_of_name(host).service.is_none();
        if is_fronted {
            let what = "an undeclared TLS server name";
            self.record_unexplained(Unexplained::sent(&connection.peer, what, host.len()));
        }
        Some(self.fire_first(&origin, "TLS handshake with", symptom)?.0)
    }

    fn role(&self, connection: &Connection, tls_host: Option<&str>) -> Role {
        self.origin_of(connection, tls_host).role()
    }

    fn request(self: Arc<Self>, request: Request) -> BoxFuture<'static, Reply> {
        let mut origin = self.origin_of(&request.connection, request.connection.tls_host());
        origin.connection = Some(Arc::clone(&request.connection));
        let protocol = match request.message.version() {
            Version::HTTP_2 => Protocol::Http2,
            _ => Protocol::Http1,
        };
        let (head, body) = request.message.into_parts();
        self.wiring.tracer.request_to(&origin.place(), &self.client_of(&origin), &head, &body);
        let uri = head.uri.clone();

        // A small body can unpack to a large one, so only one is unpacked at a time.
        let is_packed = head.headers.contains_key(CONTENT_ENCODING);
        let _turn = is_packed.then(|| self.unpacking.lock());
        let body = if request.is_oversized { Bytes::new() } else { body };
        let mut message = http::Request::from_parts(head, body);
        let rest = request.rest.map(Rest::new);
        if let Some(rest) = &rest {
            message.extensions_mut().insert(rest.clone());
        }
        let opened = |open: &OpenRequest| {
            open.holds(request.reservation);
            // What goes through a tunnel is no body, and is most often encrypted.
            if let Some(rest) = rest.filter(|_| message.method() != Method::CONNECT) {
                rest.inspect(open.more_of_the_body());
            }
        };
        let tunnel = Tunnel::default();
        let onward = (origin.role() == Role::Proxy)
            .then(|| Onward::new(&self, &request.connection, &message, &tunnel));
        let receive = || -> Box<dyn Call> {
            let call = match origin.fake() {
                Some(fake) => fake.receive(message.clone()),
                None => Box::new(Undeclared(RequestView::from_http(&message))),
            };
            let call = match onward.clone() {
                Some(onward) => Box::new(Proxied { admission: call, onward }),
                None => call,
            };
            if request.is_oversized { Box::new(Oversized(call)) } else { call }
        };
        let outcome = exchange::begin(&self, origin.clone(), protocol, opened, receive);
        let router = Arc::clone(&self);
        outcome.map(move |outcome| router.reply(origin, uri, outcome, &tunnel)).boxed()
    }

    fn search(&self, connection: &Connection, is_decrypted: bool) -> Search {
        let origin = self.origin_of(connection, connection.tls_host());
        let mut watch = self.wiring.tracer.watch(origin.place_over(is_decrypted));
        Box::new(move |bytes| watch.feed(bytes))
    }

    fn observe(&self, observation: Observation<'_>) {
        let tracer = &self.wiring.tracer;
        match observation {
            Observation::Query { server, names, is_plain, bytes } => {
                names.iter().for_each(|name| tracer.dns_name(name));
                // The name of a plain query has been judged as a name.
                let question = names.first().filter(|_| is_plain).map_or(0, |it| 12 + it.len());
                let rest = bytes.get(question..).unwrap_or_default();
                tracer.see(Place::Cleartext(server.host.clone()), rest);
                if !is_plain {
                    let what = "bytes that are no DNS query";
                    self.record_unexplained(Unexplained::sent(server, what, bytes.len()));
                }
            }
            Observation::Attempt { peer, transport, payload } => {
                tracer.see(Place::Cleartext(peer.host.clone()), payload);
                // Clients try HTTP/3 on a host that they know, and fall back when it is refused.
                let is_quic = transport == Transport::Udp
                    && peer.address.port() == 443
                    && opens_quic(payload);
                let fake = is_quic.then(|| self.origin_of_peer(peer).fake_name());
                self.record_attempt(peer, transport, fake.flatten());
            }
            Observation::HandshakeFailed { connection, host, failure, flawed } => {
                self.record(NetworkEvent::HandshakeFailed {
                    connection: connection.id,
                    host: host.to_owned(),
                    fake: self.origin_of(connection, Some(host)).fake_name(),
                    failure: failure.into(),
                    flawed,
                });
            }
            Observation::Unparsed { connection, bytes } => {
                self.record(NetworkEvent::Unparsed {
                    connection: connection.id,
                    host: connection.peer.host.clone(),
                    bytes,
                });
            }
            Observation::Cleartext { host, bytes, .. } => {
                tracer.see(Place::Cleartext(host.to_owned()), bytes);
            }
            Observation::Unexplained(unexplained) => self.record_unexplained(unexplained),
            Observation::PacketsLost => {
                self.journal.record(RunEvent::LimitHit {
                    limit: "network".into(),
                    message: "the program sent packets faster than they could be read, so some \
                              left unseen; a higher `sysctl net.core.rmem_max` makes more room"
                        .into(),
                });
            }
            Observation::Limit(limit, peer) => {
                let host = peer.host.clone();
                self.record(NetworkEvent::NetworkLimit { limit: limit.into(), host });
            }
        }
    }
}

/// RFC 9000: a client's first datagram has a long header, and is padded to 1,200 bytes.
fn opens_quic(datagram: &[u8]) -> bool {
    datagram.len() >= 1200 && datagram[0] & 0x80 != 0
}

impl Origin {
    fn role(&self) -> Role {
        match self.service.as_ref().and_then(|it| it.spec().kind_of(&it.name)) {
            Some(Kind::Forward) => Role::Relay,
            Some(Kind::Proxy) => Role::Proxy,
            _ => Role::Server,
        }
    }
}

impl Router {
    fn record_unexplained(&self, Unexplained { host, port, deed, bytes, .. }: Unexplained<'_>) {
        self.record(NetworkEvent::Unexplained { host: host.to_owned(), port, deed, bytes });
    }

    /// Counts a match of each fault that has a `symptom` here, and fires the first that is due.
    fn fire_first<T>(
        &self,
        origin: &Origin,
        what: &str,
        symptom: impl Fn(&Fault, &dyn NetworkAction) -> Option<T>,
    ) -> Option<(T, Drawn)> {
        let symptom = |fault: &Fault| symptom(fault, &*origin.is_aim_of(fault)?.action);
        let faults = &self.faults;
        let drawn = faults.draw_all(|fault| symptom(fault).is_some());
        let drawn = drawn.into_iter().next()?;
        faults.fired(&drawn.fault, format!("{what} {}", origin.label()));
        Some((symptom(&drawn.fault)?, drawn))
    }

    fn reply(
        self: Arc<Self>,
        origin: Origin,
        uri: Uri,
        outcome: Option<Outcome>,
        tunnel: &Tunnel,
    ) -> Reply {
        let Some(mut outcome) = outcome else {
            return Reply::Reset;
        };
        if let Some(connection) = tunnel.get().filter(|_| outcome.flow == Flow::Tunnel) {
            // It has no frames, and reaching their end records it as complete.
            let _ = outcome.frames.next().now_or_never();
            return Reply::Tunnel(Arc::clone(connection));
        }
        if let Some(session) = outcome.session {
            let session = (session, Some(outcome.frames));
            let converse = move |incoming| {
                session::converse(&self, origin, Protocol::WebSocket, uri.path(), session, incoming)
            };
            return Reply::WebSocket(outcome.headers, Box::new(converse));
        }
        let mut response = Response::new(outcome.frames);
        *response.status_mut() = outcome.status;
        *response.headers_mut() = outcome.headers;
        Reply::Http(response, outcome.trailers)
    }
}
