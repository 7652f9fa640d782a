//! Sees one step's process to its end: its deadline, its output's bound, and the audit after it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::table::Table;
use super::{Launcher, Printed};
use crate::journal::RunEvent;
use crate::journal::run::Timeout;
use crate::model::{Ending, StepId};
use crate::sandbox::{Process, Result};

#[derive(Clone)]
pub struct Supervisor {
    pub(super) launcher: Arc<Launcher>,
    pub step: StepId,
    /// Masked.
    pub command: String,
    /// backlot has killed the step. What dies of that has not leaked, and its exit says nothing.
    pub(super) abandoned: CancellationToken,
}

impl Supervisor {
    pub(super) async fn run(
        self,
        timeout: Option<Duration>,
        mut printed: watch::Receiver<Printed>,
    ) -> Result<()> {
        let seen = printed.clone();
        let overflowed = printed.wait_for(|printed| printed.overflowed).map(|seen| seen.is_ok());
        let ran_its_course = async {
            let screen = || Some(seen.borrow().display()?.picture());
            let in_time = self.ends_in_time(self.step.index, timeout, screen).await?;
            if in_time {
                self.launcher.audit_survivors(self.step).await?;
            }
            Result::Ok(in_time)
        };
        let must_be_killed = tokio::select! {
            biased;
            () = self.abandoned.cancelled() => false,
            true = overflowed => true,
            in_time = ran_its_course => !in_time?,
        };
        if must_be_killed { self.abandon().await } else { Ok(()) }
    }

    /// Waits until the process runs the step's program, so that the next step finds it.
    pub async fn executed(&self) -> Result<()> {
        let processes = &self.launcher.processes;
        if processes.are_traced() {
            let executed = |table: &Table| {
                let own = table.alive.get(&table.leaders.get(&self.step)?.pid);
                own.is_none_or(|process| process.execs > 0).then_some(())
            };
            processes.wait_for(executed).await;
        } else {
            let own = processes.read(|table| Some(table.leaders.get(&self.step)?.pid));
            let is_forked_only =
                |process: &Process| Some(process.pid) == own && process.between_programs;
            while self.launcher.sandbox.census().await?.iter().any(is_forked_only) {}
        }
        Ok(())
    }

    pub fn has_ended(&self) -> bool {
        self.launcher.processes.read(|table| {
            table.leaders.get(&self.step).is_some_and(|leader| leader.ending.is_some())
        })
    }

    pub fn lost_power(&self) -> bool {
        self.launcher
            .processes
            .read(|table| table.leaders.get(&self.step).is_some_and(|leader| leader.lost_power))
    }

    /// Waits for the step's own process, whoever still holds its pipes.
    pub async fn ended(&self) -> Ending {
        self.launcher.processes.wait_for(|table| table.leaders.get(&self.step)?.ending).await
    }

    /// Past `limit`, records a timeout of `waiting_step`.
    pub async fn ends_in_time(
        &self,
        waiting_step: usize,
        limit: Option<Duration>,
        screen: impl Fn() -> Option<String>,
    ) -> Result<bool> {
        if self.launcher.clock.within(limit, self.ended()).await.is_some() {
            return Ok(true);
        }
        self.launcher.journal.record(RunEvent::TimedOut(Timeout {
            step: Some(waiting_step),
            whole_scenario: false,
            subject: self.command.clone(),
            after_ms: limit.unwrap_or_default().as_millis() as u64,
            ran_out: None,
            awaited: None,
            screen: screen(),
            stuck: self.launcher.stuck().await?,
        }));
        Ok(false)
    }

    /// Kills the step and all its descendants.
    pub async fn abandon(&self) -> Result<()> {
        self.stop_auditing();
        self.launcher.kill(|step| step == self.step).await
    }

    pub fn stop_auditing(&self) {
        self.abandoned.cancel();
    }

    pub fn was_abandoned(&self) -> bool {
        self.abandoned.is_cancelled()
    }
}
