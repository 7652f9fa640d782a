//! Follows init's notices, to know at each moment who is alive and who started them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::watch;

use super::history::History;
use super::{ending, shown};
use crate::credential::{Exec, Tracer};
use crate::journal::process::{Listener, runs, signal_name};
use crate::journal::{Journal, ProcessEvent};
use crate::run::standin;
use crate::sandbox::{Socket, StartProblem, split_at_nuls};
use crate::scenario::Ending;

/// The journal's share of routine events. Leaks and credentials are found without them.
const JOURNAL_BYTES: usize = 8 << 20;
const BYTES_OF_AN_EVENT: usize = 256;
const MOST_ANCESTORS: usize = 16;
/// Names are kept for this many ended processes, any of which may be a zombie now.
const MOST_ENDED: usize = 8192;
/// Of one step. A survivor that opens more has been shown to leak them.
const MOST_LATE_LISTENERS: usize = 1000;
/// A client that runs none of the commands that a fake issues must not make each `exec` slow.
const MOST_EXPECTED: usize = 256;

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
    /// The shell commands that fakes have issued, and that no process has run yet. Masked.
    expected: Vec<String>,
    journal_bytes: usize,
    omitted: u64,
    changes: u64,
    is_traced: bool,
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

#[derive(Default)]
pub(super) struct Leader {
    pub pid: i32,
    pub ending: Option<Ending>,
    pub problem: Option<StartProblem>,
    /// It was alive when the power failed.
    pub lost_power: bool,
    /// Set once the step has been audited and has left survivors: what they were seen to listen on.
    pub listeners: Option<HashSet<String>>,
}

impl Processes {
    /// A `history` of every process is only worth its memory if a check will read it.
    pub fn new(journal: Journal, tracer: Tracer, is_traced: bool, keep_history: bool) -> Self {
        let table = Table {
            history: (is_traced && keep_history).then(History::default),
            is_traced,
            ..Table::default()
        };
        Self { table: Arc::new(watch::Sender::new(table)), journal, tracer }
    }

    pub fn forked(&self, pid: i32, parent: i32, step: Option<usize>) {
        self.update(Some(0), ProcessEvent::ProcessStarted { pid, parent, step }, |table| {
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
                table.leaders.entry(step).or_insert(Leader { pid, ..Leader::default() });
            }
            table.history.iter_mut().for_each(|history| history.forked(pid, parent));
        });
    }

    /// Returns the command line, unmasked.
    pub fn executed(&self, pid: i32, argv: &[u8], env: Bytes) -> String {
        let command = standin::as_invoked(split_at_nuls(argv).join(" "));
        let masked = shown(&command, self.journal.masker());
        let mut exec = Exec {
            step: None,
            is_own_process: false,
            generation: 0,
            command: &command,
            argv,
            environ: &env,
        };
        // The audit must find it in the journal, so it is recorded however full that is.
        let mut is_expected = false;
        self.table.send_if_modified(|table| {
            is_expected = table.expected.extract_if(.., |it| runs(&masked, it)).count() > 0;
            false
        });
        self.update(
            (!is_expected).then_some(masked.len()),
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
            Some(0),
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
        self.update(Some(0), ProcessEvent::ProcessExited { pid, exit: ending.into() }, |table| {
            table.leader_mut(pid).into_iter().for_each(|leader| leader.ending = Some(ending));
            if table.ended.len() == MOST_ENDED {
                table.ended.clear();
            }
            table.ended.extend(table.alive.remove(&pid).map(|process| (pid, process.command)));
            table.history.iter_mut().for_each(|history| history.exited(pid));
        });
    }

    /// A fake has told its client to run this shell command.
    pub fn expect(&self, command: &str) {
        let command = self.journal.masker().text(command).into_owned();
        self.table.send_modify(|table| {
            if table.expected.len() == MOST_EXPECTED {
                table.expected.remove(0);
            }
            table.expected.push(command);
        });
    }

    pub fn listening(&self, pid: i32, socket: &Socket) {
        let process = self.read(|table| table.alive.get(&pid).cloned());
        if let Some(Traced { step: Some(step), command, .. }) = process {
            let listener = Listener { address: socket.to_string(), nested: socket.nested };
            self.saw_listener(step, &command, listener);
        }
    }

    /// Records the listener if it is a new one of a step that has been audited.
    pub(super) fn saw_listener(&self, step: usize, command: &str, listener: Listener) {
        self.table.send_if_modified(|table| {
            let known = table.leaders.get_mut(&step).and_then(|leader| leader.listeners.as_mut());
            let known = known.filter(|known| known.len() < MOST_LATE_LISTENERS);
            if known.is_some_and(|known| known.insert(listener.address.clone())) {
                let command = command.to_owned();
                self.journal.record(ProcessEvent::ListenerOpened { step, command, listener });
            }
            false
        });
    }

    /// The step's audit found survivors, with these listeners. Any further one is a leak too.
    pub(super) fn left_survivors(&self, step: usize, listeners: HashSet<String>) {
        self.table.send_modify(|table| {
            if let Some(leader) = table.leaders.get_mut(&step) {
                leader.listeners = Some(listeners);
            }
        });
    }

    /// Call it before a power loss kills the processes.
    pub fn power_fails(&self) {
        self.table.send_modify(|table| {
            for leader in table.leaders.values_mut() {
                leader.lost_power |= leader.ending.is_none();
            }
        });
    }

    /// The steps of which no process is left.
    pub fn steps_that_are_over(&self) -> HashSet<usize> {
        self.read(|table| {
            let alive: HashSet<_> = table.alive.values().filter_map(|it| it.step).collect();
            let ended = table.leaders.iter().filter(|(_, leader)| leader.ending.is_some());
            // Without the trace, nothing says when survivors end.
            let is_over = |leader: &Leader| table.is_traced || leader.listeners.is_none();
            let over = ended.filter(|(step, leader)| !alive.contains(step) && is_over(leader));
            over.map(|(&step, _)| step).collect()
        })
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

    /// Without `text_bytes`, the event is recorded even if the journal has had its fill.
    fn update(
        &self,
        text_bytes: Option<usize>,
        event: ProcessEvent,
        change: impl FnOnce(&mut Table),
    ) {
        self.table.send_modify(|table| {
            table.journal_bytes =
                table.journal_bytes.saturating_add(BYTES_OF_AN_EVENT + text_bytes.unwrap_or(0));
            if table.journal_bytes <= JOURNAL_BYTES || text_bytes.is_none() {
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
