//! Sees one step's process to its end: its deadline, its output's bound, and the audit after it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use nix::sys::signal::Signal;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::table::Table;
use super::{Printed, survivors};
use crate::journal::RunEvent;
use crate::journal::run::Timeout;
use crate::run::Stage;
use crate::run::world::World;
use crate::sandbox::{Process, Result};
use crate::scenario::Ending;

#[derive(Clone)]
pub struct Supervisor {
    pub(super) stage: Arc<Stage>,
    pub(super) world: Arc<World>,
    pub step: usize,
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
        let overflowed = printed.wait_for(|printed| printed.overflowed).map(|seen| seen.is_ok());
        let ran_its_course = async {
            let in_time = self.ends_in_time(self.step, timeout).await?;
            if in_time {
                survivors::audit(&self.stage, self.step).await?;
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
        let processes = &self.stage.processes;
        if self.stage.plan().sandbox.trace {
            let executed = |table: &Table| {
                let own = table.alive.get(&table.leaders.get(&self.step)?.pid);
                own.is_none_or(|process| process.execs > 0).then_some(())
            };
            processes.wait_for(executed).await;
        } else {
            let own = processes.read(|table| Some(table.leaders.get(&self.step)?.pid));
            let is_forked_only =
                |process: &Process| Some(process.pid) == own && process.between_programs;
            while self.stage.sandbox.census().await?.iter().any(is_forked_only) {}
        }
        Ok(())
    }

    pub fn has_ended(&self) -> bool {
        self.stage.processes.read(|table| {
            table.leaders.get(&self.step).is_some_and(|leader| leader.ending.is_some())
        })
    }

    pub fn lost_power(&self) -> bool {
        self.stage
            .processes
            .read(|table| table.leaders.get(&self.step).is_some_and(|leader| leader.lost_power))
    }

    /// Waits for the step's own process, whoever still holds its pipes.
    pub async fn ended(&self) -> Ending {
        self.stage.processes.wait_for(|table| table.leaders.get(&self.step)?.ending).await
    }

    /// Past `limit`, records a timeout of `waiting_step`.
    pub async fn ends_in_time(&self, waiting_step: usize, limit: Option<Duration>) -> Result<bool> {
        let limit = limit.unwrap_or(Duration::MAX);
        if tokio::time::timeout(limit, self.ended()).await.is_ok() {
            return Ok(true);
        }
        self.stage.journal.record(RunEvent::TimedOut(Timeout {
            step: Some(waiting_step),
            whole_scenario: false,
            subject: self.command.clone(),
            after_ms: limit.as_millis() as u64,
            awaited: None,
            stuck: survivors::stuck(&self.stage, &self.world).await?,
        }));
        Ok(false)
    }

    /// Kills the step and all its descendants.
    pub async fn abandon(&self) -> Result<()> {
        self.stop_auditing();
        loop {
            let mut living = survivors::living(&self.stage).await?;
            living.retain(|process| process.step == Some(self.step));
            if living.is_empty() {
                return Ok(());
            }
            let kills = living
                .iter()
                .map(|process| self.stage.sandbox.signal(process.pid, false, Signal::SIGKILL));
            futures_util::future::try_join_all(kills).await?;
        }
    }

    pub fn stop_auditing(&self) {
        self.abandoned.cancel();
    }

    pub fn was_abandoned(&self) -> bool {
        self.abandoned.is_cancelled()
    }
}
