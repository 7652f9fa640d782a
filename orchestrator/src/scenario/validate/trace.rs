//! With `trace = false`, whatever would have read the trace is refused: it could only pass blindly.

use super::Review;
use crate::model::{Arming, Check, Effect, ProcessState, TriggerEvent, Verb};
use crate::scenario::problem::Flaw;

impl Review<'_> {
    pub(super) fn trace(&self) -> Result<(), Flaw> {
        if self.plan.sandbox.trace {
            return Ok(());
        }
        let refuse = |path: &[&str], what: &str| {
            Err(self.at(
                path,
                Flaw::new(format!("{what} needs the process trace, but `sandbox.trace` is false")),
            ))
        };
        if self.plan.clock.is_some() {
            return refuse(&["clock"], "the clock");
        }
        for (name, credential) in &self.plan.credentials {
            if credential.programs.is_some() {
                return refuse(&["credential", name, "programs"], "`programs`");
            }
            if credential.readers.is_some() {
                return refuse(&["credential", name, "readers"], "`readers`");
            }
        }
        for fault in &self.plan.faults {
            if matches!(fault.effect, Effect::ClockOffset(_)) {
                return refuse(&["fault", &fault.name, "clock"], "the clock");
            }
            if matches!(&fault.arming, Arming::After(trigger) if matches!(trigger.event, TriggerEvent::Exec(_)))
            {
                return refuse(&["fault", &fault.name, "after", "exec"], "`exec`");
            }
        }
        for step in &self.plan.steps {
            if matches!(step.verb, Verb::Advance { .. }) {
                return refuse(&["step", &step.index.to_string(), "advance"], "`advance`");
            }
            let Verb::Check { check: Check::Processes(check), .. } = &step.verb else {
                continue;
            };
            let index = step.index.to_string();
            if check.env.is_some() {
                return refuse(&["step", &index, "env"], "`env`");
            }
            if matches!(check.state, None | Some(ProcessState::Exited)) {
                return refuse(
                    &["step", &index, "processes"],
                    "any `state` but `alive` and `zombie`",
                );
            }
        }
        Ok(())
    }
}
