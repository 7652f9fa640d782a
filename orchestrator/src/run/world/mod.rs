//! The fake internet of one scenario: builds the fakes, routes to them, and applies faults.
//!
//! An HTTP request, a message on a WebSocket or on stdio, and a forwarded TCP connection all
//! become one [`exchange`], so they are counted, recorded and faulted alike.

mod attribution;
mod check;
mod content;
mod delivery;
mod exchange;
mod handler;
mod log;
mod recorder;
mod refusal;
mod relay;
mod router;
mod service;
mod session;
mod strike;

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use backlot_fakes::{BuildError, Fake, FakeSpec, Session, Setup};
use backlot_netns::trust::Authority;
use backlot_netns::{Crash, Frames, Listening, Messages, Network, Settings};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use tokio::net::TcpStream;

pub use check::Failed;

use crate::causes::Causes;
use crate::credential::{Credentials, Tracer};
use crate::journal::Journal;
use crate::journal::NetworkEvent;
use crate::journal::network::Protocol;
use crate::run::faults::Faults;
use crate::run::process::Processes;
use crate::scenario::{Effect, NetworkAction, Plan, RequestsCheck};
use attribution::Attribution;
use router::{Origin, Router};

/// Set aside for benchmarks by RFC 2544, so no real host has such an address.
const DEFAULT_SUBNET: (Ipv4Addr, u8) = (Ipv4Addr::new(198, 18, 0, 0), 15);
const BACKLOG: i32 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum WorldError {
    #[error(transparent)]
    Fake(#[from] BuildError),
    #[error("cannot serve the sandbox's network: {0}")]
    Network(#[from] io::Error),
}

/// What the world is connected to.
pub struct Wiring {
    /// As it was at boot. Only the fakes' replies change later: see [`World::rebind`].
    pub plan: Arc<Plan>,
    pub journal: Journal,
    pub faults: Arc<Faults>,
    pub credentials: Credentials,
    pub tracer: Tracer,
    pub causes: Causes,
    pub processes: Processes,
    /// Makes each fake that takes requests: [`backlot_fakes::build`], or a relay in its place.
    pub build: Box<Build>,
    /// Connects to a port on the guest's loopback, for a TCP `forward`.
    pub connect: Box<Connect>,
}

pub type Build = dyn Fn(&FakeSpec, Setup) -> Result<Arc<dyn Fake>, BuildError> + Send + Sync;
pub type Connect = dyn Fn(u16) -> BoxFuture<'static, io::Result<TcpStream>> + Send + Sync;

pub struct World {
    router: Arc<Router>,
    network: Network,
    listening: Mutex<Vec<Listening>>,
}

/// The TCP ports on which the world must listen, besides those of DNS, HTTP and HTTPS.
pub fn ports(plan: &Plan) -> Vec<u16> {
    let reached_by_name = plan.fakes.values().filter(|spec| spec.hosts.is_some());
    reached_by_name.filter_map(|spec| spec.port).collect()
}

impl World {
    /// Serves the sockets that init passed out.
    pub fn start(
        wiring: Wiring,
        authority: Authority,
        sockets: Vec<OwnedFd>,
    ) -> Result<Arc<Self>, WorldError> {
        let plan = &wiring.plan;
        let subnet = plan.sandbox.subnet;
        let settings = Settings {
            subnet: subnet.map_or(DEFAULT_SUBNET, |subnet| (subnet.base, subnet.prefix)),
            gated: plan.faults.iter().any(|fault| {
                use NetworkAction::{Blackhole, Offline, Refuse};
                matches!(&fault.effect, Effect::Network(fault)
                    if matches!(fault.action, Refuse | Blackhole | Offline))
            }),
            count_drops: crate::sandbox::count_drops,
        };
        let router = Router::new(wiring)?;
        let handler = Arc::new(Attribution(Arc::clone(&router)));
        let network = Network::start(sockets, authority, &settings, handler)?;
        Ok(Arc::new(Self { router, network, listening: Mutex::default() }))
    }

    /// Gives the fakes their new text, after a variable was captured.
    pub fn rebind(&self, plan: &Plan) {
        for (service, spec) in self.router.services.iter().zip(plan.fakes.values()) {
            if let Some(fake) = &service.fake {
                fake.rebind(spec);
            }
        }
    }

    pub fn fake(&self, name: &str) -> Option<Arc<dyn Fake>> {
        self.router.named(name)?.fake.clone()
    }

    /// Opens the loopback port of each fake that has `listen`. `socket` makes an IPv4 stream
    /// socket in the guest namespace.
    pub async fn listen<F: Future<Output = io::Result<OwnedFd>>>(
        &self,
        socket: impl Fn() -> F,
    ) -> Result<(), WorldError> {
        for (name, spec) in &self.router.wiring.plan.fakes {
            let Some(port) = spec.listen else { continue };
            let socket = socket().await?;
            self.router.wiring.causes.serve_on_loopback(port)?;
            let address = SocketAddrV4::new(Ipv4Addr::LOCALHOST, port);
            rustix::net::bind(&socket, &address).map_err(io::Error::from)?;
            rustix::net::listen(&socket, BACKLOG).map_err(io::Error::from)?;
            let tag = self.router.add_local(name, None, Box::new(drop))?;
            let listening = self.network.listen(socket.into(), tag)?;
            self.listening.lock().push(listening);
        }
        Ok(())
    }

    /// Has `server` answer, as the fake called `name`, the connections that a stand-in accepts.
    pub fn serve_accepted(
        &self,
        connections: BoxStream<'static, std::net::TcpStream>,
        name: &str,
        server: Arc<dyn Fake>,
        on_crash: impl Fn(Crash) + Send + Sync + 'static,
    ) -> io::Result<Listening> {
        let tag = self.router.add_local(name, Some(server), Box::new(on_crash))?;
        Ok(self.network.adopt(connections, tag))
    }

    /// Carries on a stand-in's session. The frames end when `incoming` has and all is answered.
    pub fn converse(&self, name: &str, session: Box<dyn Session>, incoming: Messages) -> Frames {
        let origin = Origin {
            service: self.router.named(name).cloned(),
            host: None,
            connection: None,
            local: None,
        };
        session::converse(&self.router, origin, Protocol::Stdio, session, incoming)
    }

    /// Marks the start of the time that `during` selects.
    pub fn step_started(&self, step: &str) {
        self.router.log.step_started(step);
    }

    /// Waits until all that the step sent has been seen, so that it is put down to that step.
    pub async fn step_ended(&self, step: &str) {
        self.network.settle().await;
        self.router.log.step_ended(step);
    }

    /// Waits until all that ended processes sent has been seen.
    pub async fn settle(&self) {
        self.network.settle().await;
    }

    pub fn check_requests(
        &self,
        check: &RequestsCheck,
        with_requests: bool,
    ) -> Result<Vec<backlot_fakes::RequestView>, Failed> {
        check::requests(&self.router.log, check, with_requests)
    }

    /// One line for each connection that the program holds open, with what it is waiting for.
    pub fn open_connections(&self) -> Vec<String> {
        let connections = self.network.open_connections();
        let describe = |connection: &Arc<backlot_netns::Connection>| {
            let (host, port) = (&connection.peer.host, connection.peer.address.port());
            let waiting = self.router.in_flight_on(connection.id);
            match waiting.is_empty() {
                true => format!("{host}:{port}, idle"),
                false => format!("{host}:{port}, {}", waiting.join("; ")),
            }
        };
        connections.iter().map(describe).collect()
    }

    /// Call it when the sandbox's processes are dead. It completes the journal.
    pub async fn finish(&self) {
        self.network.finish().await;
        for service in &self.router.services {
            for unused in service.fake.iter().flat_map(|fake| fake.unused()) {
                let fake = service.name.clone();
                self.router.record(NetworkEvent::UnusedReply { fake, unused });
            }
        }
        self.router.recorder.finish();
    }
}
