//! Names the processes that outlive their step, or that keep one from ending.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::try_join_all;
use nix::sys::signal::Signal;

use super::table::{Table, Traced};
use super::{Launcher, shorten, shown, stand_in};
use crate::journal::ProcessEvent;
use crate::journal::process::{Listener, ProcessReport, signal_name};
use crate::journal::run::{Stuck, StuckTime};
use crate::model::StepId;
use crate::sandbox::{self, Process};
use crate::scan::Masker;

/// Only for processes that the trace does not follow, whose end nothing announces.
const CENSUS_INTERVAL: Duration = Duration::from_millis(10);
/// More with the same command line would be judged alike and explain nothing further.
const MOST_ALIKE: usize = 10;
const MOST_STUCK: usize = 30;
const ANCESTOR_BYTES: usize = 500;

/// A process that is alive. Its report names the step only by its index.
struct Living {
    step: Option<StepId>,
    report: ProcessReport,
}

impl Launcher {
    /// Waits out `grace` if it has to, and records what is then left of a step that has ended.
    pub async fn audit_survivors(&self, step: StepId) -> sandbox::Result<()> {
        let deadline = self.clock.now().saturating_add(self.grace);
        let all_gone = |table: &Table| {
            table.alive.values().all(|process| process.step != Some(step)).then_some(())
        };
        let survivors = loop {
            let time_left = deadline.saturating_sub(self.clock.now());
            self.clock.within(Some(time_left), self.processes.wait_for(all_gone)).await;
            let is_last_look = self.clock.now() >= deadline;
            // One that has shed every trace of its step still belongs to some step.
            let living = self.living().await?.into_iter();
            let own = living.filter(|process| process.step.unwrap_or(step) == step);
            let survivors: Vec<_> = own.map(|process| process.report).collect();
            if survivors.is_empty() || is_last_look {
                break survivors;
            }
            self.clock.sleep(CENSUS_INTERVAL).await;
        };
        if !survivors.is_empty() {
            let listeners = survivors.iter().flat_map(|survivor| &survivor.listeners);
            self.processes.left_survivors(step, listeners.map(|it| it.address.clone()).collect());
        }
        let mut alike: HashMap<String, usize> = HashMap::new();
        for survivor in survivors {
            let seen = alike.entry(survivor.command.clone()).or_default();
            *seen += 1;
            if *seen <= MOST_ALIKE || !survivor.listeners.is_empty() {
                let survivor = ProcessReport { step: step.position(), ..survivor };
                self.journal.record(ProcessEvent::ProcessSurvived(survivor));
            }
        }
        Ok(())
    }

    /// Records what earlier steps' survivors listen on by now. The trace reports a `listen` by
    /// itself, but a datagram socket needs no such call.
    pub async fn note_late_listeners(&self) -> sandbox::Result<()> {
        let has_survivors = |table: &Table| table.leaders.values().any(|it| it.listeners.is_some());
        if !self.processes.read(has_survivors) {
            return Ok(());
        }
        for Living { step, report } in self.living().await? {
            for (step, listener) in step.into_iter().cycle().zip(report.listeners) {
                self.processes.saw_listener(step, &report.command, listener);
            }
        }
        Ok(())
    }

    /// What every process of the scope is waiting on.
    pub async fn stuck(&self) -> sandbox::Result<Stuck> {
        let mut living = self.living().await?;
        living.retain(|process| process.step.is_none_or(|it| it.scope == self.journal.scope()));
        let process_count = living.len();
        let processes = living.into_iter().take(MOST_STUCK).map(|it| it.report).collect();
        let time = self.sandbox.outlook().await?.map(|outlook| StuckTime {
            next_deadline_ms: outlook.next_deadline.map(|left| left.as_millis() as u64),
            obstacle: outlook.obstacle.map(|obstacle| self.processes.describe(&obstacle)),
        });
        Ok(Stuck { processes, process_count, connections: (self.open_connections)(), time })
    }

    /// Returns once no process of the chosen steps is left.
    pub async fn kill(&self, is_chosen: impl Fn(StepId) -> bool) -> sandbox::Result<()> {
        loop {
            let mut living = self.living().await?;
            living.retain(|process| process.step.is_some_and(&is_chosen));
            if living.is_empty() {
                return Ok(());
            }
            let kill = |it: &Living| self.sandbox.signal(it.report.pid, false, Signal::SIGKILL);
            try_join_all(living.iter().map(kill)).await?;
        }
    }

    /// In the order of their ids.
    async fn living(&self) -> sandbox::Result<Vec<Living>> {
        let census = self.sandbox.census().await?;
        let census: HashMap<i32, &Process> =
            census.iter().map(|process| (process.pid, process)).collect();
        let mut living: Vec<_> = self.processes.read(|table| {
            let counted = census.values().filter(|process| !process.zombie);
            let counted = counted.map(|it| report(self.journal.masker(), table, it, &census));
            // A process that keeps forking and exiting can slip through a census, but not the trace.
            let missed = table.alive.iter().filter(|(pid, _)| !census.contains_key(pid));
            let missed =
                missed.map(|(&pid, it)| Living { step: it.step, report: from_trace(pid, it) });
            counted.chain(missed).collect()
        });
        living.sort_by_key(|process| process.report.pid);
        Ok(living)
    }
}

fn from_trace(pid: i32, traced: &Traced) -> ProcessReport {
    ProcessReport {
        pid,
        step: traced.step.and_then(StepId::position),
        command: traced.command.to_string(),
        ancestry: traced.ancestry.iter().map(|command| shorten(command, ANCESTOR_BYTES)).collect(),
        activity: "just started".into(),
        outlived_signals: traced.signals.iter().copied().map(signal_name).collect(),
        ..ProcessReport::default()
    }
}

fn report(
    masker: &Masker,
    table: &Table,
    process: &Process,
    census: &HashMap<i32, &Process>,
) -> Living {
    let mut traced = table.alive.get(&process.pid).cloned().unwrap_or_default();
    traced.step = traced.step.or(process.step);
    // The trace does not see a signal that stays blocked.
    let blocked = process.pending_signals.iter().filter(|signal| {
        sandbox::ENDING_SIGNALS.contains(signal) && !traced.signals.contains(signal)
    });
    traced.signals = traced.signals.iter().chain(blocked).copied().collect();
    if traced.command.is_empty() {
        traced.command = shown(&command_of(process), masker).into();
    }
    let leader = traced.step.and_then(|step| table.leaders.get(&step)).map(|leader| leader.pid);
    let zombies = census.values().filter(|child| child.zombie && child.parent == process.pid);
    let zombie_name = |zombie: &&Process| {
        table
            .ended
            .get(&zombie.pid)
            .map_or_else(|| zombie.name.clone(), |name| shorten(name, ANCESTOR_BYTES))
    };
    let report = ProcessReport {
        age_ms: process.age_ms,
        left_session: leader.is_some_and(|leader| leader != process.session),
        left_group: leader.is_some_and(|leader| leader != process.group),
        activity: process.activity.clone(),
        ignores_sigterm: process.ignored_signals.contains(&libc::SIGTERM),
        holds: process.holds.clone(),
        zombies: zombies.map(zombie_name).collect(),
        listeners: process
            .listeners()
            .map(|socket| Listener { address: socket.to_string(), nested: socket.nested })
            .collect(),
        connections: process
            .sockets
            .iter()
            .filter(|socket| socket.peer.is_some())
            .map(ToString::to_string)
            .collect(),
        ..from_trace(process.pid, &traced)
    };
    Living { step: traced.step, report }
}

/// Unmasked.
pub fn command_of(process: &Process) -> String {
    if process.argv.is_empty() {
        process.name.clone()
    } else {
        stand_in::as_invoked(process.argv.join(" "))
    }
}
