//! `advance` and `elapsed`.

use std::time::Duration;

use super::Steps;
use crate::model::{Step, Unmet, spoken};
use crate::process::Launched;
use crate::sandbox::Result;

impl Steps {
    pub(super) async fn advance(&self, by: Duration) -> Result<()> {
        match &self.machinery.virtual_clock {
            Some(clock) => clock.advance(&self.machinery.sandbox, by).await,
            // Such a step is refused before it gets here.
            None => Ok(()),
        }
    }

    /// Call it as soon as what the step was waiting for has happened.
    pub(super) fn judge_elapsed(&self, step: &Step, launched: &Launched) {
        let took = self.machinery.clock.now().saturating_sub(self.step_began);
        match step.elapsed {
            Some(_) if launched.was_abandoned() => self.skip(step.index, vec!["elapsed"]),
            Some(wanted) if !wanted.accepts(took) => {
                let unmet = Unmet::new("elapsed", wanted, spoken(took));
                self.fail(step.index, &launched.command, unmet, None);
            }
            _ => {}
        }
    }
}
