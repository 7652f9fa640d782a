//! Names the processes that outlive their step, or that keep one from ending.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::table::{Table, Traced};
use super::{shorten, shown};
use crate::journal::ProcessEvent;
use crate::journal::process::{Listener, ProcessReport, signal_name};
use crate::journal::run::Stuck;
use crate::run::world::World;
use crate::run::{Stage, standin};
use crate::sandbox::{self, Process};

/// Only for processes that the trace does not follow, whose end nothing announces.
const CENSUS_INTERVAL: Duration = Duration::from_millis(10);
/// More with the same command line would be judged alike and explain nothing further.
const MOST_ALIKE: usize = 10;
const MOST_STUCK: usize = 30;
const ANCESTOR_BYTES: usize = 500;

/// Waits out `grace` if it has to, and records what is then left of a step that has ended.
pub(super) async fn audit(stage: &Stage, step: usize) -> sandbox::Result<()> {
    let deadline = Instant::now() + stage.plan().sandbox.grace;
    let all_gone = |table: &Table| {
        table.alive.values().all(|process| process.step != Some(step)).then_some(())
    };
    let survivors = loop {
        let _ = timeout_at(deadline, stage.processes.wait_for(all_gone)).await;
        let is_last_look = Instant::now() >= deadline;
        let mut survivors = living(stage).await?;
        // One that has shed every trace of its step still belongs to some step.
        survivors.retain(|process| process.step.unwrap_or(step) == step);
        if survivors.is_empty() || is_last_look {
            break survivors;
        }
        tokio::time::sleep(CENSUS_INTERVAL).await;
    };
    if !survivors.is_empty() {
        let listeners = survivors.iter().flat_map(|survivor| &survivor.listeners);
        stage.processes.left_survivors(step, listeners.map(|it| it.address.clone()).collect());
    }
    let mut alike: HashMap<String, usize> = HashMap::new();
    for survivor in survivors {
        let seen = alike.entry(survivor.command.clone()).or_default();
        *seen += 1;
        if *seen <= MOST_ALIKE || !survivor.listeners.is_empty() {
            stage.journal.record(ProcessEvent::ProcessSurvived(ProcessReport {
                step: Some(step),
                ..survivor
            }));
        }
    }
    Ok(())
}

/// Records what earlier steps' survivors listen on by now. The trace reports a `listen` by itself,
/// but a datagram socket needs no such call.
pub async fn late_listeners(stage: &Stage) -> sandbox::Result<()> {
    let has_survivors = |table: &Table| table.leaders.values().any(|it| it.listeners.is_some());
    if !stage.processes.read(has_survivors) {
        return Ok(());
    }
    for process in living(stage).await? {
        for (step, listener) in process.step.into_iter().cycle().zip(process.listeners) {
            stage.processes.saw_listener(step, &process.command, listener);
        }
    }
    Ok(())
}

/// What every process is waiting on.
pub async fn stuck(stage: &Stage, world: &World) -> sandbox::Result<Stuck> {
    let mut processes = living(stage).await?;
    let process_count = processes.len();
    processes.truncate(MOST_STUCK);
    Ok(Stuck { processes, process_count, connections: world.open_connections() })
}

/// In the order of their ids.
pub(super) async fn living(stage: &Stage) -> sandbox::Result<Vec<ProcessReport>> {
    let census = stage.sandbox.census().await?;
    let census: HashMap<i32, &Process> =
        census.iter().map(|process| (process.pid, process)).collect();
    let mut reports: Vec<_> = stage.processes.read(|table| {
        let counted = census
            .values()
            .filter(|process| !process.zombie)
            .map(|process| report(stage, table, process, &census));
        // A process that keeps forking and exiting can slip through a census, but not the trace.
        let missed = table.alive.iter().filter(|(pid, _)| !census.contains_key(pid));
        counted.chain(missed.map(|(&pid, traced)| from_trace(pid, traced))).collect()
    });
    reports.sort_by_key(|report| report.pid);
    Ok(reports)
}

fn from_trace(pid: i32, traced: &Traced) -> ProcessReport {
    ProcessReport {
        pid,
        step: traced.step,
        command: traced.command.to_string(),
        ancestry: traced.ancestry.iter().map(|command| shorten(command, ANCESTOR_BYTES)).collect(),
        activity: "just started".into(),
        outlived_signals: traced.signals.iter().copied().map(signal_name).collect(),
        ..ProcessReport::default()
    }
}

fn report(
    stage: &Stage,
    table: &Table,
    process: &Process,
    census: &HashMap<i32, &Process>,
) -> ProcessReport {
    let mut traced = table.alive.get(&process.pid).cloned().unwrap_or_default();
    traced.step = traced.step.or(process.step);
    // The trace does not see a signal that stays blocked.
    let blocked = process.pending_signals.iter().filter(|signal| {
        sandbox::ENDING_SIGNALS.contains(signal) && !traced.signals.contains(signal)
    });
    traced.signals = traced.signals.iter().chain(blocked).copied().collect();
    if traced.command.is_empty() {
        traced.command = shown(&command_of(process), stage.journal.masker()).into();
    }
    let leader = traced.step.and_then(|step| table.leaders.get(&step)).map(|leader| leader.pid);
    let zombies = census.values().filter(|child| child.zombie && child.parent == process.pid);
    let zombie_name = |zombie: &&Process| {
        table
            .ended
            .get(&zombie.pid)
            .map_or_else(|| zombie.name.clone(), |name| shorten(name, ANCESTOR_BYTES))
    };
    ProcessReport {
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
    }
}

/// Unmasked.
pub fn command_of(process: &Process) -> String {
    if process.argv.is_empty() {
        process.name.clone()
    } else {
        standin::as_invoked(process.argv.join(" "))
    }
}
