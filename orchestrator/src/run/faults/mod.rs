//! The switchboard of all faults: which are armed, and on which match each one fires.
//!
//! The network, the storage layer and the steps carry the faults out. Everything here is
//! synchronous, so that what an event arms is in place before that event goes on.

mod switch;

use std::collections::HashMap;
use std::sync::Arc;

use backlot_fakes::{Class, RequestView};
use parking_lot::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;

use crate::journal::{FaultEvent, Journal};
use crate::scenario::{Effect, Fault, FileOp, PathGlob, Plan, SignalFault, TriggerEvent};
use switch::Switch;

/// A fault on every write of a busy program must not crowd the rest out of the journal.
const JOURNALED_FIRINGS: u64 = 1000;

type Watcher = Box<dyn Fn() + Send + Sync>;

pub struct Faults {
    switches: Mutex<Vec<Switch>>,
    watchers: RwLock<Vec<Watcher>>,
    journal: Journal,
}

/// A fault that is to fire now. It counts as fired only once it has struck something.
#[derive(Clone)]
pub struct Drawn {
    pub fault: Arc<Fault>,
    pub healed: CancellationToken,
}

impl Faults {
    pub fn new(plan: &Plan, seed: u64, journal: Journal) -> Self {
        let switches = plan.faults.iter().map(|fault| Switch::new(fault, seed));
        Self { switches: Mutex::new(switches.collect()), watchers: RwLock::default(), journal }
    }

    /// Calls `watcher` after each arming and healing, before the call that caused it returns.
    /// It may use this switchboard. Faults that are armed from the start cause no call.
    pub fn on_change(&self, watcher: Watcher) {
        self.watchers.write().push(watcher);
    }

    /// Drops the watchers, and with them whatever they keep alive.
    pub fn finish(&self) {
        let watchers = std::mem::take(&mut *self.watchers.write());
        drop(watchers);
    }

    pub fn inject(&self, name: &str) {
        self.with(name, Switch::arm);
        self.announce([armed(name, "inject")]);
    }

    pub fn heal(&self, name: &str) {
        // Recorded first, because what the fault held up goes on at once.
        self.journal.record(FaultEvent::FaultHealed { fault: name.into() });
        self.with(name, Switch::heal);
        self.notify();
    }

    pub fn is_armed(&self, name: &str) -> bool {
        self.with(name, |switch| switch.is_armed()) == Some(true)
    }

    /// The faults that are armed, each with the token that its healing cancels.
    pub fn armed_now(&self) -> HashMap<String, CancellationToken> {
        let armed = |switch: &Switch| Some((switch.fault.name.clone(), switch.healed.clone()?));
        self.switches.lock().iter().filter_map(armed).collect()
    }

    /// Counts one match of a fault, and says whether it is to fire.
    pub fn draw(&self, name: &str) -> bool {
        self.with(name, Switch::draw).flatten().is_some()
    }

    /// Counts one match of each armed fault that `matches`, and gives those that are to fire.
    pub fn draw_all(&self, matches: impl Fn(&Fault) -> bool) -> Vec<Drawn> {
        self.select(matches, Switch::draw)
    }

    /// As [`Self::draw_all`], for actions that happen once and do not last. Without `nth` or
    /// `probability`, each fires once for each time that it is armed.
    pub fn draw_once(&self, matches: impl Fn(&Fault) -> bool) -> Vec<Drawn> {
        self.select(matches, Switch::draw_once)
    }

    /// Records that a fault struck `hit`.
    pub fn fired(&self, name: &str, hit: String) {
        self.fired_on(name, hit, None);
    }

    pub fn fired_on(&self, name: &str, hit: String, request: Option<u64>) {
        let counted = self.with(name, |switch| (switch.count_firing(), switch.fault.action_name));
        if let Some((..=JOURNALED_FIRINGS, action)) = counted {
            self.journal.record(FaultEvent::FaultFired {
                fault: name.into(),
                action: action.into(),
                hit,
                request,
            });
        }
    }

    /// The signals that a running step is due. They count as fired.
    pub fn due_signal(&self, step: &str) -> Vec<SignalFault> {
        let signal = |fault: &Fault| match &fault.effect {
            Effect::Signal(signal) if signal.step == step => Some(signal.clone()),
            _ => None,
        };
        let due = self.draw_once(|fault| signal(fault).is_some());
        for Drawn { fault, .. } in &due {
            self.fired(&fault.name, format!("step `{step}`"));
        }
        due.iter().filter_map(|due| signal(&due.fault)).collect()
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
        let mut switches = self.switches.lock();
        let events: Vec<_> = switches
            .iter_mut()
            .filter_map(|switch| {
                switch.trigger(&matches).then(|| armed(&switch.fault.name, "after"))
            })
            .collect();
        drop(switches);
        if !events.is_empty() {
            self.announce(events);
        }
    }

    fn announce(&self, events: impl IntoIterator<Item = FaultEvent>) {
        for event in events {
            self.journal.record(event);
        }
        self.notify();
    }

    fn notify(&self) {
        for watcher in self.watchers.read_recursive().iter() {
            watcher();
        }
    }

    fn select(
        &self,
        matches: impl Fn(&Fault) -> bool,
        draw: fn(&mut Switch) -> Option<Drawn>,
    ) -> Vec<Drawn> {
        let mut switches = self.switches.lock();
        let matching =
            switches.iter_mut().filter(|switch| switch.is_armed() && matches(&switch.fault));
        matching.filter_map(draw).collect()
    }

    fn with<T>(&self, name: &str, act: impl FnOnce(&mut Switch) -> T) -> Option<T> {
        let mut switches = self.switches.lock();
        switches.iter_mut().find(|switch| switch.fault.name == name).map(act)
    }
}

/// Whether a fault fires on every match, so that it is a state of the world and not an accident.
pub fn is_steady(fault: &Fault) -> bool {
    fault.nth.is_empty() && fault.probability.is_none()
}

/// Faults, triggers and checks all count model calls, unless `when` selects others.
pub fn selects(when: Option<&backlot_fakes::Selector>, class: Class, view: &RequestView) -> bool {
    when.map_or(class == Class::Model, |when| when.matches(view))
}

fn armed(name: &str, by: &str) -> FaultEvent {
    FaultEvent::FaultArmed { fault: name.into(), by: by.into() }
}
