//! Finds the fake that answers for a peer, and holds what all exchanges share.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Weak};

use backlot_fakes::{BuildError, Fake};
use backlot_netns::{Connection, Crash, Peer, Transport};
use parking_lot::{Mutex, RwLock};

use super::Wiring;
use super::delivery::Ticket;
use super::log::Log;
use super::recorder::Recorder;
use super::service::Service;
use crate::credential::Place;
use crate::journal::NetworkEvent;
use crate::scenario::{self, Effect, Fault, NetworkFault};

pub(super) struct Router {
    pub wiring: Wiring,
    pub recorder: Arc<Recorder>,
    /// In the order of the plan.
    pub services: Vec<Arc<Service>>,
    pub log: Log,
    pub last_request: AtomicU64,
    /// The requests whose replies are not over, by id.
    pub in_flight: Mutex<BTreeMap<u64, Weak<Ticket>>>,
    pub unpacking: Mutex<()>,
    locals: RwLock<Vec<Arc<Local>>>,
}

/// A listener on the guest's loopback.
pub(super) struct Local {
    service: Arc<Service>,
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
    pub fn new(wiring: Wiring) -> Result<Arc<Self>, BuildError> {
        let plan = &wiring.plan;
        let recorder = Arc::new(Recorder::new(wiring.journal.clone()));
        let build = |(name, spec): (&String, _)| {
            Service::build(&wiring, &recorder, name, spec).map(Arc::new)
        };
        let router = Arc::new(Self {
            services: plan.fakes.iter().map(build).collect::<Result<_, _>>()?,
            log: Log::new(plan),
            last_request: AtomicU64::new(0),
            in_flight: Mutex::default(),
            recorder,
            wiring,
            unpacking: Mutex::default(),
            locals: RwLock::default(),
        });
        let watcher = Arc::downgrade(&router);
        router.wiring.faults.on_change(Box::new(move || {
            if let Some(router) = watcher.upgrade() {
                router.make_fakes_forget();
            }
        }));
        Ok(router)
    }

    pub fn record(&self, event: NetworkEvent) {
        self.recorder.record(event);
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Service>> {
        self.services.iter().find(|service| service.name == name)
    }

    pub fn add_local(
        &self,
        name: &str,
        server: Option<Arc<dyn Fake>>,
        on_crash: Box<dyn Fn(Crash) + Send + Sync>,
    ) -> io::Result<usize> {
        let unknown = || io::Error::other(format!("there is no fake `{name}`"));
        let service = Arc::clone(self.named(name).ok_or_else(unknown)?);
        let mut locals = self.locals.write();
        locals.push(Arc::new(Local { service, server, on_crash }));
        Ok(locals.len() - 1)
    }

    /// The fake of a service, and the servers that its stand-in has started.
    pub fn fakes_of(&self, service: &Arc<Service>) -> Vec<Arc<dyn Fake>> {
        let locals = self.locals.read();
        let own = locals.iter().filter(|local| Arc::ptr_eq(&local.service, service));
        let servers = own.filter_map(|local| local.server.clone());
        service.fake.clone().into_iter().chain(servers).collect()
    }

    /// For a look-up, which has no port yet.
    pub fn origin_of_name(&self, host: &str) -> Origin {
        self.origin_of_host(host, None)
    }

    pub fn origin_of_peer(&self, peer: &Peer) -> Origin {
        let local = peer.listener.and_then(|tag| self.locals.read().get(tag).cloned());
        match local {
            Some(local) => Origin {
                service: Some(Arc::clone(&local.service)),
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
        let claim = |service: &Arc<Service>| {
            let is_own_port = port.is_some() && port == service.port;
            let is_web = service.fake.is_some() && matches!(port, Some(80 | 443));
            let listens = port.is_none() || is_own_port || is_web;
            Some((service.claim(host).filter(|_| listens)?, is_own_port))
        };
        // Reversed, so that the first of equal claims wins.
        let claims = self.services.iter().rev();
        let claims = claims.filter_map(|service| Some((claim(service)?, service)));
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
            transport,
            fake,
        });
    }

    pub fn tickets(&self) -> Vec<Arc<Ticket>> {
        self.in_flight.lock().values().filter_map(Weak::upgrade).collect()
    }

    pub fn in_flight_on(&self, connection: u64) -> Vec<String> {
        let tickets = self.tickets();
        let on_it = tickets.iter().filter(|ticket| ticket.connection_id() == Some(connection));
        on_it.map(|ticket| ticket.describe()).collect()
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
            scenario::Peer::Host(glob) => {
                self.host.as_ref().is_some_and(|host| glob.is_match(host))
            }
            scenario::Peer::Fake(name) => self.service.as_ref().is_some_and(|it| it.name == *name),
        };
        is_aim.then_some(fault)
    }
}
