//! Who started whom, and who was left.

use std::collections::HashMap;

use crate::journal::process::Exit;
use crate::journal::{Entry, Event, ProcessEvent};
use crate::report::text;

const MOST_SHOWN: usize = 150;
const DEEPEST_INDENT: usize = 12;

pub(super) struct Process {
    pub pid: i32,
    pub command: String,
    pub began_us: u64,
    pub ended_us: Option<u64>,
    pub ending: String,
    /// What it was doing when it should have been gone.
    pub survival: Option<String>,
    pub depth: usize,
    parent: Option<usize>,
    /// It has run a program of its own, and is no longer a copy of its parent.
    has_executed: bool,
}

pub(super) struct Tree {
    /// Each is followed by its descendants.
    pub processes: Vec<Process>,
    pub left_out: usize,
}

impl Tree {
    pub fn new(journal: &[Entry]) -> Self {
        let mut family = Family::default();
        for entry in journal {
            if let Event::Process(event) = &entry.event {
                family.note(entry.at_us, event);
            }
        }
        let count = family.all.len();
        let order = family.in_tree_order(&family.worth_showing());
        let mut all: Vec<Option<Process>> = family.all.into_iter().map(Some).collect();
        let processes: Vec<Process> =
            order.into_iter().filter_map(|index| all.get_mut(index)?.take()).collect();
        Self { left_out: count - processes.len(), processes }
    }
}

impl Process {
    pub fn label(&self) -> String {
        if self.has_executed {
            return self.command.clone();
        }
        let program = self.command.split(' ').next().filter(|program| !program.is_empty());
        program
            .map_or_else(|| "(no program seen)".into(), |program| format!("(a fork of {program})"))
    }
}

/// In the order of their start, so a parent comes before its children.
#[derive(Default)]
struct Family {
    all: Vec<Process>,
    /// Process ids are used again.
    latest: HashMap<i32, usize>,
}

impl Family {
    fn note(&mut self, at_us: u64, event: &ProcessEvent) {
        match event {
            ProcessEvent::ProcessStarted { pid, parent, .. } => {
                self.add(*pid, self.latest.get(parent).copied(), at_us)
            }
            ProcessEvent::ProcessExecuted { pid, command, .. } => {
                self.update(*pid, at_us, |process| {
                    (process.command, process.has_executed) = (text::brief(command, 300), true);
                })
            }
            ProcessEvent::ProcessExited { pid, exit } => self.update(*pid, at_us, |process| {
                (process.ended_us, process.ending) = (Some(at_us), ending(exit));
            }),
            ProcessEvent::ProcessSurvived(report) => self.update(report.pid, at_us, |process| {
                let listening = report
                    .listeners
                    .iter()
                    .map(|listener| format!(", listening on {}", listener.address));
                process.survival = Some(report.activity.clone() + &listening.collect::<String>());
                if process.command.is_empty() {
                    (process.command, process.has_executed) =
                        (text::brief(&report.command, 300), true);
                }
            }),
            _ => {}
        }
    }

    fn add(&mut self, pid: i32, parent: Option<usize>, began_us: u64) {
        let above = parent.and_then(|parent| self.all.get(parent));
        let (command, depth) = above.map_or((String::new(), 0), |above| {
            (above.command.clone(), DEEPEST_INDENT.min(above.depth + 1))
        });
        self.latest.insert(pid, self.all.len());
        self.all.push(Process {
            pid,
            command,
            began_us,
            ended_us: None,
            ending: String::new(),
            survival: None,
            depth,
            parent,
            has_executed: false,
        });
    }

    /// Without a trace, or past the journal's limit, a process turns up that was never seen to start.
    fn update(&mut self, pid: i32, at_us: u64, change: impl FnOnce(&mut Process)) {
        if !self.latest.contains_key(&pid) {
            self.add(pid, None, at_us);
        }
        if let Some(process) = self.latest.get(&pid).and_then(|index| self.all.get_mut(*index)) {
            change(process);
        }
    }

    /// The earliest processes, and however late they came, the survivors with their ancestors.
    fn worth_showing(&self) -> Vec<bool> {
        let mut shown: Vec<bool> = (0..self.all.len()).map(|index| index < MOST_SHOWN).collect();
        let survivors =
            self.all.iter().enumerate().filter(|(_, process)| process.survival.is_some());
        for (survivor, _) in survivors.take(MOST_SHOWN) {
            let mut next = Some(survivor);
            while let Some(index) = next.filter(|index| !shown[*index]) {
                shown[index] = true;
                next = self.all[index].parent;
            }
        }
        shown
    }

    fn in_tree_order(&self, shown: &[bool]) -> Vec<usize> {
        let mut children: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
        for (index, process) in self.all.iter().enumerate().rev().filter(|(index, _)| shown[*index])
        {
            children.entry(process.parent).or_default().push(index);
        }
        let (mut order, mut pending) = (Vec::new(), children.remove(&None).unwrap_or_default());
        while let Some(index) = pending.pop() {
            order.push(index);
            pending.extend(children.remove(&Some(index)).unwrap_or_default());
        }
        order
    }
}

pub(super) fn ending(exit: &Exit) -> String {
    exit.signal.clone().or(exit.exit.map(|code| format!("exit {code}"))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_late_survivor_is_shown_under_its_ancestors() {
        let started = |pid: usize, parent: usize| json!({ "event": "process-started", "pid": pid, "parent": parent });
        let mut events = vec![started(2, 1)];
        events.extend((3..1000).map(|pid| started(pid, 2)));
        events.extend([started(1000, 900), json!({
            "event": "process-survived", "pid": 1000, "command": "sleep 600", "ancestry": [], "age_ms": 1,
            "left_session": false, "left_group": false, "activity": "asleep", "outlived_signals": [],
            "ignores_sigterm": false, "holds": [], "zombies": [], "listeners": [], "connections": [],
        })]);
        let entry = |event| Entry {
            seq: 0,
            at_us: 0,
            jumped_us: 0,
            during: None,
            cause: Default::default(),
            event: serde_json::from_value(event).unwrap(),
        };

        let tree = Tree::new(&events.into_iter().map(entry).collect::<Vec<_>>());

        let last: Vec<_> = tree.processes[MOST_SHOWN..]
            .iter()
            .map(|it| (it.pid, it.depth, it.survival.is_some()))
            .collect();
        assert_eq!(last, [(900, 1, false), (1000, 2, true)]);
        assert_eq!(tree.left_out, 999 - MOST_SHOWN - 2);
    }
}
