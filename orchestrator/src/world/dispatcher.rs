//! Finds out which step is behind each thing on the network, and hands it to that scope's router.

use std::net::SocketAddr;
use std::sync::Arc;

use backlot_netns::trust::Flaw;
use backlot_netns::{
    Connection, Conversation, DialFault, Handler, LookupFault, Observation, Peer, Reply, Request,
    Role, Search, Transport,
};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;

use super::router::Router;
use crate::journal::Attribution;
use crate::model::{PerScope, ScopeId};
use crate::sandbox::Protocol;

pub(super) struct Dispatcher(pub Arc<PerScope<Arc<Router>>>);

impl Dispatcher {
    fn sender(&self, transport: Option<Transport>, source: Option<SocketAddr>) -> Attribution {
        let protocol = transport.map(|transport| match transport {
            Transport::Tcp => Protocol::Tcp,
            Transport::Udp => Protocol::Udp,
        });
        let causes = &self.0.get(ScopeId::ROOT).wiring.causes;
        causes.of_packet(protocol, source.map(|source| source.port()))
    }

    fn client(&self, peer: &Peer) -> Attribution {
        let sender = self.sender(Some(Transport::Tcp), Some(peer.source.into()));
        self.scope_with_replies(sender.scope, peer)
            .map_or(sender, |scope| Some(scope.joined()).into())
    }

    /// A server that a fixture started calls out on behalf of the test that is under way. So a
    /// scope within the sender's takes the call, if it alone has a fake of its own for the peer.
    fn scope_with_replies(&self, sender: ScopeId, peer: &Peer) -> Option<ScopeId> {
        let mut routers = self.0.all();
        routers.retain(|router| router.lies_within(sender) && router.answers_by_itself(peer));
        let (innermost, others) = routers.split_last()?;
        let is_one_chain = others.iter().all(|other| innermost.lies_within(other.journal.scope()));
        is_one_chain.then(|| innermost.journal.scope())
    }

    fn dispatch<T>(&self, sender: Attribution, work: impl FnOnce(Arc<Router>) -> T) -> T {
        sender.of(|| work(self.0.get(sender.scope)))
    }
}

impl Handler for Dispatcher {
    fn look_up(&self, server: &Peer, name: &str) -> Option<(LookupFault, CancellationToken)> {
        let sender = self.sender(None, Some(server.source.into()));
        self.dispatch(sender, |router| router.look_up(server, name))
    }

    fn dial(&self, peer: &Peer) -> Option<DialFault> {
        self.dispatch(self.client(peer), |router| router.dial(peer))
    }

    fn accept(self: Arc<Self>, connection: &Arc<Connection>) -> Option<Conversation> {
        let client = self.client(&connection.peer);
        let conversation = self.dispatch(client, |router| router.accept(connection))?;
        Some(attributed(client, conversation))
    }

    fn catch_up(&self) -> BoxFuture<'static, ()> {
        self.0.get(ScopeId::ROOT).catch_up()
    }

    fn certificate(&self, connection: &Connection, host: &str) -> Option<Flaw> {
        self.dispatch(self.client(&connection.peer), |router| router.certificate(connection, host))
    }

    fn role(&self, connection: &Connection, tls_host: Option<&str>) -> Role {
        self.dispatch(self.client(&connection.peer), |router| router.role(connection, tls_host))
    }

    fn request(self: Arc<Self>, request: Request) -> BoxFuture<'static, Reply> {
        let client = self.client(&request.connection.peer);
        let reply = client.of_future(self.dispatch(client, |router| router.request(request)));
        let reply = reply.map(move |reply| match reply {
            Reply::Http(response, trailers) => {
                Reply::Http(response.map(|it| client.of_stream(it).boxed()), trailers)
            }
            Reply::WebSocket(headers, it) => Reply::WebSocket(headers, attributed(client, it)),
            Reply::Tunnel(_) | Reply::Reset => reply,
        });
        reply.boxed()
    }

    fn search(&self, connection: &Connection, is_decrypted: bool) -> Search {
        let client = self.client(&connection.peer);
        self.dispatch(client, |router| router.search(connection, is_decrypted))
    }

    fn observe(&self, observation: Observation<'_>) {
        let sender = match &observation {
            Observation::Attempt { peer, transport, .. } => {
                self.sender(Some(*transport), Some(peer.source.into()))
            }
            Observation::HandshakeFailed { connection, .. }
            | Observation::Unparsed { connection, .. } => self.client(&connection.peer),
            Observation::Query { server: peer, .. } | Observation::Limit(_, peer) => {
                self.sender(None, Some(peer.source.into()))
            }
            Observation::Cleartext { source, .. } => self.sender(None, *source),
            Observation::Unexplained(unexplained) => self.sender(None, unexplained.source),
            Observation::PacketsLost => self.sender(None, None),
        };
        self.dispatch(sender, |router| router.observe(observation));
    }
}

fn attributed<T: 'static>(client: Attribution, conversation: Conversation<T>) -> Conversation<T> {
    Box::new(move |incoming| client.of_stream(client.of(|| conversation(incoming))).boxed())
}
