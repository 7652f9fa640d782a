//! The engine's part in the virtual clock: starting it, `advance`, and the `offset` fault.

use std::collections::HashSet;
use std::sync::Arc;

use backlot_clock::{Claim, Claimed};
use parking_lot::Mutex;

use super::{BootError, Command, CommandError, Engine, Outcome, Scope};
use crate::actions::Dial;
use crate::faults::{Declared, FaultId, Faults};
use crate::model::{ClockSpec, Effect, OutOfTime, Step};
use crate::sandbox::{Sandbox, VirtualClock};

pub(super) fn start(spec: ClockSpec, is_traced: bool) -> Result<VirtualClock, BootError> {
    let untraced = "the virtual clock needs the process trace, but `sandbox.trace` is false";
    match VirtualClock::problem().or((!is_traced).then_some(untraced)) {
        Some(problem) => Err(BootError::Unavailable(problem.into())),
        None => Ok(VirtualClock::new(spec)),
    }
}

impl Engine {
    /// Completes when the clock can skip no further. Then drop the step, and call
    /// [`Scope::run_out`].
    pub async fn runs_out_of_time(&self) -> OutOfTime {
        match &self.machinery.virtual_clock {
            Some(clock) => clock.ran_out().await,
            None => std::future::pending().await,
        }
    }

    pub fn has_run_out_of_time(&self) -> Option<OutOfTime> {
        self.machinery.virtual_clock.as_ref()?.has_run_out()
    }

    /// No time is skipped until the result is dropped.
    pub fn keep_real_time(&self) -> Claimed {
        self.machinery.clock.claim(Claim::InFlight)
    }
}

impl Scope {
    /// As [`Self::time_out`], when it is the virtual clock that can skip no further.
    pub async fn run_out(&self, name: &str, why: OutOfTime) -> crate::sandbox::Result<()> {
        let Some(clock) = &self.machinery().virtual_clock else { return Ok(()) };
        self.steps().await.time_out(name, clock.spec().limit, Some(why)).await
    }

    /// Carries out a step. If the clock can skip no further meanwhile, only that step fails, and the
    /// sandbox goes on with a new limit.
    pub async fn try_step(&self, step: Step) -> Result<Outcome, CommandError> {
        let (index, applying) = (step.index, self.apply(Command::Step { step, attach: false }));
        let Some(clock) = &self.machinery().virtual_clock else { return applying.await };
        let catcher = clock.catcher();
        let why = tokio::select! {
            biased;
            outcome = applying => return outcome,
            why = catcher.ran_out() => why,
        };
        self.steps().await.give_up(index, clock.spec().limit, why).await?;
        clock.renew_limit();
        Ok(Outcome::default())
    }
}

pub(super) fn drops_connections(faults: &Faults) -> bool {
    let drops = |fault: &Declared| match &fault.effect {
        Effect::Network(network) => matches!(network.action.dial(), Some(Dial::Unanswered)),
        Effect::Storage(_) | Effect::Signal(_) | Effect::ClockOffset(_) => false,
    };
    faults.all().iter().any(|fault| drops(fault) && faults.is_armed(fault))
}

/// Makes whatever arms or heals an `offset` fault wait until the program's clock has moved.
pub(super) fn skew_when_armed(faults: &Faults, clock: &VirtualClock, sandbox: &Arc<Sandbox>) {
    let (all, clock, sandbox) = (faults.clone(), clock.clone(), Arc::downgrade(sandbox));
    let runtime = tokio::runtime::Handle::current();
    let in_force: Mutex<HashSet<FaultId>> = Mutex::default();
    faults.on_change(Box::new(move || {
        let offset = |fault: Arc<Declared>| match fault.effect {
            Effect::ClockOffset(by) if all.is_armed(&fault) => Some((fault, by)),
            _ => None,
        };
        let armed = || all.all().into_iter().filter_map(offset).collect::<Vec<_>>();
        let is_idle = in_force.try_lock().is_some_and(|it| it.is_empty()) && armed().is_empty();
        let Some(sandbox) = sandbox.upgrade().filter(|_| !is_idle) else { return };
        tokio::task::block_in_place(|| {
            let (mut in_force, armed) = (in_force.lock(), armed());
            for (fault, _) in armed.iter().filter(|(fault, _)| !in_force.contains(&fault.id)) {
                all.fired(fault, "the wall clock".into());
            }
            *in_force = armed.iter().map(|(fault, _)| fault.id).collect();
            let skew =
                armed.iter().map(|(_, by)| by.as_nanos() as i64).fold(0, i64::saturating_add);
            // It fails only if init is gone, which ends the sandbox by itself.
            let _ = runtime.block_on(clock.skew(&sandbox, skew));
        });
    }));
}
