//! One `[fake.NAME]` of the running scenario.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use backlot_fakes::{BuildError, Fake, FakeSpec, Kind, Observation, Observer, Protocol, Setup};

use super::Wiring;
use super::recorder::Recorder;
use crate::journal::NetworkEvent;
use crate::scenario::Glob;

pub(super) struct Service {
    pub name: String,
    /// `None` for a TCP forward, which has no requests to read.
    pub fake: Option<Arc<dyn Fake>>,
    /// The port of the real server behind a forward.
    pub port: Option<u16>,
    hosts: Vec<Host>,
    model_calls: AtomicU64,
}

enum Host {
    /// Most are, and comparing them needs no regex to be compiled.
    Exact(String),
    Glob(Glob),
}

impl Service {
    pub fn build(
        wiring: &Wiring,
        recorder: &Arc<Recorder>,
        name: &str,
        spec: &FakeSpec,
    ) -> Result<Self, BuildError> {
        let fake = match (spec.kind_of(name), spec.protocol) {
            (Some(Kind::Forward), Some(Protocol::Tcp)) => None,
            _ => Some((wiring.build)(spec, setup(wiring, recorder, name, spec))?),
        };
        Ok(Self {
            name: name.to_owned(),
            fake,
            port: spec.port,
            hosts: hosts(name, spec),
            model_calls: AtomicU64::new(0),
        })
    }

    /// How closely it answers for `host`, if it does: a name beats a glob, and a longer glob a
    /// shorter one.
    pub fn claim(&self, host: &str) -> Option<usize> {
        let claim = |pattern: &Host| match pattern {
            Host::Exact(name) => (name == host).then_some(usize::MAX),
            Host::Glob(glob) => glob.is_match(host).then(|| glob.as_str().len()),
        };
        self.hosts.iter().filter_map(claim).max()
    }

    pub fn has_host_in(&self, glob: &Glob) -> bool {
        self.hosts.iter().any(|host| match host {
            Host::Exact(name) => glob.is_match(name),
            Host::Glob(own) => own.is_match(glob.as_str()) || glob.is_match(own.as_str()),
        })
    }

    /// Gives the number of model calls so far.
    pub fn count_model_call(&self) -> u64 {
        self.model_calls.fetch_add(1, Ordering::Relaxed) + 1
    }
}

fn hosts(name: &str, spec: &FakeSpec) -> Vec<Host> {
    let host = |text: String| {
        let text = text.to_ascii_lowercase();
        match Glob::escape(&text) == text {
            true => Some(Host::Exact(text)),
            false => Glob::new(&text).ok().map(Host::Glob),
        }
    };
    spec.hosts_of(name).into_iter().filter_map(host).collect()
}

fn setup(wiring: &Wiring, recorder: &Arc<Recorder>, name: &str, spec: &FakeSpec) -> Setup {
    let credential = spec.credential_of(name);
    let (recorder, tracer) = (Arc::clone(recorder), wiring.tracer.clone());
    let processes = wiring.processes.clone();
    let (fake, issuer) = (name.to_owned(), credential.unwrap_or(name).to_owned());
    let observer: Observer = Arc::new(move |observation| {
        if let Observation::TokenIssued { token } = &observation {
            // First, so that the journal masks it.
            tracer.issued(&issuer, token);
        }
        if let Observation::ShellIssued { command, .. } = &observation {
            processes.expect(command);
        }
        let fake = fake.clone();
        recorder.record(NetworkEvent::Observed { fake, observation });
    });
    Setup {
        name: name.to_owned(),
        credential: credential.and_then(|name| wiring.credentials.minted(name).cloned()),
        observer,
    }
}
