//! The fake internet of one sandbox: builds the fakes, routes to them, and applies faults.
//!
//! An HTTP request, a message on a WebSocket or on stdio, and a forwarded TCP connection all
//! become one [`exchange`], so they are counted, recorded and faulted alike.

mod check;
mod content;
mod delivery;
mod dispatcher;
mod exchange;
pub mod forward;
mod frame;
mod handler;
mod log;
mod proxy;
mod recorder;
mod refusal;
mod relay;
mod reply_fault;
mod router;
mod service;
mod session;

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::OwnedFd;
use std::sync::Arc;

use backlot_clock::Clock;
use backlot_fakes::{BuildError, Class, Fake, FakeSpec, Reply, RequestView, Session, Setup};
use backlot_netns::trust::Authority;
use backlot_netns::{Crash, Frame, Frames, Listening, Messages, Network, Settings};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use rustix::net::{AddressFamily, SocketType};

pub use log::KeptRequests;

use crate::causes::Causes;
use crate::credential::CredentialTracer;
use crate::faults::Faults;
use crate::journal::network::Protocol;
use crate::journal::{Attribution, Journal, NetworkEvent};
use crate::model::{PerScope, RequestsCheck, ScopeId, Subnet, Unmet};
use crate::process::Processes;
use crate::sandbox::Sandbox;
use dispatcher::Dispatcher;
use router::{Origin, Router};
use service::Service;

/// Set aside for benchmarks by RFC 2544, so no real host has such an address.
const DEFAULT_SUBNET: (Ipv4Addr, u8) = (Ipv4Addr::new(198, 18, 0, 0), 15);
const BACKLOG: i32 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum WorldError {
    #[error(transparent)]
    Fake(#[from] BuildError),
    #[error("there is no fake `{0}`")]
    NoSuchFake(String),
    #[error("cannot serve the sandbox's network: {0}")]
    Network(#[from] io::Error),
}

/// What must be known about the network at boot.
#[derive(Clone, Debug, Default)]
pub struct NetworkSettings {
    pub subnet: Option<Subnet>,
    /// The TCP ports on which fakes will answer, besides those of DNS, HTTP and HTTPS.
    pub ports: Vec<u16>,
    /// Whether faults may refuse or drop connections, which costs each one a round trip.
    pub can_stop_connections: bool,
    pub kept_requests: KeptRequests,
}

/// What the world is connected to.
pub struct Wiring {
    pub sandbox: Arc<Sandbox>,
    pub tracer: CredentialTracer,
    pub causes: Causes,
    pub processes: Processes,
    pub clock: Clock,
    /// Makes each fake that takes requests: [`backlot_fakes::build`], or a relay in its place.
    pub build: Arc<Build>,
}

pub type Build = dyn Fn(&FakeSpec, Setup) -> Result<Arc<dyn Fake>, BuildError> + Send + Sync;

/// Each scope has a router of its own, which also answers with the fakes of the scopes around it.
pub struct World {
    routers: Arc<PerScope<Arc<Router>>>,
    network: Network,
}

impl World {
    /// Serves the sockets that init passed out. `journal` and `faults` are the root scope's.
    pub fn start(
        wiring: Wiring,
        (journal, faults): (&Journal, &Faults),
        settings: &NetworkSettings,
        authority: Authority,
        sockets: Vec<OwnedFd>,
    ) -> Result<Self, WorldError> {
        let clock = wiring.clock.clone();
        let root = Router::root(wiring, journal, faults, settings.kept_requests.clone());
        let routers = Arc::new(PerScope::new(root));
        let watcher = Arc::downgrade(&routers);
        faults.on_change(Box::new(move || {
            let routers = watcher.upgrade().into_iter().flat_map(|routers| routers.all());
            routers.for_each(|router| router.make_fakes_forget());
        }));
        let settings = Settings {
            subnet: settings.subnet.map_or(DEFAULT_SUBNET, |subnet| (subnet.base, subnet.prefix)),
            gated: settings.can_stop_connections,
            count_drops: crate::sandbox::count_drops,
            clock,
        };
        let handler = Arc::new(Dispatcher(Arc::clone(&routers)));
        Ok(Self { network: Network::start(sockets, authority, &settings, handler)?, routers })
    }

    pub fn open_scope(&self, outer: ScopeId, journal: &Journal, faults: &Faults) {
        self.routers.open(journal.scope(), self.routers.get(outer).inner(journal, faults));
    }

    /// Call it when the scope's processes are dead. It completes the scope's journal.
    pub async fn close_scope(&self, scope: ScopeId) {
        match scope {
            ScopeId::ROOT => self.network.finish().await,
            _ => self.network.settle().await,
        }
        let router = self.routers.get(scope);
        for service in router.remove_services() {
            for unused in service.fake.iter().flat_map(|fake| fake.unused()) {
                router.record(NetworkEvent::UnusedReply {
                    fake: service.name.clone(),
                    unused: unused.into(),
                });
            }
        }
        router.recorder.finish();
        self.routers.close(scope);
    }

    /// It takes the place of any fake of that name that the scope had or saw.
    pub async fn add_fake(
        &self,
        scope: ScopeId,
        name: &str,
        spec: FakeSpec,
    ) -> Result<(), WorldError> {
        let router = self.routers.get(scope);
        let port = spec.listen;
        let service = Arc::new(Service::build(&self.routers, &router, name, spec)?);
        // Whoever listened for this name goes on doing so, and now leads here.
        let previous = router.named(name).filter(|previous| previous.spec().listen == port);
        match (previous, port) {
            (Some(previous), _) => service.share_listener_of(&previous),
            (None, Some(port)) => service.keep_listener(self.listen(&router, name, port).await?),
            (None, None) => {}
        }
        router.add_service(service);
        Ok(())
    }

    /// Gives a fake of the scope's own new text or further replies. Its counters stay.
    pub fn update_fake(
        &self,
        scope: ScopeId,
        name: &str,
        spec: FakeSpec,
    ) -> Result<(), WorldError> {
        let service = self.routers.get(scope).own_service(name);
        service.ok_or_else(|| WorldError::NoSuchFake(name.into()))?.rebind(spec);
        Ok(())
    }

    /// For a fake of an outer scope, this one gets a copy that has only these replies.
    pub async fn add_replies(
        &self,
        scope: ScopeId,
        name: &str,
        replies: Vec<Reply>,
    ) -> Result<(), WorldError> {
        let router = self.routers.get(scope);
        let service = router.named(name).ok_or_else(|| WorldError::NoSuchFake(name.into()))?;
        let mut spec = FakeSpec::clone(&service.spec());
        if router.own_service(name).is_some() {
            spec.replies.extend(replies);
            return self.update_fake(scope, name, spec);
        }
        spec.replies = replies;
        self.add_fake(scope, name, spec).await
    }

    /// Starts each of the scope's own fakes afresh, with no replies.
    pub async fn remove_replies(&self, scope: ScopeId) -> Result<(), WorldError> {
        for service in self.routers.get(scope).own_services() {
            let mut spec = FakeSpec::clone(&service.spec());
            spec.replies.clear();
            self.add_fake(scope, &service.name, spec).await?;
        }
        Ok(())
    }

    /// Puts a fresh copy in the place of a fake.
    pub async fn rewind(&self, scope: ScopeId, name: &str) -> Result<(), WorldError> {
        let spec = self.spec(scope, name).ok_or_else(|| WorldError::NoSuchFake(name.into()))?;
        self.add_fake(scope, name, FakeSpec::clone(&spec)).await
    }

    pub fn remove_fakes(&self, scope: ScopeId) {
        self.routers.get(scope).remove_services();
    }

    /// The table of the fake that answers to this name in a scope.
    pub fn spec(&self, scope: ScopeId, name: &str) -> Option<Arc<FakeSpec>> {
        Some(self.routers.get(scope).named(name)?.spec())
    }

    pub fn fake(&self, scope: ScopeId, name: &str) -> Option<Arc<dyn Fake>> {
        self.routers.get(scope).named(name)?.fake.clone()
    }

    /// Opens a port on the guest's loopback for a fake that has `listen`.
    async fn listen(&self, router: &Router, name: &str, port: u16) -> io::Result<Listening> {
        let socket = router.wiring.sandbox.socket(AddressFamily::INET, SocketType::STREAM).await;
        let socket = socket.map_err(io::Error::other)?;
        router.wiring.causes.serve_on_loopback(port)?;
        // An earlier scope may have left connections to this port in TIME_WAIT.
        if router.journal.scope() != ScopeId::ROOT {
            rustix::net::sockopt::set_socket_reuseaddr(&socket, true)?;
        }
        rustix::net::bind(&socket, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))?;
        rustix::net::listen(&socket, BACKLOG)?;
        self.network.listen(socket.into(), router.add_local(name, None, Box::new(drop)))
    }

    /// Has `server` answer, as the fake called `name`, the connections that a stand-in accepts.
    pub fn serve_accepted(
        &self,
        connections: BoxStream<'static, std::net::TcpStream>,
        name: &str,
        server: Arc<dyn Fake>,
        on_crash: impl Fn(Crash) + Send + Sync + 'static,
    ) -> Listening {
        let tag = self.current_router().add_local(name, Some(server), Box::new(on_crash));
        self.network.adopt(connections, tag)
    }

    /// Carries on a stand-in's session. The frames end when `incoming` has and all is answered.
    pub fn converse(&self, name: &str, session: Box<dyn Session>, incoming: Messages) -> Frames {
        let router = self.current_router();
        let origin =
            Origin { service: router.named(name), host: None, connection: None, local: None };
        let incoming = incoming.map(|line| Frame::new(line, false)).boxed();
        session::converse(&router, origin, Protocol::Stdio, "", (session, None), incoming)
    }

    /// The journal of the scope that the running code works for.
    pub fn current_journal(&self) -> Journal {
        self.current_router().journal.clone()
    }

    pub fn clock(&self) -> Clock {
        self.current_router().wiring.clock.clone()
    }

    fn current_router(&self) -> Arc<Router> {
        self.routers.get(Attribution::current().unwrap_or_default().scope)
    }

    /// Marks the start of the time that `during` selects.
    pub fn step_started(&self, scope: ScopeId, step: &str) {
        self.routers.get(scope).log.step_started(step);
    }

    /// Waits until all that the step sent has been seen, so that it is put down to that step.
    pub async fn step_ended(&self, scope: ScopeId, step: &str) {
        self.network.settle().await;
        self.routers.get(scope).log.step_ended(step);
    }

    /// Waits until all that ended processes sent has been seen.
    pub async fn settle(&self) {
        self.network.settle().await;
    }

    pub fn check_requests(
        &self,
        scope: ScopeId,
        check: &RequestsCheck,
        with_requests: bool,
    ) -> Result<Vec<RequestView>, Unmet> {
        check::requests(&self.routers.get(scope).log, check, with_requests)
    }

    /// The model calls to a fake, or all requests, with their statuses. `None` if some are gone.
    pub fn requests(
        &self,
        scope: ScopeId,
        fake: &str,
        all: bool,
    ) -> Option<Vec<(RequestView, Option<u16>)>> {
        let entries = self.routers.get(scope).log.requests(fake, None)?;
        let wanted = entries.iter().filter(|entry| all || entry.class == Class::Model);
        wanted.map(|entry| Some((entry.whole()?, entry.status))).collect()
    }

    /// One line for each connection that the program holds open, with what it is waiting for.
    pub fn open_connections(&self) -> Vec<String> {
        let connections = self.network.open_connections();
        let describe = |connection: &Arc<backlot_netns::Connection>| {
            let (host, port) = (&connection.peer.host, connection.peer.address.port());
            let routers = self.routers.all();
            let waiting: Vec<_> =
                routers.iter().flat_map(|it| it.in_flight_on(connection.id)).collect();
            match waiting.is_empty() {
                true => format!("{host}:{port}, idle"),
                false => format!("{host}:{port}, {}", waiting.join("; ")),
            }
        };
        connections.iter().map(describe).collect()
    }
}
