//! Follows every descendant with ptrace, so that one that lives a millisecond is seen too.

use std::collections::{HashMap, HashSet};

use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use super::calls::Caller;
use super::procfs::{self, Status};
use super::reads::ReadWatch;
use super::storage::Disks;
use crate::model::StepId;
use crate::sandbox::error::{ALLOW_PTRACE, Context};
use crate::sandbox::protocol::Notice;
use crate::sandbox::sys::{self, Resume};
use crate::sandbox::{ENDING_SIGNALS, PortOwners, Result};

const OPTIONS: Options = Options::PTRACE_O_TRACEFORK
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACECLONE)
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_TRACESECCOMP)
    .union(Options::PTRACE_O_TRACESYSGOOD);
const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;

pub(super) struct ProcessTracer {
    enabled: bool,
    hold_execs: bool,
    ports: PortOwners,
    pub reads: ReadWatch,
    /// By thread id.
    tasks: HashMap<Pid, Task>,
    /// Children whose first stop came before their parent's fork event.
    met_early: HashSet<Pid>,
}

#[derive(Clone, Copy)]
struct Task {
    process: Pid,
    step: Option<StepId>,
}

impl ProcessTracer {
    pub fn new(enabled: bool, hold_execs: bool, ports: PortOwners) -> Self {
        Self {
            enabled,
            hold_execs,
            ports,
            reads: ReadWatch::default(),
            tasks: HashMap::new(),
            met_early: HashSet::new(),
        }
    }

    pub fn adopt(&mut self, pid: Pid, step: StepId) -> Result<()> {
        if self.enabled {
            ptrace::seize(pid, OPTIONS)
                .cannot_with_remedy("trace the step's process", ALLOW_PTRACE)?;
        }
        self.tasks.insert(pid, Task { process: pid, step: Some(step) });
        Ok(())
    }

    pub fn step_of(&self, pid: i32) -> Option<StepId> {
        self.tasks.get(&Pid::from_raw(pid))?.step
    }

    /// Counts all threads of a process to another step, and so the children that it has from now on.
    pub fn reassign(&mut self, pid: i32, step: StepId) {
        let threads = self.tasks.values_mut().filter(|task| task.process.as_raw() == pid);
        threads.for_each(|task| task.step = Some(step));
    }

    pub fn on_exit(&mut self, id: Pid, status: i32) -> Option<Notice> {
        self.reads.forget(id);
        let task = self.tasks.remove(&id)?;
        (task.process == id).then_some(Notice::Exited { pid: id.as_raw(), status })
    }

    /// Notes why a task stopped, and lets it go on as if it had not.
    pub fn on_stop(&mut self, id: Pid, status: i32, disks: &mut Disks) -> Vec<Notice> {
        let mut notices = Vec::new();
        // A parent that is killed in mid-fork never reports its child, so none is waited for.
        if !self.tasks.contains_key(&id) {
            self.met_early.insert(id);
            notices.extend(self.meet(id));
        }
        let (event, signal) = (status >> 16, libc::WSTOPSIG(status));
        let mut deliver = 0;
        match event {
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                let child = other_task(id).filter(|child| !self.met_early.remove(child));
                notices.extend(child.and_then(|child| self.meet(child)));
            }
            libc::PTRACE_EVENT_EXEC => {
                notices.push(self.executed(id));
                notices.extend(self.reads.after_exec(id));
                if self.hold_execs {
                    return notices;
                }
            }
            libc::PTRACE_EVENT_SECCOMP => {
                self.reads.before_call(id);
                notices.extend(self.before_call(id))
            }
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => {
                let _ = sys::resume(id, Resume::Listen);
                return notices;
            }
            0 if signal == SYSCALL_STOP => {
                let process = self.tasks.get(&id).map_or(id, |task| task.process);
                notices.extend(self.reads.after_call(id, process));
                notices.extend(disks.at_syscall(id).map(Notice::Refused))
            }
            0 => {
                deliver = signal;
                notices.extend(self.signalled(id, signal));
            }
            _ => {}
        }
        self.resume(id, deliver, disks);
        notices
    }

    pub fn resume(&self, id: Pid, signal: i32, disks: &Disks) {
        let how = if disks.watches_syscalls() || self.reads.awaits(id) {
            Resume::ToNextSyscall { signal }
        } else {
            Resume::Continue { signal }
        };
        // It fails only if the task was killed meanwhile, and its exit is then the next event.
        let _ = sys::resume(id, how);
    }

    fn meet(&mut self, id: Pid) -> Option<Notice> {
        let status = Status::of(id)?;
        let (process, parent) = (Pid::from_raw(status.number("Tgid")?), status.number("PPid")?);
        let origin = self.tasks.get(&if process == id { Pid::from_raw(parent) } else { process });
        let step = origin.map_or_else(|| procfs::step_of(id), |origin| origin.step);
        self.tasks.insert(id, Task { process, step });
        (process == id).then_some(Notice::Forked { pid: id.as_raw(), parent, step })
    }

    fn executed(&mut self, pid: Pid) -> Notice {
        // A thread that calls exec takes over the process's id, and its own never reports an exit.
        if let Some(former) = other_task(pid).filter(|&former| former != pid) {
            self.tasks.remove(&former);
        }
        let env = procfs::read(pid, "environ").or_else(|| hidden_environment(pid));
        Notice::Executed {
            pid: pid.as_raw(),
            argv: procfs::read(pid, "cmdline").unwrap_or_default().into(),
            env: env.unwrap_or_default().into(),
        }
    }

    fn before_call(&self, thread: Pid) -> Option<Notice> {
        let Task { process, step } = *self.tasks.get(&thread)?;
        Caller { thread, process, step: step? }.before(&sys::filtered_call(thread)?, &self.ports)
    }

    fn signalled(&self, id: Pid, signal: i32) -> Option<Notice> {
        let pid =
            self.tasks.get(&id).filter(|_| ENDING_SIGNALS.contains(&signal))?.process.as_raw();
        Some(Notice::Signalled { pid, signal, sender: sys::signal_sender(id).map(Pid::as_raw) })
    }
}

/// A program that may be executed but not read hides `/proc/PID/environ`, even from its tracer.
fn hidden_environment(pid: Pid) -> Option<Vec<u8>> {
    const ENV_START_AFTER_NAME: usize = 47;
    let stat = procfs::read_text(pid, "stat")?;
    let fields = stat.rsplit_once(')')?.1.split_whitespace();
    let mut addresses = fields.skip(ENV_START_AFTER_NAME).map(str::parse::<usize>);
    let (start, end) = (addresses.next()?.ok()?, addresses.next()?.ok()?);
    let mut bytes = Vec::new();
    for address in (start..end).step_by(size_of::<libc::c_long>()) {
        bytes.extend(ptrace::read(pid, address as _).ok()?.to_ne_bytes());
    }
    bytes.truncate(end.checked_sub(start)?);
    Some(bytes)
}

/// The new child at a fork event, or the former thread id at an exec event.
fn other_task(id: Pid) -> Option<Pid> {
    ptrace::getevent(id).ok().and_then(|id| i32::try_from(id).ok()).map(Pid::from_raw)
}
