//! The outside half: serves the sockets that init passed out.

mod budget;
mod connection;
mod dns;
mod framing;
mod gate;
mod http;
mod leftover;
mod link;
mod listener;
mod lookups;
mod names;
mod packet;
mod query;
mod source;
mod tap;
mod tcp;
mod tls;
mod udp;
mod websocket;
mod wire;

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use backlot_clock::Clock;
use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use socket2::Socket;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

pub use budget::Reservation;
pub use connection::Connection;
pub use http::upload::is_grpc;

use crate::trust::Authority;
use crate::{Handler, Observation, Peer};
use gate::Gate;
use listener::Listener;
use source::Sources;

/// Settling waits on events. This only ends the wait if a client has wedged its connection.
const SETTLE_DEADLINE: Duration = Duration::from_secs(5);

pub struct Settings {
    /// Names get their addresses from this network and prefix length.
    pub subnet: (Ipv4Addr, u8),
    /// Whether each SYN waits for [`Handler::dial`]. That costs every connection a round trip.
    pub gated: bool,
    /// Asks the kernel how many packets a socket has had no room for.
    pub count_drops: fn(BorrowedFd<'_>) -> io::Result<u32>,
    pub clock: Clock,
}

/// The running network. Dropping it closes every socket.
pub struct Network {
    shared: Arc<Shared>,
    /// Guards the listeners on the guest's loopback.
    loopback: Option<Arc<Gate>>,
    _stop: DropGuard,
}

/// Dropping this closes a listener and its connections.
#[must_use]
pub struct Listening {
    _stop: DropGuard,
}

/// What all tasks of one network share.
struct Shared {
    handler: Arc<dyn Handler>,
    names: Mutex<names::Names>,
    lookups: Mutex<lookups::Lookups>,
    certificates: tls::Certificates,
    connections: connection::Registry,
    budget: budget::Budget,
    sources: Sources,
    count_drops: fn(BorrowedFd<'_>) -> io::Result<u32>,
    clock: Clock,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Network {
    /// Serves what [`Linked::finish`](crate::init::Linked::finish) gave. Needs a tokio runtime.
    pub fn start(
        sockets: Vec<OwnedFd>,
        authority: Authority,
        settings: &Settings,
        handler: Arc<dyn Handler>,
    ) -> io::Result<Self> {
        let mut sockets = sockets.into_iter().map(Socket::from);
        let mut next = || {
            let missing = || io::Error::other("init passed out too few sockets");
            sockets.next().ok_or_else(missing)
        };
        let (loopback, tcp, udp, dns_port, link) = (next()?, next()?, next()?, next()?, next()?);

        let shared = Arc::new(Shared {
            handler,
            names: Mutex::new(names::Names::new(settings.subnet)),
            lookups: Mutex::default(),
            certificates: tls::Certificates::new(authority),
            connections: connection::Registry::new(settings.clock.clone()),
            budget: budget::Budget::new(),
            sources: Sources::default(),
            count_drops: settings.count_drops,
            clock: settings.clock.clone(),
            tasks: TaskTracker::new(),
            stop: CancellationToken::new(),
        });
        let stop = shared.stop.clone().drop_guard();

        udp::start(&shared, udp, dns_port)?;
        link::start(&shared, link)?;
        let gate = Gate::start(&shared, tcp, gate::Side::World, settings.gated)?;
        for socket in sockets {
            Listener::start(&shared, socket, None, Some(&gate), &shared.stop)?;
        }
        let loopback = settings
            .gated
            .then(|| Gate::start(&shared, loopback, gate::Side::Guest, true))
            .transpose()?;
        Ok(Self { shared, loopback, _stop: stop })
    }

    /// Also serves a listener of the guest namespace. Its peers carry `tag`.
    pub fn listen(&self, listener: std::net::TcpListener, tag: usize) -> io::Result<Listening> {
        listener.set_nonblocking(true)?;
        let stop = self.shared.stop.child_token();
        let gate = self.loopback.as_ref();
        Listener::start(&self.shared, listener.into(), Some(tag), gate, &stop)?;
        Ok(Listening { _stop: stop.drop_guard() })
    }

    /// As [`Self::listen`], for connections that a process in the sandbox accepts and passes out.
    pub fn adopt(&self, clients: BoxStream<'static, std::net::TcpStream>, tag: usize) -> Listening {
        let stop = self.shared.stop.child_token();
        Listener::adopt(&self.shared, clients, tag, &stop);
        Listening { _stop: stop.drop_guard() }
    }

    /// The connections that the program still holds open, oldest first.
    pub fn open_connections(&self) -> Vec<Arc<Connection>> {
        let mut connections = self.shared.connections.all();
        connections.retain(|connection| !connection.has_hung_up());
        connections
    }

    /// Returns once the handler has heard of everything that a finished process sent.
    pub async fn settle(&self) {
        self.shared.sources.drain();
        if self.shared.sources.have_lost_more(self.shared.count_drops) {
            self.shared.handler.observe(Observation::PacketsLost);
        }
        let mut closed = self.shared.connections.all();
        closed.retain(|connection| connection.has_hung_up());
        let waits: Vec<_> = closed.into_iter().map(|c| c.read_out()).collect();
        let all = futures_util::future::join_all(waits);
        let _ = tokio::time::timeout(SETTLE_DEADLINE, all).await;
    }

    /// Settles and stops. Afterwards the handler is never called again.
    pub async fn finish(&self) {
        self.settle().await;
        self.shared.stop.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
    }
}

impl Shared {
    /// Runs `task` until it ends or `stop` is cancelled.
    fn spawn(&self, stop: &CancellationToken, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(stop.clone().run_until_cancelled_owned(task));
    }

    fn peer(&self, source: SocketAddrV4, address: SocketAddrV4, listener: Option<usize>) -> Peer {
        Peer { host: self.host(*address.ip()), address, source, listener }
    }

    /// The name that resolved to the address, or else the address as text.
    fn host(&self, address: Ipv4Addr) -> String {
        self.names.lock().name_of(address).map_or_else(|| address.to_string(), str::to_owned)
    }
}
