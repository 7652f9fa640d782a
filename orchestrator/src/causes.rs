//! Works out which step is behind a packet or a file, while several steps have processes.
//!
//! The trace says who dialled from each port and who opened each file for writing. Where it says
//! nothing and only one step can have done it, that step did. With `trace = false` nothing is
//! known, and an event goes to the step under way in the newest scope.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::journal::{Attribution, Cause};
use crate::model::{ScopeId, StepId};
use crate::sandbox::{PortOwners, Protocol};

/// Beyond this many written paths, further ones have no known writer.
const MOST_PATHS: usize = 200_000;

/// A handle; clones share their knowledge.
#[derive(Clone, Default)]
pub struct Causes(Arc<Shared>);

#[derive(Default)]
struct Shared {
    ports: OnceLock<PortOwners>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The steps whose deeds may still come to light, and whether each one's writes are traced.
    suspects: BTreeMap<StepId, bool>,
    writers: HashMap<PathBuf, BTreeSet<StepId>>,
    has_lost_writers: bool,
    /// The processes that have ever joined a scope, each with the step that it counts to now.
    members: HashMap<i32, StepId>,
    /// Besides the root.
    open_scopes: BTreeSet<ScopeId>,
}

impl Causes {
    /// The table of ports exists only once the sandbox does, and only if it is traced.
    pub fn use_ports(&self, ports: PortOwners) {
        self.0.ports.get_or_init(|| ports);
    }

    /// A fake answers on this port of the sandbox's loopback, so its clients must be known too.
    pub fn serve_on_loopback(&self, port: u16) -> io::Result<()> {
        self.0.ports.get().map_or(Ok(()), |ports| ports.mark_served(port))
    }

    pub fn open_scope(&self, scope: ScopeId) {
        self.0.state.lock().open_scopes.insert(scope);
    }

    pub fn close_scope(&self, scope: ScopeId) {
        self.clear(|step| step.scope == scope);
        self.0.state.lock().open_scopes.remove(&scope);
    }

    pub fn reassign(&self, pid: i32, step: StepId) {
        self.0.state.lock().members.insert(pid, step);
    }

    /// The process has ended, and its id may become another's.
    pub fn forget(&self, pid: i32) {
        self.0.state.lock().members.remove(&pid);
    }

    /// The files that a step has opened for writing since the last call, if all of them are known.
    pub fn take_written(&self, step: StepId) -> Option<Vec<PathBuf>> {
        let mut state = self.0.state.lock();
        let mut written = Vec::new();
        state.writers.retain(|path, steps| {
            written.extend(steps.remove(&step).then(|| path.clone()));
            !steps.is_empty()
        });
        (!state.has_lost_writers).then_some(written)
    }

    /// Whether a step that starts now would run beside another's processes.
    pub fn has_suspects(&self) -> bool {
        !self.0.state.lock().suspects.is_empty()
    }

    /// Call it before the step's process starts.
    pub fn step_begins(&self, step: StepId, are_writes_traced: bool) {
        self.0.state.lock().suspects.insert(step, are_writes_traced);
    }

    /// Call it once all that these steps sent and wrote has been looked at.
    pub fn clear(&self, is_over: impl Fn(StepId) -> bool) {
        let State { suspects, writers, .. } = &mut *self.0.state.lock();
        suspects.retain(|&step, _| !is_over(step));
        writers.retain(|_, steps| {
            steps.retain(|step| suspects.contains_key(step));
            !steps.is_empty()
        });
    }

    pub fn wrote(&self, step: StepId, path: PathBuf) {
        let mut state = self.0.state.lock();
        if state.writers.len() < MOST_PATHS || state.writers.contains_key(&path) {
            state.writers.entry(path).or_default().insert(step);
        } else {
            state.has_lost_writers = true;
        }
    }

    /// For what came from this port of the sandbox. Without a `protocol` it may have been either.
    pub fn of_packet(&self, protocol: Option<Protocol>, port: Option<u16>) -> Attribution {
        let state = self.0.state.lock();
        let owner = || {
            let protocols = protocol.map_or(vec![Protocol::Tcp, Protocol::Udp], |it| vec![it]);
            let senders =
                protocols.into_iter().filter_map(|it| self.0.ports.get()?.sender(it, port?));
            // A connection that is kept alive goes along with its process into the next scope.
            let steps = senders.map(|it| state.members.get(&it.pid).copied().unwrap_or(it.step));
            let steps: BTreeSet<_> = steps.filter(|it| state.suspects.contains_key(it)).collect();
            only(steps.into_iter())
        };
        self.attribute(&state, only(state.suspects.keys().copied()).or_else(owner))
    }

    /// The process that dialled from this TCP port of the sandbox.
    pub fn client_at(&self, port: u16) -> Option<i32> {
        Some(self.0.ports.get()?.sender(Protocol::Tcp, port)?.pid)
    }

    pub fn of_file(&self, path: &Path) -> Attribution {
        let state = self.0.state.lock();
        // Renaming a folder moves the files in it.
        let writers = path.ancestors().find_map(|path| state.writers.get(path));
        let untraced = state.suspects.iter().filter(|(_, is_traced)| !**is_traced);
        let writer = || match writers {
            Some(writers) => only(writers.iter().copied()),
            None if state.has_lost_writers => None,
            None => only(untraced.map(|(&step, _)| step)),
        };
        self.attribute(&state, only(state.suspects.keys().copied()).or_else(writer))
    }

    fn attribute(&self, state: &State, step: Option<StepId>) -> Attribution {
        if self.0.ports.get().is_none() {
            return Attribution::to_scope(state.open_scopes.last().copied().unwrap_or_default());
        }
        if step.is_some() {
            return step.into();
        }
        let scopes: BTreeSet<_> = state.suspects.keys().map(|step| step.scope).collect();
        Attribution { scope: only(scopes.into_iter()).unwrap_or_default(), cause: Cause::Unknown }
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
