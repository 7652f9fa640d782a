//! Each program that a step's process starts: a moment at which the step surely has a child.

use std::collections::HashMap;

use super::{Point, Worth, is_open_to_faults, number, table, text};
use crate::journal::{Entry, Event, ProcessEvent};
use crate::model::Glob;
use crate::scenario::Plan;
use crate::sweep::fault::Kind::{CtrlC, Hangup, Sigkill, Sigterm};

const INIT: i32 = 1;

pub fn find(plan: &Plan, journal: &[Entry]) -> Vec<Point> {
    // The running steps by their own process, and the step of each other process.
    let (mut running, mut descendants) = (HashMap::new(), HashMap::new());
    let mut commands = Vec::new();
    let mut points = Vec::new();
    for entry in journal {
        let Event::Process(event) = &entry.event else {
            continue;
        };
        match event {
            ProcessEvent::ProcessStarted { pid, parent, step: Some(step) } => {
                let processes = if *parent == INIT { &mut running } else { &mut descendants };
                processes.insert(*pid, *step);
            }
            ProcessEvent::ProcessExited { pid, .. } => {
                _ = (running.remove(pid), descendants.remove(pid))
            }
            ProcessEvent::ProcessExecuted { pid, command } => {
                commands.push(command.as_str());
                let step =
                    descendants.get(pid).filter(|&step| running.values().any(|it| it == step));
                let step = step.filter(|&&step| is_open_to_faults(plan, Some(step)));
                points.extend(
                    step.and_then(|&step| point(entry, &plan.steps.get(step)?.name, &commands)),
                );
            }
            _ => {}
        }
    }
    points
}

/// The program's name identifies it; its folder and arguments may change from run to run.
fn point(entry: &Entry, step: &str, commands: &[&str]) -> Option<Point> {
    let command = commands.last()?;
    let name = program_name(command);
    let folder = if command.split(' ').next() == Some(name) { "" } else { "*/" };
    let arguments = if command.contains(' ') { " *" } else { "" };
    let glob = Glob::new(&format!("{folder}{}{arguments}", Glob::escape(name))).ok()?;
    let count =
        |counts: &dyn Fn(&str) -> bool| commands.iter().filter(|it| counts(it)).count() as u64;

    let nth = count(&|command| glob.is_match(command));
    let after = table([("exec", text(glob.as_str())), ("nth", number(nth))]);
    let aim = table([("step", text(step)), ("after", after.into())]);
    let ordinal = count(&|command| program_name(command) == name);
    Some(Point::new(
        entry,
        format!("step {step} starts {name}"),
        ordinal,
        aim,
        &[Sigterm, Sigkill, CtrlC, Hangup],
        Worth::Process,
    ))
}

fn program_name(command: &str) -> &str {
    let program = command.split(' ').next().unwrap_or_default();
    program.rsplit('/').next().unwrap_or_default()
}
