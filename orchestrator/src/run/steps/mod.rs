//! Carries out a scenario's steps in order. What does not hold goes into the journal.

mod background;
mod body_diff;
mod capture;
mod checks;
mod expect;
mod file;
mod ready;
mod skipped;
mod until;

use std::collections::BTreeMap;
use std::future::Future;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Stage;
use super::process::{self, Attachment, Launched};
use super::watchers::Watchers;
use super::world::World;
use crate::audit;
use crate::journal::RunEvent;
use crate::journal::run::{Awaited, FailedCheck, Stuck, Timeout};
use crate::sandbox::{Error, Result};
use crate::scenario::{Expect, ExpectedExit, Launch, Step, Verb};

/// How much of an actual value a failed check keeps.
const ACTUAL_BYTES: usize = 4096;

pub(super) struct Steps<'a> {
    stage: &'a Arc<Stage>,
    world: &'a Arc<World>,
    watchers: &'a Watchers,
    /// By the index of the step that launched it.
    launched: BTreeMap<usize, Launched>,
    /// Started steps whose end nobody has judged yet.
    unjudged: Vec<usize>,
    /// By the index of a `start`, `send` or `until`: how far its program's output had got.
    output_marks: Mutex<BTreeMap<usize, usize>>,
    /// What the current step last found missing, for when the scenario's time runs out.
    awaited: Mutex<Option<Unmet>>,
}

/// A check that did not hold.
#[derive(Clone)]
struct Unmet {
    check: &'static str,
    expected: String,
    actual: String,
    /// Explains `actual`, and is kept apart so that a pin need not match it.
    notes: String,
}

impl Unmet {
    fn new(check: &'static str, expected: impl ToString, actual: impl ToString) -> Self {
        let (expected, actual) = (expected.to_string(), actual.to_string());
        Self { check, expected, actual, notes: String::new() }
    }

    fn noting(self, notes: String) -> Self {
        Self { notes, ..self }
    }
}

impl<'a> Steps<'a> {
    pub fn new(stage: &'a Arc<Stage>, world: &'a Arc<World>, watchers: &'a Watchers) -> Self {
        Self {
            stage,
            world,
            watchers,
            launched: BTreeMap::new(),
            unjudged: Vec::new(),
            output_marks: Mutex::default(),
            awaited: Mutex::default(),
        }
    }

    /// May be dropped at any point, when time runs out.
    pub async fn run_all(&mut self) -> Result<()> {
        let journal = &self.stage.journal;
        let (mut has_failed, mut judged_entries) = (false, 0);
        for index in 0..self.stage.plan().steps.len() {
            // Anew for each step, since a capture changes it.
            let plan = self.stage.plan();
            let Some(step) = plan.steps.get(index).filter(|step| step.always || !has_failed) else {
                continue;
            };
            journal.set_current_step(Some(index));
            journal.record(RunEvent::StepStarted { step: index });
            self.watchers.settle().await?;
            self.run_one(step).await?;
            *self.awaited.lock() = None;
            self.watchers.settle().await?;
            if !matches!(step.verb, Verb::Check { .. } | Verb::Inject { .. } | Verb::Heal { .. }) {
                let over = self.stage.processes.steps_that_are_over();
                self.world.settle().await;
                self.watchers.after_processes(self.stage).await?;
                process::late_listeners(self.stage).await?;
                self.stage.causes.clear(|step| over.contains(&step));
            }
            journal.record(RunEvent::StepFinished { step: index });
            journal.read(|entries| {
                has_failed |= audit::stops_the_scenario(&plan, &entries[judged_entries..]);
                judged_entries = entries.len();
            });
        }
        journal.set_current_step(None);
        self.stop_the_rest().await?;
        process::late_listeners(self.stage).await?;
        self.watchers.settle().await
    }

    async fn run_one(&mut self, step: &Step) -> Result<()> {
        match &step.verb {
            Verb::Run { launch, expect } => self.run(step, launch, expect).await,
            Verb::Start { launch, ready, expect, keep_stdin_open } => {
                self.start(step, launch, ready.as_ref(), expect, *keep_stdin_open).await
            }
            Verb::Until { step: target, output, capture, since, within } => {
                let wanted = until::Wanted { output: output.as_ref(), capture, since: *since };
                self.until(step, target, wanted, *within).await
            }
            Verb::Send { step: target, text, eof } => {
                self.send(step, target, text.clone().unwrap_or_default(), *eof).await
            }
            Verb::Wait { step: target, timeout, expect } => {
                self.wait(step, target, *timeout, expect).await
            }
            Verb::Stop { step: target, signal, group, within, expect } => {
                self.stop(step, target, (*signal, *group), *within, expect).await
            }
            Verb::Inject { fault } => {
                self.stage.faults.inject(fault);
                Ok(())
            }
            Verb::Heal { fault } => {
                self.stage.faults.heal(fault);
                Ok(())
            }
            Verb::Check { check, capture, within } => {
                self.check(step, check, capture, *within).await
            }
        }
    }

    async fn run(&mut self, step: &Step, launch: &Launch, expect: &Expect) -> Result<()> {
        let is_last = step.index + 1 == self.stage.plan().steps.len();
        let attachment = if is_last && self.stage.options.attach_last_step {
            Attachment::Caller
        } else {
            Attachment::Closed
        };
        self.launch(step, launch, attachment).await?;
        let launched = self.launched(step.index)?;
        self.judge_end(step.index, launched, expect, Some(ExpectedExit::success())).await?;
        self.capture(step.index, launched, &expect.capture).await?;
        self.publish_facts(step.index, launched, expect).await;
        self.world.step_ended(&step.name).await;
        Ok(())
    }

    async fn launch(&mut self, step: &Step, launch: &Launch, attachment: Attachment) -> Result<()> {
        self.world.step_started(&step.name);
        self.launched.insert(
            step.index,
            Launched::start(self.stage, self.world, step, launch, attachment).await?,
        );
        self.stage.send_due_signals().await;
        Ok(())
    }

    fn launched(&self, index: usize) -> Result<&Launched> {
        self.launched
            .get(&index)
            .ok_or_else(|| Error::new("a step lost its process; this is a bug in backlot"))
    }

    /// Records that the scenario's own time ran out.
    pub async fn time_out(&self) -> Result<()> {
        let step = self.stage.journal.current_step();
        let plan = self.stage.plan();
        let waiting = step.and_then(|index| plan.steps.get(index));
        let launched = match waiting.map(|step| (step.index, background::target(&step.verb))) {
            Some((_, Some(target))) => {
                plan.step(target).and_then(|step| self.launched.get(&step.index))
            }
            Some((index, None)) => self.launched.get(&index),
            None => self.unjudged.last().and_then(|index| self.launched.get(index)),
        };
        let subject = match (launched, waiting.map(|step| &step.verb)) {
            (Some(launched), _) => launched.command.clone(),
            (None, Some(Verb::Check { check, .. })) => checks::subject(check),
            (None, _) => self.stage.scenario.name().to_owned(),
        };
        let after_ms = self.stage.timeout().as_millis() as u64;
        let awaited = self.awaited.lock().take().map(|Unmet { expected, actual, .. }| Awaited {
            expected,
            actual: self.shown(&actual),
        });
        let stuck = self.stuck().await?;
        let timeout = Timeout { step, whole_scenario: true, subject, after_ms, awaited, stuck };
        self.stage.journal.record(RunEvent::TimedOut(timeout));
        self.skip_the_rest(waiting).await;
        for (index, launched) in &self.launched {
            if let Some(Verb::Run { expect, .. } | Verb::Start { expect, .. }) =
                plan.steps.get(*index).map(|step| &step.verb)
            {
                self.publish_facts(*index, launched, expect).await;
            }
        }
        Ok(())
    }

    async fn stuck(&self) -> Result<Stuck> {
        process::stuck(self.stage, self.world).await
    }

    fn fail(&self, step: usize, subject: &str, unmet: Unmet, stuck: Option<Stuck>) {
        let Unmet { check, expected, actual, notes } = unmet;
        let failed = FailedCheck {
            step,
            check: check.into(),
            subject: subject.into(),
            expected,
            actual: self.shown(&actual),
            notes: self.shown(&notes),
            stuck,
        };
        self.stage.journal.record(RunEvent::CheckFailed(failed));
    }

    fn shown(&self, text: &str) -> String {
        process::shorten(&self.stage.journal.masker().text(text), ACTUAL_BYTES)
    }

    pub async fn kill_the_rest(&self) -> Result<()> {
        self.launched.values().for_each(|launched| launched.stop_auditing());
        self.stage.sandbox.kill_all().await
    }

    /// Call it when every process is dead, so that the streams end.
    pub async fn record_output(&mut self) {
        for launched in std::mem::take(&mut self.launched).into_values() {
            launched.record_output().await;
        }
    }
}

async fn within<T>(limit: Option<Duration>, future: impl Future<Output = T>) -> Option<T> {
    match limit {
        Some(limit) => tokio::time::timeout(limit, future).await.ok(),
        None => Some(future.await),
    }
}

/// Paces the looks at something whose change nothing announces, such as a port or a table.
struct Pace(Duration);

impl Pace {
    const SLOWEST: Duration = Duration::from_millis(50);

    fn new() -> Self {
        Self(Duration::from_millis(1))
    }

    async fn pause(&mut self) {
        tokio::time::sleep(self.0).await;
        self.0 = (self.0 * 3 / 2).min(Self::SLOWEST);
    }
}
