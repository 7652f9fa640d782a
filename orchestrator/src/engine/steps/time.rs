//! `advance`, `elapsed`, and what becomes of steps when time runs out.

use std::time::Duration;

use super::Steps;
use crate::journal::RunEvent;
use crate::journal::run::{Awaited, Timeout};
use crate::model::{OutOfTime, Step, Unmet, Verb, spoken};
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

    /// Records that the time of the scope called `name` ran out.
    pub async fn time_out(
        &self,
        name: &str,
        after: Duration,
        ran_out: Option<OutOfTime>,
    ) -> Result<()> {
        let waiting = self.journal.current_step().and_then(|index| self.begun.get(&index));
        self.journal.record(RunEvent::TimedOut(self.timeout(name, after, ran_out).await?));
        self.skip_the_rest(waiting.map(|step| &**step)).await;
        for (index, launched) in &self.launched {
            if let Some(expect) = self.begun.get(index).and_then(|step| step.verb.expect()) {
                self.publish_facts(*index, launched, expect).await;
            }
        }
        Ok(())
    }

    /// Ends a step that was dropped when the clock could skip no further, as its own `timeout`
    /// would have. Other steps' processes live on.
    pub async fn give_up(&mut self, index: usize, limit: Duration, why: OutOfTime) -> Result<()> {
        let Some(step) = self.begun.get(&index).cloned() else { return Ok(()) };
        let timeout = self.timeout(&step.name, limit, Some(why)).await?;
        self.journal.record(RunEvent::TimedOut(Timeout { whole_scenario: false, ..timeout }));
        self.skip_checks_of(&step, true).await;
        let ends_its_target = matches!(step.verb, Verb::Wait { .. } | Verb::Stop { .. });
        let target = step.verb.target().filter(|_| ends_its_target);
        if let Some(launched) = self.launched.get(&index) {
            launched.abandon().await?;
            self.machinery.world.step_ended(self.scope(), &step.name).await;
        } else if let Some(launched) = target.and_then(|name| self.launched_by(name)) {
            launched.abandon().await?;
            self.conclude(launched.step.index, None, None).await?;
        }
        self.inspect().await?;
        self.journal.record(RunEvent::StepFinished { step: index });
        Ok(())
    }

    /// What the scope is waiting for.
    async fn timeout(
        &self,
        name: &str,
        after: Duration,
        ran_out: Option<OutOfTime>,
    ) -> Result<Timeout> {
        let step = self.journal.current_step();
        let being_stopped = || self.unjudged.last().and_then(|index| self.begun.get(index));
        let waiting = step.and_then(|index| self.begun.get(&index)).or_else(being_stopped);
        let subject = waiting.and_then(|step| self.subject_of(step)).unwrap_or_else(|| name.into());
        let awaited = self.awaited.lock().take().map(|Unmet { expected, actual, .. }| Awaited {
            expected,
            actual: self.shown(&actual),
        });
        Ok(Timeout {
            step,
            whole_scenario: true,
            subject,
            after_ms: after.as_millis() as u64,
            ran_out,
            awaited,
            stuck: self.stuck().await?,
            screen: self.screen_for(step),
        })
    }
}
