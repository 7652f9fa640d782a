//! Finds the fake that answers a scope's peers, and holds what that scope's exchanges share.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use backlot_fakes::Fake;
use backlot_netns::{Connection, Crash, Peer, Transport};
use parking_lot::{Mutex, RwLock};

use super::Wiring;
use super::delivery::OpenRequest;
use super::log::{KeptRequests, Log};
use super::recorder::Recorder;
use super::service::Service;
use crate::credential::{Lineage, Place};
use crate::faults::Faults;
use crate::journal::{Journal, NetworkEvent};
use crate::model::{self, Effect, Fault, NetworkFault, ScopeId};

pub(super) struct Router {
    pub wiring: Arc<Wiring>,
    pub journal: Journal,
    pub faults: Faults,
    pub recorder: Recorder,
    pub log: Log,
    pub last_request: AtomicU64,
    /// The requests whose replies are not over, by id.
    pub in_flight: Mutex<BTreeMap<u64, Weak<OpenRequest>>>,
    /// Shared by all routers.
    pub unpacking: Arc<Mutex<()>>,
    /// Shared by all routers.
    locals: Arc<RwLock<Locals>>,
    outer: Option<Arc<Router>>,
    /// The scope's own, in the order in which they were added.
    services: RwLock<Vec<Arc<Service>>>,
    /// By the name of the fake.
    model_calls: Mutex<HashMap<String, u64>>,
}

#[derive(Default)]
struct Locals {
    by_tag: HashMap<usize, Arc<Local>>,
    last_tag: usize,
}

/// A listener on the guest's loopback.
pub(super) struct Local {
    scope: ScopeId,
    fake_name: String,
    server: Option<Arc<dyn Fake>>,
    pub on_crash: Box<dyn Fn(Crash) + Send + Sync>,
}

/// Where a request came in, and who answers it.
#[derive(Clone)]
pub(super) struct Origin {
    pub service: Option<Arc<Service>>,
    /// The host that it is for. Stdio and the loopback have none.
    pub host: Option<String>,
    pub connection: Option<Arc<Connection>>,
    pub local: Option<Arc<Local>>,
}

impl Router {
    pub fn root(
        wiring: Wiring,
        journal: &Journal,
        faults: &Faults,
        kept: KeptRequests,
    ) -> Arc<Self> {
        Arc::new(Self::new(Arc::new(wiring), journal, faults, kept))
    }

    /// The router of a scope within this one's.
    pub fn inner(self: Arc<Self>, journal: &Journal, faults: &Faults) -> Arc<Self> {
        let own = Self::new(Arc::clone(&self.wiring), journal, faults, self.log.kept().clone());
        let (unpacking, locals) = (Arc::clone(&self.unpacking), Arc::clone(&self.locals));
        Arc::new(Self { unpacking, locals, outer: Some(self), ..own })
    }

    fn new(wiring: Arc<Wiring>, journal: &Journal, faults: &Faults, kept: KeptRequests) -> Self {
        Self {
            wiring,
            journal: journal.clone(),
            faults: faults.clone(),
            recorder: Recorder::new(journal.clone()),
            log: Log::new(kept),
            last_request: AtomicU64::new(0),
            in_flight: Mutex::default(),
            unpacking: Arc::default(),
            locals: Arc::default(),
            outer: None,
            services: RwLock::default(),
            model_calls: Mutex::default(),
        }
    }

    pub fn record(&self, event: NetworkEvent) {
        self.recorder.record(event);
    }

    /// Gives the number of model calls that this scope has made to the fake so far.
    pub fn count_model_call(&self, fake: &str) -> u64 {
        let mut model_calls = self.model_calls.lock();
        let count = model_calls.entry(fake.to_owned()).or_default();
        *count += 1;
        *count
    }

    pub fn add_service(&self, service: Arc<Service>) {
        let mut services = self.services.write();
        match services.iter_mut().find(|own| own.name == service.name) {
            Some(own) => *own = service,
            None => services.push(service),
        }
    }

    pub fn remove_services(&self) -> Vec<Arc<Service>> {
        self.locals.write().by_tag.retain(|_, local| local.scope != self.journal.scope());
        std::mem::take(&mut self.services.write())
    }

    pub fn own_services(&self) -> Vec<Arc<Service>> {
        self.services.read().clone()
    }

    pub fn own_service(&self, name: &str) -> Option<Arc<Service>> {
        self.services.read().iter().find(|service| service.name == name).cloned()
    }

    /// The scope's own, and then those of outer scopes that it has not replaced.
    pub fn services(&self) -> Vec<Arc<Service>> {
        let mut services = self.own_services();
        for outer in self.outer.iter().flat_map(|outer| outer.services()) {
            if services.iter().all(|service| service.name != outer.name) {
                services.push(outer);
            }
        }
        services
    }

    pub fn lies_within(&self, scope: ScopeId) -> bool {
        self.outer.as_ref().is_some_and(|it| it.journal.scope() == scope || it.lies_within(scope))
    }

    /// Whether one of the scope's own fakes answers the peer.
    pub fn answers_by_itself(&self, peer: &Peer) -> bool {
        let service = self.origin_of_peer(peer).service;
        service.is_some_and(|service| self.own_service(&service.name).is_some())
    }

    pub fn named(&self, name: &str) -> Option<Arc<Service>> {
        self.own_service(name).or_else(|| self.outer.as_ref()?.named(name))
    }

    /// Gives the tag by which the listener's peers are known.
    pub fn add_local(
        &self,
        name: &str,
        server: Option<Arc<dyn Fake>>,
        on_crash: Box<dyn Fn(Crash) + Send + Sync>,
    ) -> usize {
        let local = Local { scope: self.journal.scope(), fake_name: name.into(), server, on_crash };
        let Locals { by_tag, last_tag } = &mut *self.locals.write();
        *last_tag += 1;
        by_tag.insert(*last_tag, Arc::new(local));
        *last_tag
    }

    /// The fake of a service, and the servers that its stand-in has started in this scope.
    pub fn fakes_of(&self, service: &Service) -> Vec<Arc<dyn Fake>> {
        let locals = self.locals.read();
        let is_own =
            |it: &&Arc<Local>| it.scope == self.journal.scope() && it.fake_name == service.name;
        let servers = locals.by_tag.values().filter(is_own).filter_map(|it| it.server.clone());
        service.fake.clone().into_iter().chain(servers).collect()
    }

    /// For a look-up, which has no port yet.
    pub fn origin_of_name(&self, host: &str) -> Origin {
        self.origin_of_host(host, None)
    }

    pub fn origin_of_peer(&self, peer: &Peer) -> Origin {
        let local = peer.listener.and_then(|tag| self.locals.read().by_tag.get(&tag).cloned());
        match local {
            Some(local) => Origin {
                service: self.named(&local.fake_name),
                host: None,
                connection: None,
                local: Some(local),
            },
            None => self.origin_of_host(&peer.host, Some(peer.address.port())),
        }
    }

    /// Routes by the name that was dialled, never by a `Host` header: that is where the bytes
    /// would really have gone. For a bare address, the name in the TLS handshake stands in.
    pub fn origin_of(&self, connection: &Connection, tls_host: Option<&str>) -> Origin {
        let peer = &connection.peer;
        let origin = self.origin_of_peer(peer);
        let is_bare = origin.service.is_none() && peer.host == peer.address.ip().to_string();
        match tls_host {
            Some(host) if is_bare => self.origin_of_host(host, Some(peer.address.port())),
            _ => origin,
        }
    }

    fn origin_of_host(&self, host: &str, port: Option<u16>) -> Origin {
        // Reversed, so that the first of equal claims wins.
        let services = self.services();
        let claims = services.iter().rev();
        let claims = claims.filter_map(|service| Some((service.claim(host, port)?, service)));
        let best = claims.max_by_key(|(claim, _)| *claim);
        Origin {
            service: best.map(|(_, service)| Arc::clone(service)),
            host: Some(host.to_owned()),
            connection: None,
            local: None,
        }
    }

    pub fn record_attempt(&self, peer: &Peer, transport: Transport, fake: Option<String>) {
        self.record(NetworkEvent::Attempt {
            host: peer.host.clone(),
            address: peer.address,
            transport: transport.into(),
            fake,
        });
    }

    pub fn open_requests(&self) -> Vec<Arc<OpenRequest>> {
        self.in_flight.lock().values().filter_map(Weak::upgrade).collect()
    }

    pub fn in_flight_on(&self, connection: u64) -> Vec<String> {
        let open_requests = self.open_requests();
        let on_it =
            open_requests.iter().filter(|request| request.connection_id() == Some(connection));
        on_it.map(|request| request.describe()).collect()
    }
}

impl Router {
    /// Who opened the connection, for naming in a credential's table.
    pub fn client_of(&self, origin: &Origin) -> Lineage {
        let Wiring { tracer, causes, processes, .. } = &*self.wiring;
        let connection = origin.connection.as_ref().filter(|_| !tracer.is_idle());
        let pid = connection.and_then(|it| causes.client_at(it.peer.source.port()));
        pid.map(|pid| processes.lineage(pid)).unwrap_or_default()
    }
}

impl Origin {
    pub fn fake(&self) -> Option<Arc<dyn Fake>> {
        let server = self.local.as_ref().and_then(|local| local.server.clone());
        server.or_else(|| self.service.as_ref()?.fake.clone())
    }

    pub fn fake_name(&self) -> Option<String> {
        self.service.as_ref().map(|service| service.name.clone())
    }

    /// The host, or else the fake.
    pub fn label(&self) -> String {
        self.host.clone().or_else(|| self.fake_name()).unwrap_or_default()
    }

    pub fn is_tls(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.tls_host().is_some())
    }

    /// Where a credential that is sent here has gone.
    pub fn place(&self) -> Place {
        self.place_over(self.is_tls())
    }

    pub fn place_over(&self, tls: bool) -> Place {
        match &self.host {
            Some(host) if tls => Place::Host(host.clone()),
            Some(host) => Place::Cleartext(host.clone()),
            None => Place::Fake(self.label()),
        }
    }

    /// The network part of `fault`, if it is aimed here.
    pub fn is_aim_of<'a>(&self, fault: &'a Fault) -> Option<&'a NetworkFault> {
        let Effect::Network(fault) = &fault.effect else {
            return None;
        };
        let is_aim = match &fault.peer {
            model::Peer::Host(glob) => self.host.as_ref().is_some_and(|host| glob.is_match(host)),
            model::Peer::Fake(name) => self.service.as_ref().is_some_and(|it| it.name == *name),
        };
        is_aim.then_some(fault)
    }
}
