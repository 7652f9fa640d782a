//! Everything observed, as typed events in one order.
//!
//! Findings, verdicts and reports are all made from this. Secrets are masked on the way in, so
//! nothing made from it can show one. Each source of events bounds how many it records.

mod cause;
mod convert;
pub mod credential;
pub mod fake;
pub mod fault;
mod log;
pub mod network;
pub mod process;
pub mod run;
pub mod storage;

use std::sync::Arc;
use std::time::{Duration, Instant};

use backlot_clock::Clock;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::model::ScopeId;
use crate::scan::Masker;
pub use cause::{Attribution, Cause};
pub use credential::CredentialEvent;
pub use fault::FaultEvent;
pub use network::NetworkEvent;
pub use process::ProcessEvent;
pub use run::RunEvent;
pub use storage::StorageEvent;

/// One line of `journal.jsonl`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The position in the journal, from 0.
    pub seq: u64,
    /// Microseconds since the scope began.
    pub at_us: u64,
    /// How far the virtual clock had jumped by then. Sandbox time is the sum of the two.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub jumped_us: u64,
    /// The index of the step that was under way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub during: Option<usize>,
    #[serde(default, skip_serializing_if = "Cause::is_step_under_way")]
    pub cause: Cause,
    #[serde(flatten)]
    pub event: Event,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Entry {
    /// Microseconds of sandbox time since the scope began.
    pub fn sandbox_us(&self) -> u64 {
        self.at_us.saturating_add(self.jumped_us)
    }

    /// The index of the step that caused the event.
    pub fn step(&self) -> Option<usize> {
        self.cause.step(self.during)
    }
}

macro_rules! events {
    ($($area:ident($event:ty)),* $(,)?) => {
        /// Every area tags its events with an `event` name that no other area uses.
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(untagged)]
        pub enum Event {
            $($area($event)),*
        }

        $(impl From<$event> for Event {
            fn from(event: $event) -> Self {
                Self::$area(event)
            }
        })*
    };
}

events! {
    Run(RunEvent),
    Process(ProcessEvent),
    Network(NetworkEvent),
    Fault(FaultEvent),
    Storage(StorageEvent),
    Credential(CredentialEvent),
}

/// The journal of one scope. A handle; clones write to the same journal, from any thread.
#[derive(Clone)]
pub struct Journal {
    scope: ScopeId,
    began: Instant,
    masker: Masker,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    during: Option<usize>,
    /// A virtual clock, and how far it had jumped when the scope began.
    clock: Option<(Clock, Duration)>,
}

impl Journal {
    /// The journal of a sandbox's root scope.
    pub fn begin() -> Self {
        Self::of_scope(ScopeId::ROOT, Masker::default())
    }

    pub fn of_scope(scope: ScopeId, masker: Masker) -> Self {
        let journal = Self { scope, began: Instant::now(), masker, state: Arc::default() };
        journal.record(RunEvent::Began { time: jiff::Timestamp::now() });
        journal
    }

    /// From now on, entries also say how far a virtual clock has jumped.
    pub fn follow(&self, clock: &Clock) {
        if let Some(jumped) = clock.jumped() {
            self.state.lock().clock = Some((clock.clone(), jumped));
            let date = clock.wall().try_into().unwrap_or_default();
            self.record(RunEvent::ClockStarted { date });
        }
    }

    pub fn scope(&self) -> ScopeId {
        self.scope
    }

    /// The steps of another scope have no names here.
    fn current_cause(&self) -> Cause {
        match Attribution::current() {
            Some(Attribution { scope, cause }) if scope == self.scope => cause,
            Some(_) => Cause::Unknown,
            None => Cause::StepUnderWay,
        }
    }

    /// Returns the entry's `seq`, by which later events can refer to it.
    pub fn record(&self, event: impl Into<Event>) -> u64 {
        let event = self.masker.value(event.into()).unwrap_or_else(|_| {
            RunEvent::Error { message: "an event could not be masked, and was left out".into() }
                .into()
        });
        log::event(self.scope, &event);
        let mut state = self.state.lock();
        let since = |(clock, before): &(Clock, _)| clock.jumped()?.checked_sub(*before);
        let jumped = state.clock.as_ref().and_then(since).unwrap_or_default();
        let entry = Entry {
            seq: state.entries.len() as u64,
            at_us: self.elapsed().as_micros() as u64,
            jumped_us: jumped.as_micros() as u64,
            during: state.during,
            cause: self.current_cause(),
            event,
        };
        let seq = entry.seq;
        state.entries.push(entry);
        seq
    }

    /// For text that has to be cut or decoded: mask it first, since half a secret is not recognised.
    pub fn masker(&self) -> &Masker {
        &self.masker
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn current_step(&self) -> Option<usize> {
        self.state.lock().during
    }

    /// The step that an event would be put down to, if it were recorded now.
    pub fn causing_step(&self) -> Option<usize> {
        self.current_cause().step(self.current_step())
    }

    pub fn set_current_step(&self, step: Option<usize>) {
        self.state.lock().during = step;
    }

    /// Looks at what has been recorded so far. `look` must not record.
    pub fn read<T>(&self, look: impl FnOnce(&[Entry]) -> T) -> T {
        look(&self.state.lock().entries)
    }

    /// Takes the entries out, once nothing is left that could add to them.
    pub fn close(&self) -> Vec<Entry> {
        std::mem::take(&mut self.state.lock().entries)
    }
}
