//! Follows init's notices, to know at each moment who is alive and who started them.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::watch;

use super::history::History;
use super::{ending, shown};
use crate::credential::{Exec, Tracer};
use crate::journal::process::signal_name;
use crate::journal::{Journal, ProcessEvent};
use crate::run::standin;
use crate::sandbox::{StartProblem, split_at_nuls};
use crate::scenario::Ending;

/// The journal's share of routine events. Leaks and credentials are found without them.
const JOURNAL_BYTES: usize = 8 << 20;
const BYTES_OF_AN_EVENT: usize = 256;
const MOST_ANCESTORS: usize = 16;
/// Names are kept for this many ended processes, any of which may be a zombie now.
const MOST_ENDED: usize = 8192;

/// A handle; clones share one table.
#[derive(Clone)]
pub struct Processes {
    table: Arc<watch::Sender<Table>>,
    journal: Journal,
    tracer: Tracer,
}

#[derive(Default)]
pub struct Table {
    pub(super) alive: HashMap<i32, Traced>,
    /// Each step's own process.
    pub(super) leaders: HashMap<usize, Leader>,
    pub(super) ended: HashMap<i32, Arc<str>>,
    pub history: Option<History>,
    journal_bytes: usize,
    omitted: u64,
    changes: u64,
}

#[derive(Clone, Default)]
pub(super) struct Traced {
    pub step: Option<usize>,
    pub command: Arc<str>,
    /// Nearest first.
    pub ancestry: Vec<Arc<str>>,
    pub signals: Vec<i32>,
    /// How many times it and its ancestors have called `exec`.
    pub execs: u32,
}

pub(super) struct Leader {
    pub pid: i32,
    pub ending: Option<Ending>,
    pub problem: Option<StartProblem>,
}

impl Processes {
    /// A `history` of every process is only worth its memory if a check will read it.
    pub fn new(journal: Journal, tracer: Tracer, keep_history: bool) -> Self {
        let table = Table { history: keep_history.then(History::default), ..Table::default() };
        Self { table: Arc::new(watch::Sender::new(table)), journal, tracer }
    }

    pub fn forked(&self, pid: i32, parent: i32, step: Option<usize>) {
        self.update(0, ProcessEvent::ProcessStarted { pid, parent, step }, |table| {
            let mut child = Traced { step, ..Traced::default() };
            if let Some(parent) = table.alive.get(&parent) {
                (child.command, child.execs) = (parent.command.clone(), parent.execs);
                child.ancestry = std::iter::once(&parent.command)
                    .chain(&parent.ancestry)
                    .take(MOST_ANCESTORS)
                    .cloned()
                    .collect();
            }
            table.alive.insert(pid, child);
            if let Some(step) = step {
                table.leaders.entry(step).or_insert(Leader { pid, ending: None, problem: None });
            }
            table.history.iter_mut().for_each(|history| history.forked(pid, parent));
        });
    }

    /// Returns the command line, unmasked.
    pub fn executed(&self, pid: i32, argv: &[u8], env: Bytes) -> String {
        let command = standin::as_invoked(split_at_nuls(argv).join(" "));
        let masked = shown(&command, self.journal.masker());
        let mut exec =
            Exec { step: None, is_own_process: false, generation: 0, argv, environ: &env };
        self.update(
            masked.len(),
            ProcessEvent::ProcessExecuted { pid, command: masked.clone() },
            |table| {
                exec.is_own_process = table.leader_mut(pid).is_some();
                let process = table.alive.entry(pid).or_default();
                (exec.step, exec.generation) = (process.step, process.execs);
                (process.command, process.execs) = (masked.into(), process.execs.saturating_add(1));
                table.history.iter_mut().for_each(|history| history.executed(pid, &command, &env));
            },
        );
        self.tracer.exec(&exec);
        command
    }

    pub fn signalled(&self, pid: i32, signal: i32, sender: Option<i32>) {
        self.update(
            0,
            ProcessEvent::ProcessSignalled { pid, signal: signal_name(signal), sender },
            |table| {
                if let Some(process) =
                    table.alive.get_mut(&pid).filter(|process| !process.signals.contains(&signal))
                {
                    process.signals.push(signal);
                }
            },
        );
    }

    pub fn unstartable(&self, pid: i32, problem: StartProblem) {
        self.table.send_modify(|table| {
            table
                .leader_mut(pid)
                .into_iter()
                .for_each(|leader| leader.problem = Some(problem.clone()))
        });
    }

    pub fn exited(&self, pid: i32, wait_status: i32) {
        let ending = ending(wait_status);
        self.update(0, ProcessEvent::ProcessExited { pid, exit: ending.into() }, |table| {
            table.leader_mut(pid).into_iter().for_each(|leader| leader.ending = Some(ending));
            if table.ended.len() == MOST_ENDED {
                table.ended.clear();
            }
            table.ended.extend(table.alive.remove(&pid).map(|process| (pid, process.command)));
            table.history.iter_mut().for_each(|history| history.exited(pid));
        });
    }

    pub fn read<T>(&self, look: impl FnOnce(&Table) -> T) -> T {
        look(&self.table.borrow())
    }

    pub(super) async fn wait_for<T>(&self, look: impl Fn(&Table) -> Option<T>) -> T {
        let mut changes = self.table.subscribe();
        loop {
            if let Some(found) = look(&changes.borrow_and_update()) {
                return found;
            }
            // The sender is `self.table`, so this cannot fail.
            let _ = changes.changed().await;
        }
    }

    /// The steps whose own process is alive, with its id.
    pub fn running_steps(&self) -> Vec<(usize, i32)> {
        self.read(|table| {
            table
                .leaders
                .iter()
                .filter(|(_, leader)| leader.ending.is_none())
                .map(|(&step, leader)| (step, leader.pid))
                .collect()
        })
    }

    /// While no process is alive, a number that stays the same until one has run.
    pub fn idle_since(&self) -> Option<u64> {
        self.read(|table| table.alive.is_empty().then_some(table.changes))
    }

    /// Says in the journal what was left out of it.
    pub fn finish(&self) {
        let count = self.read(|table| table.omitted);
        if count > 0 {
            self.journal.record(ProcessEvent::ProcessEventsOmitted { count });
        }
    }

    fn update(&self, text_bytes: usize, event: ProcessEvent, change: impl FnOnce(&mut Table)) {
        self.table.send_modify(|table| {
            table.journal_bytes =
                table.journal_bytes.saturating_add(BYTES_OF_AN_EVENT + text_bytes);
            if table.journal_bytes <= JOURNAL_BYTES {
                self.journal.record(event);
            } else {
                table.omitted += 1;
            }
            table.changes += 1;
            change(table);
        });
    }
}

impl Table {
    fn leader_mut(&mut self, pid: i32) -> Option<&mut Leader> {
        self.leaders.values_mut().find(|leader| leader.pid == pid && leader.ending.is_none())
    }
}
