//! One `[fake.NAME]` of an open scope.

use std::sync::{Arc, OnceLock};

use backlot_fakes::{
    Address, BuildError, Fake, FakeSpec, Kind, Observation, Observer, Protocol, Setup,
};
use backlot_netns::Listening;
use parking_lot::Mutex;

use super::forward;
use super::router::Router;
use crate::journal::{Attribution, NetworkEvent};
use crate::model::{Glob, PerScope};

type Routers = Arc<PerScope<Arc<Router>>>;

pub(super) struct Service {
    pub name: String,
    /// `None` for a TCP forward, which has no requests to read.
    pub fake: Option<Arc<dyn Fake>>,
    /// The port of the real server behind a forward.
    pub port: Option<u16>,
    spec: Mutex<Arc<FakeSpec>>,
    /// Each with the only port that it answers on, if it names one.
    hosts: Vec<(Host, Option<u16>)>,
    /// Keeps its port on the guest's loopback open.
    listener: OnceLock<Arc<Listening>>,
}

enum Host {
    /// Most are, and comparing them needs no regex to be compiled.
    Exact(String),
    Glob(Glob),
}

impl Service {
    pub fn build(
        routers: &Routers,
        router: &Router,
        name: &str,
        spec: FakeSpec,
    ) -> Result<Self, BuildError> {
        let fake = match (spec.kind_of(name), spec.protocol) {
            (Some(Kind::Forward), Some(Protocol::Tcp)) => None,
            (Some(Kind::Forward), _) => {
                Some(forward::fake(&router.wiring, &spec, setup(routers, router, name, &spec)))
            }
            _ => Some((router.wiring.build)(&spec, setup(routers, router, name, &spec))?),
        };
        Ok(Self {
            name: name.to_owned(),
            fake,
            port: spec.port,
            hosts: hosts(name, &spec),
            spec: Mutex::new(Arc::new(spec)),
            listener: OnceLock::new(),
        })
    }

    pub fn spec(&self) -> Arc<FakeSpec> {
        Arc::clone(&self.spec.lock())
    }

    pub fn rebind(&self, spec: FakeSpec) {
        self.fake.iter().for_each(|fake| fake.rebind(&spec));
        *self.spec.lock() = Arc::new(spec);
    }

    pub fn keep_listener(&self, listener: Listening) {
        self.listener.get_or_init(|| Arc::new(listener));
    }

    pub fn share_listener_of(&self, other: &Self) {
        if let Some(listener) = other.listener.get() {
            self.listener.get_or_init(|| Arc::clone(listener));
        }
    }

    /// How closely it answers for `host`, if it does: a name beats a glob, and a longer glob a
    /// shorter one. Then a port that it names beats 80 and 443. A look-up has no port.
    pub fn claim(&self, host: &str, port: Option<u16>) -> Option<(usize, bool)> {
        let claim = |(pattern, named): &(Host, Option<u16>)| {
            let is_own_port = port.is_some() && port == named.or(self.port);
            let is_web = named.is_none() && self.fake.is_some() && matches!(port, Some(80 | 443));
            let closeness = match pattern {
                _ if port.is_some() && !is_own_port && !is_web => None,
                Host::Exact(name) => (name == host).then_some(usize::MAX),
                Host::Glob(glob) => glob.is_match(host).then(|| glob.as_str().len()),
            };
            Some((closeness?, is_own_port))
        };
        self.hosts.iter().filter_map(claim).max()
    }

    pub fn has_host_in(&self, glob: &Glob) -> bool {
        self.hosts.iter().any(|(host, _)| match host {
            Host::Exact(name) => glob.is_match(name),
            Host::Glob(own) => own.is_match(glob.as_str()) || glob.is_match(own.as_str()),
        })
    }
}

fn hosts(name: &str, spec: &FakeSpec) -> Vec<(Host, Option<u16>)> {
    let host = |Address { host, port }| {
        let text = host.to_ascii_lowercase();
        match Glob::escape(&text) == text {
            true => Some((Host::Exact(text), port)),
            false => Some((Host::Glob(Glob::new(&text).ok()?), port)),
        }
    };
    spec.addresses_of(name).into_iter().filter_map(host).collect()
}

fn setup(routers: &Routers, router: &Router, name: &str, spec: &FakeSpec) -> Setup {
    let credential = spec.credential_of(name);
    let (routers, own_scope) = (Arc::downgrade(routers), router.journal.scope());
    let (fake, issuer) = (name.to_owned(), credential.unwrap_or(name).to_owned());
    // What a fake notices goes to the scope of the call, which may lie within the fake's own.
    let observer: Observer = Arc::new(move |observation| {
        let scope = Attribution::current().map_or(own_scope, |current| current.scope);
        let Some(router) = routers.upgrade().map(|routers| routers.get(scope)) else {
            return;
        };
        if let Observation::TokenIssued { token } = &observation {
            // First, so that the journal masks it.
            router.wiring.tracer.issued(&issuer, token);
        }
        if let Observation::ShellIssued { command, .. } = &observation {
            router.wiring.processes.expect(scope, command);
        }
        router
            .record(NetworkEvent::Observed { fake: fake.clone(), observation: observation.into() });
    });
    Setup {
        name: name.to_owned(),
        credential: credential.and_then(|name| router.wiring.tracer.minted(name)),
        observer,
        clock: router.wiring.clock.clone(),
    }
}
