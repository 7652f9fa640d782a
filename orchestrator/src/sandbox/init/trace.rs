//! Follows every descendant with ptrace, so that one that lives a millisecond is seen too.

use std::collections::{HashMap, HashSet};

use nix::sys::ptrace::{self, Options};
use nix::unistd::Pid;

use super::calls::Caller;
use super::clock::Clock;
use super::procfs::{self, Status};
use super::reads::ReadWatch;
use super::storage::Disks;
use super::waits::{Stop, Waits};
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
    pub waits: Waits,
    pub clock: Option<Clock>,
}

#[derive(Clone, Copy)]
struct Task {
    process: Pid,
    step: Option<StepId>,
}

impl ProcessTracer {
    pub fn new(
        enabled: bool,
        hold_execs: bool,
        ports: PortOwners,
        waits: Waits,
        clock: Option<Clock>,
    ) -> Self {
        let (tasks, met_early, reads) = Default::default();
        Self { enabled, hold_execs, ports, reads, tasks, met_early, waits, clock }
    }

    pub fn adopt(&mut self, pid: Pid, step: StepId) -> Result<()> {
        if self.enabled {
            ptrace::seize(pid, OPTIONS)
                .cannot_with_remedy("trace the step's process", ALLOW_PTRACE)?;
        }
        self.tasks.insert(pid, Task { process: pid, step: Some(step) });
        if let Some(clock) = &mut self.clock {
            clock.met(pid, pid, Pid::this(), self.waits.offsets);
        }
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
        let task = self.forget(id)?;
        (task.process == id).then_some(Notice::Exited { pid: id.as_raw(), status })
    }

    fn forget(&mut self, id: Pid) -> Option<Task> {
        self.waits.forget(id);
        self.reads.forget(id);
        self.clock.iter_mut().for_each(|clock| clock.forget(id));
        self.tasks.remove(&id)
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
        let process = self.tasks.get(&id).map_or(id, |task| task.process);
        match event {
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                let child = other_task(id);
                let is_new = |child: &Pid| !self.met_early.remove(child);
                notices.extend(child.filter(is_new).and_then(|child| self.meet(child)));
                if let Some(child) = child.filter(|_| event != libc::PTRACE_EVENT_CLONE) {
                    self.waits.expect_signals(id);
                    let offsets = self.waits.offsets;
                    self.clock.iter_mut().for_each(|clock| clock.forked(process, child, offsets));
                }
            }
            libc::PTRACE_EVENT_EXEC => {
                notices.push(self.executed(id));
                notices.extend(self.reads.after_exec(id));
                notices.extend(self.clock_notices());
                if self.hold_execs {
                    return notices;
                }
            }
            libc::PTRACE_EVENT_SECCOMP => {
                self.reads.before_call(id);
                notices.extend(self.before_call(id))
            }
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => {
                self.waits.suspended(id);
                let _ = sys::resume(id, Resume::Listen);
                return notices;
            }
            libc::PTRACE_EVENT_STOP => self.waits.stopped(id, process, Stop::Interrupt),
            0 if signal == SYSCALL_STOP => {
                notices.extend(self.reads.after_call(id, process));
                if disks.watches_syscalls() {
                    notices.extend(disks.at_syscall(id).map(Notice::Refused));
                }
                if self.waits.awaits_return_of(id) && sys::tracee::is_leaving_call(id) {
                    self.waits.stopped(id, process, Stop::AfterCall);
                }
            }
            0 => {
                deliver = signal;
                self.waits.stopped(id, process, Stop::Signal(signal));
                notices.extend(self.signalled(id, signal));
            }
            _ => {}
        }
        self.resume(id, deliver, disks);
        notices
    }

    pub fn resume(&self, id: Pid, signal: i32, disks: &Disks) {
        let how = if disks.watches_syscalls() || self.reads.awaits(id) || self.waits.is_followed(id)
        {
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
        if process == id {
            self.waits.expect_signals(id);
        }
        if let Some(clock) = &mut self.clock {
            clock.met(id, process, Pid::from_raw(parent), self.waits.offsets);
        }
        (process == id).then_some(Notice::Forked { pid: id.as_raw(), parent, step })
    }

    fn executed(&mut self, pid: Pid) -> Notice {
        // A thread that calls exec takes over the process's id, and its own never reports an exit.
        if let Some(former) = other_task(pid).filter(|&former| former != pid) {
            self.forget(former);
        }
        self.waits.forget(pid);
        self.waits.expect_signals(pid);
        if let Some(clock) = &mut self.clock {
            clock.executed(pid, self.waits.offsets);
        }
        let env = procfs::read(pid, "environ").or_else(|| hidden_environment(pid));
        Notice::Executed {
            pid: pid.as_raw(),
            argv: procfs::read(pid, "cmdline").unwrap_or_default().into(),
            env: env.unwrap_or_default().into(),
        }
    }

    pub fn clock_notices(&mut self) -> Vec<Notice> {
        self.clock.iter_mut().flat_map(Clock::new_obstacles).map(Notice::ClockHindered).collect()
    }

    fn before_call(&mut self, thread: Pid) -> Option<Notice> {
        let Task { process, step } = *self.tasks.get(&thread)?;
        let call = sys::filtered_call(thread)?;
        self.waits.before_any_call(thread);
        if let Some(clock) = &mut self.clock
            && clock.before_call(thread, process, call, &mut self.waits)
        {
            return None;
        }
        Caller { thread, process, step: step? }.before(&call, &self.ports)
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
