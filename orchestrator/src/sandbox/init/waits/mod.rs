//! Keeps blocked calls from noticing the trace, and ends timed ones at their deadline.
//!
//! The kernel wakes a traced thread even for a signal that it ignores, and init interrupts threads
//! whose deadline has come. Either way the thread stops with its call cut short. If the call's time
//! is over, it gets the result of a timeout. Otherwise it goes on as if nothing had happened.

pub mod numbers;
mod onsets;
pub mod registers;
pub mod time;
pub mod timed;
mod transfer;

use std::collections::HashMap;

use nix::sys::ptrace;
use nix::unistd::Pid;

use self::onsets::{Onset, Onsets};
use self::registers::Registers;
use self::time::{Family, KernelClock, Offsets};
use self::timed::{Wait, timed_call};
use self::transfer::Transfer;
use super::descriptors::{self, Kind};
use super::procfs::{self, Status};
use crate::sandbox::clock::probe::parse_call;
use crate::sandbox::clock::wire::{Nanos, SECOND};
use crate::sandbox::sys::Call;

const INTERRUPTED: i64 = -(libc::EINTR as i64);
/// The kernel's own results for a call that it makes again, unless a signal's handler runs.
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;
const RESTART_UNLESS_HANDLED: i64 = -514;
const RESTART_FROM_SAVED_STATE: i64 = -516;
const IGNORED_BY_DEFAULT: [i32; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];
const FIRST_RETRY: Nanos = 100_000;

/// Why a thread has stopped, other than before a call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Interrupt,
    AfterCall,
    Signal(i32),
}

/// What a stop would mean to the thread's call without the trace.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Nothing,
    Handler,
    /// Job control, or the end of the process.
    Other,
}

#[derive(Default)]
pub struct Waits {
    pub offsets: Offsets,
    threads: HashMap<Pid, Thread>,
    onsets: Onsets,
}

#[derive(Default)]
struct Thread {
    /// Its last timed call. Unless the thread is followed, that may be long over.
    wait: Option<Wait>,
    /// The sleep that `wait` belongs to, if the thread did not stop at its start.
    onset: Option<Onset>,
    /// The kernel's timer is not right, so init must end the wait.
    is_late: bool,
    /// How long after the deadline to look again, since the thread was running.
    retry: Nanos,
    is_interrupted: bool,
    /// It is to stop after its call.
    is_followed: bool,
    /// Its next call continues `wait`.
    is_restarting: bool,
    /// The call was given a far deadline in place of its own.
    has_far_deadline: bool,
    is_stopped: bool,
    was_stopped: bool,
    transfer: Option<Transfer>,
}

impl Waits {
    fn now(&self) -> Nanos {
        self.offsets.now(KernelClock::MONOTONIC)
    }

    /// Signals for a process go to its first thread, and `SIGCHLD` to the one that forked.
    pub fn expect_signals(&mut self, thread: Pid) {
        self.onsets.watch(thread);
    }

    pub fn forget(&mut self, thread: Pid) {
        self.threads.remove(&thread);
        self.onsets.forget(thread);
    }

    pub fn is_followed(&self, thread: Pid) -> bool {
        self.threads.get(&thread).is_some_and(|thread| thread.is_followed)
    }

    /// Whether its stop after a call is of any concern here.
    pub fn awaits_return_of(&self, thread: Pid) -> bool {
        self.threads.get(&thread).is_some_and(|it| it.is_followed || it.is_interrupted)
    }

    /// At a filter's stop, whichever call it is for.
    pub fn before_any_call(&mut self, id: Pid) {
        if let Some(thread) = self.threads.get_mut(&id) {
            // This stop has used the interrupt up, but the call will still be cut short by it.
            thread.is_followed |= std::mem::take(&mut thread.is_interrupted);
        }
    }

    /// Notes the deadline of a timed call. `far_deadline` is the address of a `timespec` that never
    /// comes.
    pub fn before_timed_call(&mut self, id: Pid, call: Call, far_deadline: Option<u64>) {
        let thread = self.threads.entry(id).or_default();
        let is_restarting = std::mem::take(&mut thread.is_restarting);
        if !is_restarting || thread.wait.is_none_or(|wait| !wait.is(&call)) {
            thread.begin(Wait::in_arguments(id, call, self.offsets), None);
        }
        let Some(wait) = thread.wait.filter(|wait| wait.is_absolute) else { return };
        thread.is_late = true;
        // The program's wall clock can be behind the kernel's, which would end the wait early.
        if wait.deadline.clock.family() == Family::Wall
            && let (Some(far), Some(timed)) = (far_deadline, timed_call(call.number))
            && let Some(mut registers) = Registers::of(id)
        {
            let mut arguments = call.arguments;
            arguments[timed.argument] = far;
            registers.set_arguments(arguments);
            registers.store();
            (thread.has_far_deadline, thread.is_followed) = (true, true);
        }
    }

    /// The thread has been found asleep in `call`, which `is_on_socket` or not.
    pub fn found_asleep(&mut self, id: Pid, process: Pid, call: &Call, is_on_socket: bool) {
        let (now, thread) = (self.now(), self.threads.entry(id).or_default());
        if thread.is_followed && thread.wait.is_some() {
            return;
        }
        if is_on_socket {
            let wait = Wait::on_socket(process, *call, self.offsets);
            let onset = wait.and_then(|_| Onset::of(id, now));
            thread.begin(wait.filter(|_| onset.is_some()), onset);
        } else {
            thread.wait.take_if(|wait| !wait.is(call));
        }
    }

    /// Job control has stopped the thread.
    pub fn suspended(&mut self, id: Pid) {
        let thread = self.threads.entry(id).or_default();
        (thread.is_stopped, thread.was_stopped, thread.is_interrupted) = (true, true, false);
    }

    /// The first thread of a process is reported only with the last, but waits no more.
    pub fn found_ended(&mut self, id: Pid) {
        self.threads.remove(&id);
    }

    /// Decides how the call goes on that the thread was in, if any.
    pub fn stopped(&mut self, id: Pid, process: Pid, stop: Stop) {
        let mut thread = match self.threads.remove(&id) {
            Some(thread) => thread,
            None if matches!(stop, Stop::Signal(_)) => Thread::default(),
            None => return,
        };
        if let Some(mut registers) = Registers::of(id) {
            let before = registers;
            self.settle(&mut thread, process, stop, &mut registers);
            if registers != before {
                registers.store();
            }
        }
        self.threads.insert(id, thread);
    }

    fn settle(&mut self, thread: &mut Thread, process: Pid, stop: Stop, registers: &mut Registers) {
        let id = registers.thread;
        let is_ours = std::mem::take(&mut thread.is_interrupted) || stop == Stop::Interrupt;
        let is_continued = std::mem::take(&mut thread.is_stopped)
            || (stop == Stop::Signal(libc::SIGCONT) && std::mem::take(&mut thread.was_stopped));
        let effect = || match stop {
            _ if is_continued => Effect::Other,
            Stop::Signal(signal) => effect_of(id, signal),
            // If a signal is the cause, its own stop comes next.
            Stop::Interrupt | Stop::AfterCall => Effect::Nothing,
        };
        (thread.is_followed, thread.is_restarting) = (false, false);
        let has_timed_out = thread.wait.is_some_and(|it| self.offsets.until(it.deadline) <= 0);
        let was_transferring = thread.transfer.is_some();
        if thread.restore(stop, registers) {
            return;
        }
        let Some(call) = registers.call() else {
            thread.wait = None;
            return;
        };
        let onset = thread.onset.take();
        let is_current = |wait: &mut Wait| {
            (wait.is(&call) || was_transferring) && onset.is_none_or(|it| it.led_to_the_stop(id))
        };
        thread.wait.take_if(|wait| !is_current(wait));

        let result = registers.result();
        if result != INTERRUPTED && !RESTARTS.contains(&result) {
            let has_timed_out = thread.wait.take().is_some() && has_timed_out;
            // `SIGPIPE` is what a write ends with, and not what has cut it short.
            let may_be_cut = is_ours || matches!(stop, Stop::Signal(it) if it != libc::SIGPIPE);
            if result > 0 && may_be_cut && !has_timed_out {
                let transfer = Transfer::cut_short(process, &call, registers);
                thread.go_on_with(transfer.filter(|_| effect() == Effect::Nothing), registers);
            }
            return;
        }
        if result != INTERRUPTED && thread.wait.is_none() {
            return;
        }
        let effect = effect();
        if result == INTERRUPTED && effect == Effect::Nothing {
            thread.wait = thread.wait.or_else(|| self.unseen_wait(id, process, call));
            if thread.wait.is_some() || waits_without_effect(&call) {
                registers.set_result(RESTART_UNLESS_HANDLED);
                // The kernel acts on that result only on its way to a signal or to such a stop.
                thread.is_interrupted = stop == Stop::AfterCall && ptrace::interrupt(id).is_ok();
            }
        }
        let Some(wait) = thread.wait.take() else { return };
        let left = self.offsets.until(wait.deadline);
        wait.write_time_left(id, left);
        if left <= 0 {
            registers.set_result(wait.time_out(id));
        } else if effect != Effect::Handler && registers.result() != INTERRUPTED {
            thread.begin(Some(wait), None);
            (thread.is_late, thread.is_restarting, thread.is_followed) = (true, true, true);
        }
    }

    /// The wait of a call at whose start the thread did not stop.
    fn unseen_wait(&mut self, id: Pid, process: Pid, call: Call) -> Option<Wait> {
        let is_socket = || descriptors::kind(id, call.arguments[0] as i32) == Some(Kind::Socket);
        let mut wait = match timed::socket_option(call.number) {
            Some(_) if is_socket() => Wait::on_socket(process, call, self.offsets)?,
            _ => Wait::in_arguments(id, call, self.offsets).filter(|wait| !wait.is_absolute)?,
        };
        wait.deadline.at -= self.onsets.before_the_stop(id).map_or(0, |onset| self.now() - onset);
        self.expect_signals(id);
        Some(wait)
    }

    /// The clocks have jumped, and the kernel's timers have not.
    pub fn jumped(&mut self) {
        self.threads.values_mut().for_each(|thread| (thread.is_late, thread.retry) = (true, 0));
    }

    /// The time until the first deadline.
    pub fn next_deadline(&self) -> Option<Nanos> {
        let waits = self.threads.values().filter(|it| !it.is_stopped).filter_map(|it| it.wait);
        waits.map(|wait| self.offsets.until(wait.deadline)).min()
    }

    /// Interrupts the waits that are over. Gives the time until it is to be called again.
    pub fn end_due(&mut self) -> Option<Nanos> {
        let (offsets, now) = (self.offsets, self.now());
        let late = self.threads.iter_mut().filter(|(_, it)| it.is_late && it.wait.is_some());
        let next = late.filter_map(|(id, thread)| thread.end_if_due(*id, offsets)).min();
        next.into_iter().chain(self.onsets.look_if_due(now)).min()
    }
}

impl Thread {
    fn begin(&mut self, wait: Option<Wait>, onset: Option<Onset>) {
        (self.wait, self.onset, self.is_late, self.retry) = (wait, onset, false, 0);
    }

    /// Gives the registers back that the program's own call had, unless a transfer goes on.
    fn restore(&mut self, stop: Stop, registers: &mut Registers) -> bool {
        if let Some(wait) = self.wait.filter(|_| std::mem::take(&mut self.has_far_deadline)) {
            registers.set_arguments(wait.call.arguments);
            // The state that the kernel has saved holds the far deadline.
            if registers.result() == RESTART_FROM_SAVED_STATE {
                registers.set_result(RESTART_UNLESS_HANDLED);
            }
        }
        let Some(mut transfer) = self.transfer.take() else { return false };
        // At any other stop, the thread has not got to the call yet.
        if stop == Stop::AfterCall
            && transfer.count(registers.result())
            && transfer.next().is_some()
        {
            self.go_on_with(Some(transfer), registers);
            return true;
        }
        *registers = transfer.end();
        false
    }

    fn go_on_with(&mut self, transfer: Option<Transfer>, registers: &mut Registers) {
        if let Some(next) = transfer.as_ref().and_then(Transfer::next) {
            (*registers, self.transfer, self.is_followed) = (next, transfer, true);
        }
    }

    fn end_if_due(&mut self, id: Pid, offsets: Offsets) -> Option<Nanos> {
        let wait = self.wait.filter(|_| !self.is_interrupted && !self.is_stopped)?;
        let left = offsets.until(wait.deadline);
        if left.saturating_add(self.retry) > 0 {
            return Some(left.saturating_add(self.retry));
        }
        let line = (!self.is_followed).then(|| procfs::read(id, "syscall")).flatten();
        if line.as_ref().is_some_and(|line| line.starts_with(b"running")) {
            // It has most likely left the call. If not, it will soon sleep in it again.
            let pause = self.retry.clamp(FIRST_RETRY, SECOND);
            self.retry = pause.saturating_sub(left);
            return Some(pause);
        }
        let is_in_the_call = line.is_none_or(|it| parse_call(&it).is_some_and(|it| wait.is(&it)));
        if is_in_the_call && self.onset.is_none_or(|onset| onset.goes_on(id)) {
            self.is_interrupted = ptrace::interrupt(id).is_ok();
        }
        self.wait.take_if(|_| !self.is_interrupted);
        None
    }
}

fn effect_of(thread: Pid, signal: i32) -> Effect {
    match Status::of(thread) {
        Some(status) if status.signals("SigCgt").contains(&signal) => Effect::Handler,
        Some(status) if status.signals("SigIgn").contains(&signal) => Effect::Nothing,
        Some(_) if IGNORED_BY_DEFAULT.contains(&signal) => Effect::Nothing,
        _ => Effect::Other,
    }
}

/// Whether a call that gave `EINTR` has done nothing, so that it can be made again. From a file,
/// that error may be a fault's doing.
fn waits_without_effect(call: &Call) -> bool {
    timed_call(call.number).is_some() || call.number == libc::SYS_semop
}
