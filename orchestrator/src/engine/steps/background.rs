//! `start`, and the verbs that act on a started step.

use std::time::Duration;

use backlot_clock::Claim;
use backlot_terminal::Key;
use nix::sys::signal::Signal;

use super::Steps;
use super::until::{Mark, Wanted};
use crate::model::Unmet;
use crate::model::{Ending, Expect, ExpectedExit, Launch, Ready, Step, Verb};
use crate::process::{Attachment, Launched};
use crate::sandbox::Result;

/// How long a step gets to stop where no `within` says.
const STOP_WITHIN: Duration = Duration::from_secs(10);

/// How a started step is told to end.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    /// With whether it goes to the whole process group.
    Signal(Signal, bool),
    Hangup,
}

impl Steps {
    pub(super) async fn start(
        &mut self,
        step: &Step,
        launch: &Launch,
        ready: Option<&Ready>,
        expect: &Expect,
        keep_stdin_open: bool,
    ) -> Result<()> {
        self.launch(
            step,
            launch,
            if keep_stdin_open { Attachment::Open } else { Attachment::Closed },
        )
        .await?;
        let launched = self.launched(step.index)?;
        launched.executed().await?;
        let is_ready = match ready {
            Some(ready) => self.becomes_ready(step, launched, ready).await?,
            None => true,
        };
        if is_ready {
            let wanted =
                Wanted { output: None, screen: None, capture: &expect.capture, since: None };
            self.await_output(step, launched, wanted, ready.and_then(|ready| ready.within)).await?;
            self.unjudged.push(step.index);
        } else {
            if !launched.has_ended() {
                launched.abandon().await?;
            }
            self.skip_unproven(step.index, launched, expect).await;
            self.publish_facts(step.index, launched, expect).await;
            self.machinery.world.step_ended(self.scope(), &step.name).await;
        }
        Ok(())
    }

    pub(super) async fn until(
        &self,
        step: &Step,
        target: &str,
        wanted: Wanted<'_>,
        limit: Option<Duration>,
    ) -> Result<()> {
        let Some(launched) = self.started(step, target) else {
            return Ok(());
        };
        self.await_output(step, launched, wanted, limit).await
    }

    pub(super) async fn send(
        &self,
        step: &Step,
        target: &str,
        text: String,
        keys: &[Key],
        eof: bool,
    ) -> Result<()> {
        let Some(launched) = self.started(step, target) else {
            return Ok(());
        };
        let printed_before = launched.printed().await.borrow().end();
        self.mark(step, Mark::At(printed_before));
        if let Err(error) = launched.type_in(text, keys, eof).await {
            self.fail(
                step.index,
                &launched.command,
                Unmet::new("send", "its stdin to be open", error),
                None,
            );
        }
        Ok(())
    }

    pub(super) async fn wait(
        &mut self,
        step: &Step,
        target: &str,
        limit: Option<Duration>,
        expect: &Expect,
    ) -> Result<()> {
        let Some(launched) = self.started(step, target) else {
            return Ok(());
        };
        if !launched.ends_in_time(step.index, limit, || launched.screen()).await? {
            launched.abandon().await?;
        }
        self.judge_elapsed(step, launched);
        let index = launched.step.index;
        self.conclude(index, Some((step.index, expect)), Some(ExpectedExit::success())).await
    }

    pub(super) async fn stop(
        &mut self,
        step: &Step,
        target: &str,
        how: Stop,
        limit: Option<Duration>,
        expect: &Expect,
    ) -> Result<()> {
        let Some(launched) = self.started(step, target) else {
            return Ok(());
        };
        let (index, default_exit) =
            (launched.step.index, self.stops_in_time(step.index, launched, how, limit).await?);
        self.conclude(index, Some((step.index, expect)), default_exit).await
    }

    /// Stops the started steps that no step has waited for or stopped, last first.
    pub async fn stop_the_rest(&mut self) -> Result<()> {
        self.journal.set_current_step(None);
        while let Some(&index) = self.unjudged.last() {
            let _waiting = self.machinery.clock.claim(Claim::Waiting);
            let launched = self.launched(index)?;
            let lost_power = launched.has_ended() && launched.lost_power();
            let default_exit = match self
                .stops_in_time(index, launched, Stop::Signal(Signal::SIGTERM, false), None)
                .await?
            {
                Some(_) if lost_power => {
                    Some(ExpectedExit::OneOf(vec![Ending::Code(0), Ending::Signal(libc::SIGKILL)]))
                }
                other => other,
            };
            self.conclude(index, None, default_exit).await?;
        }
        self.launcher.note_late_listeners().await?;
        self.machinery.inspector.settle().await
    }

    /// Returns the exits that are in order, or `None` if it had to be killed.
    async fn stops_in_time(
        &self,
        step: usize,
        launched: &Launched,
        how: Stop,
        limit: Option<Duration>,
    ) -> Result<Option<ExpectedExit>> {
        let (signal, group) = match how {
            Stop::Signal(signal, group) => (signal, group),
            Stop::Hangup => (Signal::SIGHUP, false),
        };
        // One that was dead already has not died of this signal.
        let in_order = if launched.has_ended() {
            ExpectedExit::success()
        } else {
            ExpectedExit::stopped_by(signal)
        };
        let limit = limit.unwrap_or(STOP_WITHIN);
        match how {
            Stop::Signal(..) => launched.signal(signal, group).await?,
            Stop::Hangup => launched.hang_up().await?,
        }
        if self.machinery.clock.within(Some(limit), launched.ended()).await.is_some() {
            return Ok(Some(in_order));
        }
        let unmet = Unmet::new(
            "within",
            format!("it to end within {limit:?} of {signal}"),
            "no end, so it was killed",
        );
        self.fail(step, &launched.command, unmet, Some(self.stuck().await?));
        launched.signal(Signal::SIGKILL, group).await?;
        Ok(None)
    }

    /// Judges a started step's end by its own keys, and by those of the step that ended it.
    /// Without a `default_exit`, backlot killed it, and that failure has been recorded.
    pub(super) async fn conclude(
        &mut self,
        index: usize,
        ended_by: Option<(usize, &Expect)>,
        default_exit: Option<ExpectedExit>,
    ) -> Result<()> {
        let started = self.begun.get(&index).cloned();
        let launched = self.launched(index)?;
        let own = match started.as_ref().map(|step| &step.verb) {
            Some(Verb::Start { expect, .. }) if self.unjudged.contains(&index) => {
                Some((index, expect))
            }
            _ => None,
        };
        launched.settled().await?;
        let has_exit_key =
            [own, ended_by].iter().flatten().any(|(_, expect)| expect.exit.is_some());
        let judge_of_default = ended_by.or(own).map(|(step, _)| step).filter(|_| !has_exit_key);
        for (step, expect) in [own, ended_by].into_iter().flatten() {
            if let Some(default_exit) = &default_exit {
                self.judge_end(
                    step,
                    launched,
                    expect,
                    (judge_of_default == Some(step)).then(|| default_exit.clone()),
                )
                .await?;
            } else {
                self.skip_unproven(step, launched, expect).await;
            }
            self.publish_facts(step, launched, expect).await;
        }
        if let Some((step, expect)) = ended_by.filter(|_| default_exit.is_some()) {
            self.capture(step, launched, &expect.capture).await?;
        }
        if let Some(started) = own.and(started.as_ref()) {
            self.machinery.world.step_ended(self.scope(), &started.name).await;
        }
        self.unjudged.retain(|&other| other != index);
        Ok(())
    }

    /// `None`, and a failure, for an `always` step whose target was skipped.
    pub(super) fn started(&self, step: &Step, target: &str) -> Option<&Launched> {
        let launched = self.launched_by(target);
        if launched.is_none() {
            self.fail(
                step.index,
                target,
                Unmet::new(
                    step.verb.key(),
                    format!("`{target}` to have been started"),
                    "it was skipped",
                ),
                None,
            );
        }
        launched
    }
}
