//! Follows init's notices, to know at each moment who is alive and who started them.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::history::History;
use super::{Console, ending, shown, stand_in};
use crate::credential::{CredentialTracer, Exec, Lineage};
use crate::journal::process::{Listener, runs, signal_name};
use crate::journal::{Journal, ProcessEvent};
use crate::model::{Ending, ScopeId, StepId};
use crate::sandbox::{Socket, StartProblem, split_at_nuls};
use crate::scan::Masker;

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
    table: Arc<Mutex<Table>>,
    changed: Arc<Notify>,
    masker: Masker,
    tracer: CredentialTracer,
}

pub struct Table {
    pub(super) alive: HashMap<i32, Traced>,
    /// Each step's own process.
    pub(super) leaders: HashMap<StepId, Leader>,
    pub(super) ended: HashMap<i32, Arc<str>>,
    root: Account,
    /// Of the other open scopes.
    accounts: HashMap<ScopeId, Account>,
    changes: u64,
    is_traced: bool,
    keeps_history: bool,
}

/// What is kept for one scope.
struct Account {
    journal: Journal,
    history: Option<History>,
    /// Of the steps that have a process, by index.
    step_names: HashMap<usize, String>,
    /// Of those that have a terminal, by index.
    consoles: HashMap<usize, Console>,
    /// The shell commands that fakes have issued, and that no process has run yet. Masked.
    expected: Vec<String>,
    journal_bytes: usize,
    omitted: u64,
}

#[derive(Clone, Default)]
pub(super) struct Traced {
    pub step: Option<StepId>,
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
    /// A history of every process is only worth its memory if a check will read it.
    pub fn new(root: &Journal, tracer: CredentialTracer, is_traced: bool, history: bool) -> Self {
        let keeps_history = is_traced && history;
        let table = Table {
            alive: HashMap::new(),
            leaders: HashMap::new(),
            ended: HashMap::new(),
            root: Account::new(root, keeps_history),
            accounts: HashMap::new(),
            changes: 0,
            is_traced,
            keeps_history,
        };
        Self {
            table: Arc::new(Mutex::new(table)),
            changed: Arc::default(),
            masker: root.masker().clone(),
            tracer,
        }
    }

    pub fn open_scope(&self, journal: &Journal) {
        self.change(|table| {
            table.accounts.insert(journal.scope(), Account::new(journal, table.keeps_history))
        });
    }

    /// Says in the scope's journal what was left out of it. Call it when its processes are dead.
    pub fn close_scope(&self, scope: ScopeId) {
        self.change(|table| {
            let Account { journal, omitted, .. } = table.account(Some(scope));
            if *omitted > 0 {
                journal.record(ProcessEvent::ProcessEventsOmitted { count: *omitted });
            }
            table.accounts.remove(&scope);
            table.leaders.retain(|step, _| step.scope != scope);
            if table.alive.is_empty() {
                table.ended.clear();
            }
        });
    }

    pub fn are_traced(&self) -> bool {
        self.read(|table| table.is_traced)
    }

    pub(super) fn step_begins(&self, step: StepId, name: &str) {
        let name = name.to_owned();
        self.change(|table| table.account(Some(step.scope)).step_names.insert(step.index, name));
    }

    /// Gives the step that the process was counted to, if it is alive.
    pub fn reassign(&self, pid: i32, step: StepId) -> Option<StepId> {
        self.change(|table| table.alive.get_mut(&pid)?.step.replace(step))
    }

    /// The processes that the trace counts to a step, each with its masked command line.
    pub fn of_step(&self, step: StepId) -> Vec<(i32, Arc<str>)> {
        self.read(|table| {
            let own = table.alive.iter().filter(|(_, process)| process.step == Some(step));
            own.map(|(&pid, process)| (pid, Arc::clone(&process.command))).collect()
        })
    }

    pub(super) fn add_console(&self, step: StepId, console: Console) {
        self.change(|table| table.account(Some(step.scope)).consoles.insert(step.index, console));
    }

    /// The step's terminal, if it has one.
    pub fn console(&self, step: StepId) -> Option<Console> {
        self.change(|table| table.account(Some(step.scope)).consoles.get(&step.index).cloned())
    }

    pub fn forked(&self, pid: i32, parent: i32, step: Option<StepId>) {
        self.change(|table| {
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
            if let Some(step) = step.filter(|step| step.position().is_some()) {
                table.leaders.entry(step).or_insert(Leader { pid, ..Leader::default() });
            }
            let account = table.account_of_process(pid);
            let step = step.and_then(StepId::position);
            account.record(0, ProcessEvent::ProcessStarted { pid, parent, step });
            account.history.iter_mut().for_each(|history| history.forked(pid, parent));
        });
    }

    /// Returns the command line, unmasked, and the step of the process.
    pub fn executed(&self, pid: i32, argv: &[u8], env: Bytes) -> (String, Option<StepId>) {
        let command = stand_in::as_invoked(split_at_nuls(argv).join(" "));
        let masked = shown(&command, &self.masker);
        let exec = self.change(|table| {
            let is_own_process = table.leader_mut(pid).is_some();
            let process = table.alive.entry(pid).or_default();
            let (step, generation) = (process.step, process.execs);
            (process.command, process.execs) =
                (masked.as_str().into(), generation.saturating_add(1));

            let by = process.lineage();

            let account = table.account_of_process(pid);
            let event = ProcessEvent::ProcessExecuted { pid, command: masked.clone() };
            // The audit must find an expected command in the journal, however full that is.
            match account.expected.extract_if(.., |it| runs(&masked, it)).count() {
                0 => account.record(masked.len(), event),
                _ => _ = account.journal.record(event),
            }
            account.history.iter_mut().for_each(|history| history.executed(pid, &command, &env));
            Exec { step, is_own_process, generation, command: &command, argv, environ: &env, by }
        });
        self.tracer.exec(&exec);
        let step = exec.step;
        (command, step)
    }

    /// Empty if the process has ended.
    pub fn lineage(&self, pid: i32) -> Lineage {
        self.read(|table| table.alive.get(&pid).map(Traced::lineage).unwrap_or_default())
    }

    /// The process has a watched file open for reading.
    pub fn reading(&self, pid: i32, path: &Path, content: Option<&[u8]>) {
        let process = self.read(|table| table.alive.get(&pid).cloned()).unwrap_or_default();
        self.tracer.read(process.step, process.lineage(), path, content);
    }

    pub fn hid_reads(&self, pid: i32) {
        let process = self.read(|table| table.alive.get(&pid).cloned()).unwrap_or_default();
        self.tracer.hid_reads(process.step, &process.command);
    }

    pub fn writing(&self, pid: i32, path: &Path) {
        self.tracer.wrote(self.lineage(pid), path);
    }

    pub fn signalled(&self, pid: i32, signal: i32, sender: Option<i32>) {
        self.change(|table| {
            let event = ProcessEvent::ProcessSignalled { pid, signal: signal_name(signal), sender };
            table.account_of_process(pid).record(0, event);
            if let Some(process) =
                table.alive.get_mut(&pid).filter(|process| !process.signals.contains(&signal))
            {
                process.signals.push(signal);
            }
        });
    }

    pub fn unstartable(&self, pid: i32, problem: StartProblem) {
        self.change(|table| {
            if let Some(leader) = table.leader_mut(pid) {
                leader.problem = Some(problem);
            }
        });
    }

    pub fn exited(&self, pid: i32, wait_status: i32) {
        let ending = ending(wait_status);
        self.change(|table| {
            let account = table.account_of_process(pid);
            account.record(0, ProcessEvent::ProcessExited { pid, exit: ending.into() });
            account.history.iter_mut().for_each(|history| history.exited(pid));
            table.leader_mut(pid).into_iter().for_each(|leader| leader.ending = Some(ending));
            if table.ended.len() == MOST_ENDED {
                table.ended.clear();
            }
            table.ended.extend(table.alive.remove(&pid).map(|process| (pid, process.command)));
        });
    }

    /// A fake has told a client in this scope to run a shell command.
    pub fn expect(&self, scope: ScopeId, command: &str) {
        let command = self.masker.text(command).into_owned();
        self.change(|table| {
            let expected = &mut table.account(Some(scope)).expected;
            if expected.len() == MOST_EXPECTED {
                expected.remove(0);
            }
            expected.push(command);
        });
    }

    /// As a sentence that names the process.
    pub fn describe(&self, obstacle: &crate::sandbox::Obstacle) -> String {
        let command = |pid| self.read(|table| Some(table.alive.get(&pid)?.command.clone()));
        let subject = obstacle.pid.map(|pid| {
            format!("pid {pid} `{}` ", super::shorten(&command(pid).unwrap_or_default(), 200))
        });
        subject.unwrap_or_default() + &obstacle.why
    }

    pub fn listening(&self, pid: i32, socket: &Socket) {
        let process = self.read(|table| table.alive.get(&pid).cloned());
        if let Some(Traced { step: Some(step), command, .. }) = process {
            let listener = Listener { address: socket.to_string(), nested: socket.nested };
            self.saw_listener(step, &command, listener);
        }
    }

    /// Records the listener if it is a new one of a step that has been audited.
    pub(super) fn saw_listener(&self, step: StepId, command: &str, listener: Listener) {
        self.change(|table| {
            let known = table.leaders.get_mut(&step).and_then(|leader| leader.listeners.as_mut());
            let known = known.filter(|known| known.len() < MOST_LATE_LISTENERS);
            if known.is_some_and(|known| known.insert(listener.address.clone())) {
                let command = command.to_owned();
                let event = ProcessEvent::ListenerOpened { step: step.index, command, listener };
                table.account(Some(step.scope)).journal.record(event);
            }
        });
    }

    /// The step's audit found survivors, with these listeners. Any further one is a leak too.
    pub(super) fn left_survivors(&self, step: StepId, listeners: HashSet<String>) {
        self.change(|table| {
            if let Some(leader) = table.leaders.get_mut(&step) {
                leader.listeners = Some(listeners);
            }
        });
    }

    /// Call it before a power loss kills the processes.
    pub fn power_fails(&self) {
        self.change(|table| {
            for leader in table.leaders.values_mut() {
                leader.lost_power |= leader.ending.is_none();
            }
        });
    }

    /// The steps of which no process is left.
    pub fn steps_that_are_over(&self) -> HashSet<StepId> {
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
        look(&self.table.lock())
    }

    pub(super) async fn wait_for<T>(&self, look: impl Fn(&Table) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = self.read(&look) {
                return found;
            }
            changed.await;
        }
    }

    /// The steps whose own process is alive, each with its name and the id of that process.
    pub fn running_steps(&self) -> Vec<(StepId, String, i32)> {
        self.read(|table| {
            let running = table.leaders.iter().filter(|(_, leader)| leader.ending.is_none());
            let named = running.filter_map(|(&step, leader)| {
                let name = table.account_of(step.scope).step_names.get(&step.index)?;
                Some((step, name.clone(), leader.pid))
            });
            named.collect()
        })
    }

    /// While the trace shows no process alive, a number that stays the same until one has run.
    pub fn idle_since(&self) -> Option<u64> {
        self.read(|table| (table.is_traced && table.alive.is_empty()).then_some(table.changes))
    }

    /// Wakes whoever waits for the table.
    fn change<T>(&self, change: impl FnOnce(&mut Table) -> T) -> T {
        let mut table = self.table.lock();
        let output = change(&mut table);
        drop(table);
        self.changed.notify_waiters();
        output
    }
}

impl Traced {
    fn lineage(&self) -> Lineage {
        std::iter::once(&self.command).chain(&self.ancestry).cloned().collect()
    }
}

impl Account {
    fn new(journal: &Journal, keeps_history: bool) -> Self {
        Self {
            journal: journal.clone(),
            history: keeps_history.then(History::default),
            step_names: HashMap::new(),
            consoles: HashMap::new(),
            expected: Vec::new(),
            journal_bytes: 0,
            omitted: 0,
        }
    }

    fn record(&mut self, text_bytes: usize, event: ProcessEvent) {
        self.journal_bytes = self.journal_bytes.saturating_add(BYTES_OF_AN_EVENT + text_bytes);
        if self.journal_bytes <= JOURNAL_BYTES {
            self.journal.record(event);
        } else {
            self.omitted += 1;
        }
    }
}

impl Table {
    /// Every process that the scope ever had, if that is kept.
    pub fn history(&self, scope: ScopeId) -> Option<&History> {
        self.account_of(scope).history.as_ref()
    }

    fn account_of(&self, scope: ScopeId) -> &Account {
        self.accounts.get(&scope).unwrap_or(&self.root)
    }

    fn account(&mut self, scope: Option<ScopeId>) -> &mut Account {
        scope.and_then(|scope| self.accounts.get_mut(&scope)).unwrap_or(&mut self.root)
    }

    /// For recording that a process did something, which ends an idle time.
    fn account_of_process(&mut self, pid: i32) -> &mut Account {
        self.changes += 1;
        self.account(self.alive.get(&pid).and_then(|process| Some(process.step?.scope)))
    }

    fn leader_mut(&mut self, pid: i32) -> Option<&mut Leader> {
        self.leaders.values_mut().find(|leader| leader.pid == pid && leader.ending.is_none())
    }
}
