//! Processes and listeners that outlived their step, told so that the bug can be found.

use std::collections::HashSet;
use std::time::Duration;

use super::Finding;
use crate::audit::Terms;
use crate::journal::process::{Listener, ProcessReport};
use crate::journal::run::Stuck;
use crate::journal::{Entry, Event, ProcessEvent};
use crate::model::FindingKind;

pub(super) fn findings(terms: &Terms, journal: &[Entry]) -> Vec<Finding> {
    let mut findings = Vec::new();
    // Forked workers share one socket.
    let mut listeners = HashSet::new();
    for entry in journal {
        let process = match &entry.event {
            Event::Process(ProcessEvent::ProcessSurvived(process)) => process,
            Event::Process(ProcessEvent::ListenerOpened { step, command, listener }) => {
                if listeners.insert((Some(*step), &listener.address)) {
                    let leak = listener_leak(command, "began to listen", listener);
                    let leak = leak.explained(["Its step had ended by then."]);
                    findings.push(leak.shown_by(entry, terms).in_step(Some(*step), terms));
                }
                continue;
            }
            _ => continue,
        };
        let of_process =
            |finding: Finding| finding.shown_by(entry, terms).in_step(process.step, terms);
        let message = format!(
            "`{}` was still alive {:?} after its {} ended",
            brief(&process.command),
            terms.grace,
            if process.step.is_some() { "step" } else { "test or fixture" },
        );
        let leak = Finding::new(FindingKind::ProcessLeak, &process.command, message);
        findings.push(of_process(leak.explained(explain(process, terms.is_traced))));

        for listener in process
            .listeners
            .iter()
            .filter(|listener| listeners.insert((process.step, &listener.address)))
        {
            let leak = listener_leak(&process.command, "was still listening", listener);
            findings.push(of_process(leak));
        }
    }
    findings
}

fn listener_leak(command: &str, deed: &str, listener: &Listener) -> Finding {
    let place = if listener.nested { ", in a network namespace of its own" } else { "" };
    let message = format!("`{}` {deed} on {}{place}", brief(command), listener.address);
    Finding::new(FindingKind::ListenerLeak, &listener.address, message)
}

/// A command line on one line of readable length. A finding's subject has all of it.
fn brief(command: &str) -> String {
    const LONGEST: usize = 200;
    let line = command.split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LONGEST) {
        Some((cut, _)) => format!("{}…", &line[..cut]),
        None => line,
    }
}

fn explain(process: &ProcessReport, traced: bool) -> Vec<String> {
    let mut lines = vec![format!(
        "pid {}, {:?} old, {}",
        process.pid,
        Duration::from_millis(process.age_ms),
        process.activity
    )];
    lines.extend(
        process.ancestry.iter().map(|ancestor| format!("started by `{}`", brief(ancestor))),
    );
    if process.left_session {
        lines.push(
            "it is in another session than its step, so signalling the step's group misses it"
                .into(),
        );
    } else if process.left_group {
        lines.push("it is in another process group than its step, so signalling the step's group misses it".into());
    }
    lines.push(match (process.outlived_signals.as_slice(), traced) {
        (_, false) => {
            "with `trace = false`, its ancestry and the signals sent to it are not known".into()
        }
        ([], _) => "nothing signalled it to stop".into(),
        (signals, _) => {
            format!("it was sent {} and lived on; no SIGKILL followed", signals.join(", "))
        }
    });
    if process.ignores_sigterm {
        lines.push("it ignores SIGTERM".into());
    }
    if !process.holds.is_empty() {
        lines.push(format!("it holds the step's {}", process.holds.join(", ")));
    }
    if let Some(first) = process.zombies.first() {
        lines.push(format!(
            "it has not waited for {} of its children, now zombies, such as `{first}`",
            process.zombies.len()
        ));
    }
    lines.extend(
        process.listeners.iter().map(|listener| format!("it listens on {}", listener.address)),
    );
    lines
}

pub(super) fn describe_stuck(stuck: &Stuck) -> Vec<String> {
    let mut lines = Vec::new();
    for process in &stuck.processes {
        lines.push(format!(
            "pid {} `{}` is {}",
            process.pid,
            brief(&process.command),
            process.activity
        ));
        lines.extend(
            process.listeners.iter().map(|listener| format!("  listening on {}", listener.address)),
        );
        lines.extend(
            process.connections.iter().map(|connection| format!("  connected: {connection}")),
        );
    }
    if stuck.process_count > stuck.processes.len() {
        lines.push(format!("and {} more processes", stuck.process_count - stuck.processes.len()));
    }
    lines.extend(
        stuck.connections.iter().map(|connection| format!("open connection: {connection}")),
    );
    lines.extend(stuck.time.iter().map(super::clock::describe));
    lines
}
