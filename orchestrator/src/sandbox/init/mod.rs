//! Init: PID 1 of the sandbox. It builds the root, starts and traces the steps, and reaps.
//!
//! It has one thread and one loop, and waits for nothing that a step could hold up. When it ends,
//! for whatever reason, the kernel kills everything else in the sandbox.

mod activity;
mod calls;
mod census;
mod changed;
mod clock;
mod copies;
mod descriptors;
mod errand;
mod files;
mod layers;
mod mounts;
mod networks;
mod old_overlays;
mod procfs;
mod reads;
mod root;
pub mod scan;
mod seccomp;
mod session;
mod setup;
mod sockets;
mod spawn;
mod sql;
pub mod storage;
mod system;
mod trace;
mod waits;

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{WaitId, WaitIdOptions, WaitOptions, wait, waitid};

use self::errand::Errands;
pub use self::procfs::own_step;
use self::spawn::Spawner;
use self::storage::Disks;
use self::trace::ProcessTracer;
use super::channel::{Inbox, Outbox};
use super::clock::wire::duration;
use super::error::Context;
use super::protocol::{Message, Notice, Reply, Request};
use super::sys::SingleThreaded;
use super::{BusyWait, Error, Result};

/// Events handled before the control socket gets a turn, so that a fork bomb can be stopped.
const EVENTS_AT_A_TIME: usize = 64;
/// Notices are written in batches, up to about this many bytes.
const BATCH_BYTES: usize = 64 * 1024;
/// How long the fork or exit of a step's descendant may wait for another message to travel with.
/// Waking backlot for each one takes a processor away from the program.
const LINGER: Duration = Duration::from_millis(5);

struct Init<'a> {
    control: BorrowedFd<'a>,
    outbox: Outbox,
    /// When the outbox must be sent, if it holds anything.
    due: Option<Instant>,
    steps: Spawner,
    tracer: ProcessTracer,
    errands: Errands,
    disks: Disks,
}

pub(super) fn main(process: SingleThreaded, control: BorrowedFd) {
    if let Err(error) = setup::boot(process, control).and_then(Init::serve) {
        // If these last words cannot be delivered, backlot is gone and nobody is left to tell.
        let _ = Outbox::with(&Message::Reply(Err(error)), Vec::new())
            .and_then(|mut outbox| outbox.flush(control));
    }
}

impl Init<'_> {
    /// Returns only on an error, of which the end of the control socket is one.
    fn serve(mut self) -> Result<()> {
        let child_events = SigSet::from(Signal::SIGCHLD);
        child_events.thread_block().cannot("block SIGCHLD")?;
        let child_events =
            SignalFd::with_flags(&child_events, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
                .cannot("watch for SIGCHLD")?;
        let mut inbox = Inbox::default();
        let (mut backlog, mut busy_wait) = (false, BusyWait::default());
        let mut was_woken = false;
        loop {
            let next_duty = self.keep_time()?;
            let now = Instant::now();
            if self.due.take_if(|due| *due <= now).is_some() {
                self.outbox.flush(self.control).cannot("reach backlot")?;
            }
            let mut sources = [
                PollFd::new(&self.control, PollFlags::IN),
                PollFd::new(&child_events, PollFlags::IN),
            ];
            if was_woken {
                busy_wait.spin(&mut sources);
            }
            let patience = [self.due.map(|due| due - now), next_duty].into_iter().flatten().min();
            let patience = if backlog { Some(Duration::ZERO) } else { patience };
            let patience = patience.and_then(|time| Timespec::try_from(time).ok());
            rustix::io::retry_on_intr(|| poll(&mut sources, patience.as_ref()))
                .cannot("wait for events")?;
            let [requested, signalled] = sources.map(|source| !source.revents().is_empty());
            was_woken = requested || signalled;
            if signalled || backlog {
                child_events.read_signal().cannot("read SIGCHLD")?;
                backlog = self.reap_some()?;
            }
            if requested {
                inbox.fill(self.control).cannot("read a request")?;
                while let Some((request, _)) = inbox.take().cannot("read a request")? {
                    let (reply, fds) = match self.answer(request) {
                        Ok((reply, fds)) => (Ok(reply), fds),
                        Err(error) => (Err(error), Vec::new()),
                    };
                    self.send(&Message::Reply(reply), fds)?;
                }
            }
        }
    }

    /// Jumps if it can, and ends what is due. Gives the time until it is to be called again.
    fn keep_time(&mut self) -> Result<Option<Duration>> {
        let ProcessTracer { waits, clock, .. } = &mut self.tracer;
        if let Some(clock) = clock
            && clock.seems_at_rest(waits)
            && self.errands.are_done()
        {
            // What backlot has not been told of is in flight.
            self.due = None;
            self.outbox.flush(self.control).cannot("reach backlot")?;
            clock.try_to_jump(waits, || has_work(self.control)).cannot("move the clock")?;
        }
        let next = [waits.end_due(), clock.as_mut().map(|clock| clock.attend(waits))];
        self.tracer.clock_notices().into_iter().try_for_each(|notice| self.notify(notice))?;
        Ok(next.into_iter().flatten().min().map(duration))
    }

    fn answer(&mut self, request: Request) -> Result<(Reply, Vec<OwnedFd>)> {
        let mut fds = Vec::new();
        match request {
            Request::Spawn(spawn) => {
                self.tracer.reads.watch(&spawn.watch_reads, self.disks.covered());
                let (pid, stdio) =
                    self.steps.spawn(&spawn, |pid| self.tracer.adopt(pid, spawn.step))?;
                let pid = pid.as_raw();
                self.notify(Notice::Forked { pid, parent: 1, step: Some(spawn.step) })?;
                return Ok((Reply::Spawned { pid }, stdio));
            }
            Request::Census => {
                let processes = census::take(&self.steps, |pid| !self.errands.is_running(pid));
                let mut processes = processes.cannot("list the sandbox's processes")?;
                // The mark that a process inherits does not follow a reassignment.
                for process in &mut processes {
                    process.step = self.tracer.step_of(process.pid).or(process.step);
                    let jumped =
                        |clock: &clock::Clock| clock.jumped_in_life_of(Pid::from_raw(process.pid));
                    let jumped = duration(self.tracer.clock.as_ref().map_or(0, jumped));
                    process.age_ms += jumped.as_millis() as u64;
                }
                return Ok((Reply::Census(processes), fds));
            }
            Request::StepOf { pid } => return Ok((Reply::Step(self.tracer.step_of(pid)), fds)),
            Request::Reassign { pid, step } => self.tracer.reassign(pid, step),
            Request::AdjustClock(adjustment) => {
                if let Some(clock) = &mut self.tracer.clock {
                    clock.adjust(&adjustment, &mut self.tracer.waits).cannot("move the clock")?;
                }
            }
            Request::Outlook => {
                let outlook =
                    self.tracer.clock.as_mut().map(|it| it.outlook(&mut self.tracer.waits));
                return Ok((Reply::Outlook(outlook), fds));
            }
            Request::IsDiskFull => {
                let disk = rustix::fs::statvfs("/").cannot("measure the sandbox's disk")?;
                return Ok((Reply::IsDiskFull(disk.f_bavail == 0 || disk.f_favail == 0), fds));
            }
            Request::Signal { pid, group, signal } => {
                send_signal(if group { -pid } else { pid }, signal)?
            }
            Request::Resume { pid } => self.tracer.resume(Pid::from_raw(pid), 0, &self.disks),
            Request::KillAll => {
                send_signal(-1, libc::SIGKILL)?;
                while self.reap_one(WaitOptions::empty())? {}
            }
            Request::ForgetScope(scope) => self.steps.forget_scope(scope),
            Request::Socket { domain, kind } => {
                let (domain, kind) = (AddressFamily::from_raw(domain), SocketType::from_raw(kind));
                let socket = rustix::net::socket_with(
                    domain,
                    kind,
                    SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
                    None,
                );
                fds.push(socket.cannot("make a socket in the sandbox")?);
            }
            Request::ListenAt(path) => {
                let listener = std::os::unix::net::UnixListener::bind(path);
                fds.push(listener.cannot("listen in the sandbox")?.into());
            }
            Request::Errand(errand) => fds.push(self.errands.start(errand, &self.disks)?),
            Request::Storage(request) => self.disks.handle(request).map_err(Error::new)?,
        }
        Ok((Reply::Done, fds))
    }

    /// Returns whether more events may be waiting.
    fn reap_some(&mut self) -> Result<bool> {
        for _ in 0..EVENTS_AT_A_TIME {
            if !self.reap_one(WaitOptions::NOHANG)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns whether there was an event.
    fn reap_one(&mut self, options: WaitOptions) -> Result<bool> {
        let all_tasks = WaitOptions::from_bits_retain(libc::__WALL as u32);
        let (pid, status) = match rustix::io::retry_on_intr(|| wait(options | all_tasks)) {
            Ok(Some((pid, status))) => (Pid::from_raw(pid.as_raw_pid()), status),
            Ok(None) | Err(rustix::io::Errno::CHILD) => return Ok(false),
            Err(error) => return Err(io::Error::from(error)).cannot("wait for the steps"),
        };
        let notices = if status.stopped() {
            self.tracer.on_stop(pid, status.as_raw(), &mut self.disks)
        } else {
            self.errands.forget(pid);
            self.steps.forget_session(pid);
            if self.steps.is_own_process(pid) {
                self.due = Some(Instant::now());
            }
            let problem = self.steps.start_problem(pid);
            let unstartable =
                problem.map(|problem| Notice::Unstartable { pid: pid.as_raw(), problem });
            unstartable.into_iter().chain(self.tracer.on_exit(pid, status.as_raw())).collect()
        };
        notices.into_iter().try_for_each(|notice| self.notify(notice))?;
        Ok(true)
    }

    fn notify(&mut self, notice: Notice) -> Result<()> {
        self.send(&Message::Notice(notice), Vec::new())
    }

    fn send(&mut self, message: &Message, fds: Vec<OwnedFd>) -> Result<()> {
        let due = match message {
            Message::Notice(Notice::Forked { .. } | Notice::Exited { .. }) => {
                Instant::now() + LINGER
            }
            _ => Instant::now(),
        };
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
        let has_fds = !fds.is_empty();
        self.outbox.push(message, fds).cannot("encode a message")?;
        if has_fds || self.outbox.len() > BATCH_BYTES {
            self.outbox.flush(self.control).cannot("reach backlot")?;
        }
        Ok(())
    }
}

/// Whether a request or an event of a process is waiting.
fn has_work(control: BorrowedFd) -> bool {
    let all_tasks = WaitIdOptions::from_bits_retain(libc::__WALL as u32);
    let only_look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    waitid(WaitId::All, only_look | all_tasks).is_ok_and(|event| event.is_some())
        || poll(&mut [PollFd::new(&control, PollFlags::IN)], Some(&Timespec::default())) != Ok(0)
}

fn send_signal(target: i32, signal: i32) -> Result<()> {
    match Signal::try_from(signal).and_then(|signal| kill(Pid::from_raw(target), signal)) {
        Err(Errno::ESRCH) => Ok(()),
        result => result.cannot("send a signal"),
    }
}
