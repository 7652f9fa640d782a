//! Finds out which step is behind each thing on the network, before the router hears of it.

use std::net::SocketAddr;
use std::sync::Arc;

use backlot_netns::trust::Flaw;
use backlot_netns::{
    Connection, Conversation, DialFault, Handler, LookupFault, Observation, Peer, Reply, Request,
    Search, Transport,
};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;

use super::router::Router;
use crate::journal::Cause;
use crate::sandbox::Protocol;

pub(super) struct Attribution(pub Arc<Router>);

impl Attribution {
    fn cause(&self, transport: Option<Transport>, source: Option<SocketAddr>) -> Cause {
        let protocol = transport.map(|transport| match transport {
            Transport::Tcp => Protocol::Tcp,
            Transport::Udp => Protocol::Udp,
        });
        self.0.wiring.causes.of_packet(protocol, source.map(|source| source.port()))
    }

    fn cause_of_connection(&self, peer: &Peer) -> Cause {
        self.cause(Some(Transport::Tcp), Some(peer.source.into()))
    }
}

impl Handler for Attribution {
    fn look_up(&self, server: &Peer, name: &str) -> Option<(LookupFault, CancellationToken)> {
        self.cause(None, Some(server.source.into())).of(|| self.0.look_up(server, name))
    }

    fn dial(&self, peer: &Peer) -> Option<DialFault> {
        self.cause_of_connection(peer).of(|| self.0.dial(peer))
    }

    fn accept(self: Arc<Self>, connection: &Arc<Connection>) -> Option<Conversation> {
        let cause = self.cause_of_connection(&connection.peer);
        let conversation = cause.of(|| Arc::clone(&self.0).accept(connection))?;
        Some(caused_conversation(cause, conversation))
    }

    fn certificate(&self, connection: &Connection, host: &str) -> Option<Flaw> {
        self.cause_of_connection(&connection.peer).of(|| self.0.certificate(connection, host))
    }

    fn request(self: Arc<Self>, request: Request) -> BoxFuture<'static, Reply> {
        let cause = self.cause_of_connection(&request.connection.peer);
        let reply = cause.of_future(cause.of(|| Arc::clone(&self.0).request(request)));
        let reply = reply.map(move |reply| match reply {
            Reply::Http(response) => Reply::Http(response.map(|it| cause.of_stream(it).boxed())),
            Reply::WebSocket(headers, it) => {
                Reply::WebSocket(headers, caused_conversation(cause, it))
            }
            Reply::Reset => Reply::Reset,
        });
        reply.boxed()
    }

    fn search(&self, connection: &Connection, is_decrypted: bool) -> Search {
        self.cause_of_connection(&connection.peer).of(|| self.0.search(connection, is_decrypted))
    }

    fn observe(&self, observation: Observation<'_>) {
        let cause = match &observation {
            Observation::Attempt { peer, transport, .. } => {
                self.cause(Some(*transport), Some(peer.source.into()))
            }
            Observation::HandshakeFailed { connection, .. }
            | Observation::Unparsed { connection, .. } => {
                self.cause_of_connection(&connection.peer)
            }
            Observation::Query { server: peer, .. } | Observation::Limit(_, peer) => {
                self.cause(None, Some(peer.source.into()))
            }
            Observation::Cleartext { source, .. } => self.cause(None, *source),
            Observation::Unexplained(unexplained) => self.cause(None, unexplained.source),
            Observation::PacketsLost => self.cause(None, None),
        };
        cause.of(|| self.0.observe(observation));
    }
}

fn caused_conversation(cause: Cause, conversation: Conversation) -> Conversation {
    Box::new(move |incoming| cause.of_stream(cause.of(|| conversation(incoming))).boxed())
}
