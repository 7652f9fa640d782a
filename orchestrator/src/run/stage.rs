//! What the parts of one running scenario share.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::Options;
use super::faults::Faults;
use super::process::{Budget, Processes};
use crate::causes::Causes;
use crate::credential::{Credentials, Tracer};
use crate::journal::Journal;
use crate::sandbox::Sandbox;
use crate::scenario::{Bindings, Launch, Plan, Problem, Scenario};

pub struct Stage {
    pub scenario: Arc<Scenario>,
    pub options: Options,
    pub journal: Journal,
    pub faults: Arc<Faults>,
    pub credentials: Credentials,
    pub tracer: Tracer,
    pub causes: Causes,
    pub sandbox: Sandbox,
    pub(super) live: super::live::Live,
    pub processes: Processes,
    pub(super) output_budget: Budget,
    /// What every step's environment starts from.
    pub(super) base_env: Vec<(String, String)>,
    pub(super) bound: Mutex<(Bindings, Arc<Plan>)>,
}

impl Stage {
    /// With the variables that have been captured so far.
    pub fn plan(&self) -> Arc<Plan> {
        self.bound.lock().1.clone()
    }

    pub(super) fn set_var(&self, name: &str, value: &str) -> Result<(), Problem> {
        let mut bindings = self.bound.lock().0.clone();
        bindings.set_var(name, value);
        let plan = Arc::new(self.scenario.bind(&bindings)?);
        *self.bound.lock() = (bindings, plan);
        Ok(())
    }

    pub(super) fn timeout(&self) -> Duration {
        self.options.timeout.unwrap_or_else(|| self.plan().timeout)
    }

    /// Later sources win.
    pub(super) fn environment(&self, launch: &Launch, has_terminal: bool) -> Vec<(String, String)> {
        let terminal = has_terminal.then(|| ("TERM".to_owned(), "xterm-256color".to_owned()));
        let declared = self.plan().env.clone().into_iter().chain(launch.env.clone());
        let merged: IndexMap<_, _> =
            terminal.into_iter().chain(self.base_env.iter().cloned()).chain(declared).collect();
        merged.into_iter().collect()
    }

    /// Carries out the armed `signal` faults whose step is running.
    pub(super) async fn send_due_signals(&self) {
        let plan = self.plan();
        for (index, pid) in self.processes.running_steps() {
            for fault in plan
                .steps
                .get(index)
                .map(|step| self.faults.due_signal(&step.name))
                .unwrap_or_default()
            {
                // It fails only if init is gone, which ends the scenario by itself.
                let _ = self.sandbox.signal(pid, fault.group, fault.signal).await;
            }
        }
    }
}
