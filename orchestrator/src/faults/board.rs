//! The switches of all faults in a sandbox, and each scope's view of them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use backlot_fakes::{Class, RequestView};
use parking_lot::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;

use super::switch::Switch;
use super::{Declared, Drawn, FaultId, selects};
use crate::journal::{FaultEvent, Journal};
use crate::model::{Fault, FileOp, PathGlob, ScopeId, TriggerEvent};

/// A fault on every write of a busy program must not crowd the rest out of the journal.
const JOURNALED_FIRINGS: u64 = 1000;

type Watcher = Box<dyn Fn() + Send + Sync>;

/// A view of a sandbox's faults. A handle; clones share the switches.
#[derive(Clone)]
pub struct Faults {
    board: Arc<Board>,
    /// The scopes whose faults count here. `None` is all of them.
    scopes: Option<Arc<[ScopeId]>>,
}

#[derive(Default)]
struct Board {
    seed: u64,
    next_id: AtomicU64,
    /// In the order in which they were added.
    switches: Mutex<Vec<Switch>>,
    watchers: RwLock<Vec<Watcher>>,
    lineages: Mutex<HashMap<ScopeId, Arc<[ScopeId]>>>,
}

impl Faults {
    /// A view of every scope's faults.
    pub fn new(seed: u64) -> Self {
        Self { board: Arc::new(Board { seed, ..Board::default() }), scopes: None }
    }

    /// `lineage` is the new scope, and then those around it.
    pub fn open_scope(&self, lineage: &[ScopeId]) {
        self.board.lineages.lock().extend(lineage.first().map(|scope| (*scope, lineage.into())));
    }

    pub fn close_scope(&self, scope: ScopeId) {
        self.remove(scope);
        self.board.lineages.lock().remove(&scope);
    }

    /// The view of a scope: its own faults, and those of the scopes around it.
    pub fn of_scope(&self, scope: ScopeId) -> Self {
        let lineage = self.board.lineages.lock().get(&scope).cloned();
        let scopes = Some(lineage.unwrap_or_else(|| [ScopeId::ROOT].into()));
        Self { board: Arc::clone(&self.board), scopes }
    }

    /// Adds a fault to the scope of `journal`. One that is armed from the start calls no watcher.
    pub fn add(&self, fault: Arc<Fault>, journal: &Journal) {
        let id = self.board.next_id.fetch_add(1, Ordering::Relaxed);
        let declared = Declared { id, fault, journal: journal.clone() };
        self.board.switches.lock().push(Switch::new(declared, self.board.seed));
    }

    /// Heals a scope's faults, and forgets them.
    pub fn remove(&self, scope: ScopeId) {
        let mut switches = self.board.switches.lock();
        let removed = switches.extract_if(.., |switch| switch.fault.scope() == scope);
        let count = removed.map(|mut switch| switch.heal()).count();
        drop(switches);
        if count > 0 {
            self.notify();
        }
    }

    /// Calls `watcher` after each arming and healing, before the call that caused it returns.
    /// It may use the faults.
    pub fn on_change(&self, watcher: Watcher) {
        self.board.watchers.write().push(watcher);
    }

    /// Drops the watchers, and with them whatever they keep alive.
    pub fn finish(&self) {
        let watchers = std::mem::take(&mut *self.board.watchers.write());
        drop(watchers);
    }

    pub fn is_empty(&self) -> bool {
        !self.board.switches.lock().iter().any(|switch| self.sees(switch))
    }

    /// In the order in which they were added.
    pub fn all(&self) -> Vec<Arc<Declared>> {
        let switches = self.board.switches.lock();
        switches.iter().filter(|it| self.sees(it)).map(|it| Arc::clone(&it.fault)).collect()
    }

    /// The newest fault of this name.
    pub fn named(&self, name: &str) -> Option<Arc<Declared>> {
        self.all().into_iter().rfind(|fault| fault.name == name)
    }

    pub fn inject(&self, fault: &Declared) {
        self.with(fault, Switch::arm);
        record_arming(fault, "inject");
        self.notify();
    }

    pub fn heal(&self, fault: &Declared) {
        // Recorded first, because what the fault held up goes on at once.
        fault.journal.record(FaultEvent::FaultHealed { fault: fault.name.clone() });
        self.with(fault, Switch::heal);
        self.notify();
    }

    pub fn is_armed(&self, fault: &Declared) -> bool {
        self.with(fault, |switch| switch.is_armed()) == Some(true)
    }

    /// The faults that are armed, each with the token that its healing cancels.
    pub fn armed_now(&self) -> HashMap<FaultId, CancellationToken> {
        let armed = |switch: &Switch| Some((switch.fault.id, switch.healed.clone()?));
        self.board.switches.lock().iter().filter(|it| self.sees(it)).filter_map(armed).collect()
    }

    /// Counts one match of a fault, and gives it if it is to fire.
    pub fn draw(&self, fault: &Declared) -> Option<Drawn> {
        self.with(fault, Switch::draw).flatten()
    }

    /// Counts one match of each armed fault that `matches`, and gives those that are to fire.
    pub fn draw_all(&self, matches: impl Fn(&Declared) -> bool) -> Vec<Drawn> {
        self.select(matches, Switch::draw)
    }

    /// As [`Self::draw_all`], for actions that happen once and do not last. Without `nth` or
    /// `probability`, each fires once for each time that it is armed.
    pub fn draw_once(&self, matches: impl Fn(&Declared) -> bool) -> Vec<Drawn> {
        self.select(matches, Switch::draw_once)
    }

    /// Records that a fault struck `hit`.
    pub fn fired(&self, fault: &Declared, hit: String) {
        self.fired_on(fault, hit, None);
    }

    /// As [`Self::fired`], for a request of this view's own scope.
    pub fn fired_on(&self, fault: &Declared, hit: String, request: Option<u64>) {
        if let Some(..=JOURNALED_FIRINGS) = self.with(fault, Switch::count_firing) {
            // Each scope numbers its own requests.
            let own_scope = self.scopes.as_ref().and_then(|scopes| scopes.first().copied());
            fault.journal.record(FaultEvent::FaultFired {
                fault: fault.name.clone(),
                action: fault.action_name.into(),
                hit,
                request: request.filter(|_| own_scope == Some(fault.scope())),
            });
        }
    }

    /// A file operation has succeeded. `matches` says whether it is one that a trigger names.
    pub fn file_event(&self, matches: impl Fn(&PathGlob, &[FileOp]) -> bool) {
        self.trigger(
            |event| matches!(event, TriggerEvent::File { path, ops } if matches(path, ops)),
        );
    }

    pub fn exec_event(&self, command_line: &str) {
        self.trigger(
            |event| matches!(event, TriggerEvent::Exec(glob) if glob.is_match(command_line)),
        );
    }

    /// A request has taken effect, and its reply is about to be sent.
    pub fn request_event(&self, to: &str, class: Class, view: &RequestView) {
        self.trigger(|event| {
            matches!(event, TriggerEvent::Request { fake, when }
                if fake == to && selects(when.as_ref(), class, view))
        });
    }

    fn trigger(&self, matches: impl Fn(&TriggerEvent) -> bool) {
        let mut switches = self.board.switches.lock();
        let seen = switches.iter_mut().filter(|switch| self.sees(switch));
        let armed: Vec<_> =
            seen.filter_map(|it| it.trigger(&matches).then(|| Arc::clone(&it.fault))).collect();
        drop(switches);
        if !armed.is_empty() {
            armed.iter().for_each(|fault| record_arming(fault, "after"));
            self.notify();
        }
    }

    /// Calls the watchers.
    pub fn notify(&self) {
        for watcher in self.board.watchers.read_recursive().iter() {
            watcher();
        }
    }

    fn sees(&self, switch: &Switch) -> bool {
        self.scopes.as_ref().is_none_or(|scopes| scopes.contains(&switch.fault.scope()))
    }

    fn select(
        &self,
        matches: impl Fn(&Declared) -> bool,
        draw: fn(&mut Switch) -> Option<Drawn>,
    ) -> Vec<Drawn> {
        let mut switches = self.board.switches.lock();
        let armed = switches.iter_mut().filter(|switch| switch.is_armed() && self.sees(switch));
        armed.filter(|switch| matches(&switch.fault)).filter_map(draw).collect()
    }

    fn with<T>(&self, fault: &Declared, act: impl FnOnce(&mut Switch) -> T) -> Option<T> {
        let mut switches = self.board.switches.lock();
        switches.iter_mut().find(|switch| switch.fault.id == fault.id).map(act)
    }
}

fn record_arming(fault: &Declared, by: &str) {
    fault.journal.record(FaultEvent::FaultArmed { fault: fault.name.clone(), by: by.into() });
}
