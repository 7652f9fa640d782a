//! Timers that send a signal: `alarm`, `setitimer` and POSIX timers.
//!
//! One process cannot set another's, so the kernel's are never armed and init keeps them instead.

use std::collections::HashMap;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::sandbox::clock::wire::{MILLISECOND, Nanos, SECOND};
use crate::sandbox::init::procfs::{self, Status};
use crate::sandbox::init::waits::numbers;
use crate::sandbox::init::waits::time::{Deadline, KernelClock, Offsets, TIMESPEC, TIMEVAL};
use crate::sandbox::sys::Call;
use crate::sandbox::sys::tracee::{TimerSignal, send_timer_signal};

const BAD_ADDRESS: i64 = -(libc::EFAULT as i64);
/// A timer with a shorter interval overruns, so that init gets to do other things.
const SHORTEST_PAUSE: Nanos = MILLISECOND / 10;

#[derive(Default)]
pub struct Alarms {
    /// By process and timer id. The one timer of `alarm` and `setitimer` has no id.
    timers: HashMap<(Pid, Option<i32>), Timer>,
}

#[derive(Clone, Copy, Default)]
struct Timer {
    deadline: Option<Deadline>,
    interval: Nanos,
    /// `None` for the one without an id.
    posix: Option<Posix>,
    /// Expiries while its last signal was pending, and those that were told with that signal.
    missed: i32,
    overruns: i32,
}

#[derive(Clone, Copy)]
struct Posix {
    clock: KernelClock,
    /// `None` for a timer that is only read.
    signal: Option<i32>,
    thread: Option<Pid>,
    value: u64,
}

impl Alarms {
    /// Before a call on such a timer. Gives its result, unless the kernel is to make the call.
    pub fn answer(
        &mut self,
        thread: Pid,
        process: Pid,
        call: &Call,
        offsets: Offsets,
    ) -> Option<i64> {
        let [first, second, third, fourth, ..] = call.arguments;
        let state = |timer: &Timer| [timer.interval, timer.left(offsets)];
        let done = |written: Option<()>| Some(written.map_or(BAD_ADDRESS, |()| 0));
        if let numbers::ALARM | libc::SYS_setitimer | libc::SYS_getitimer = call.number {
            let is_of_real_time =
                call.number == numbers::ALARM || first as i32 == libc::ITIMER_REAL;
            let timer = is_of_real_time.then(|| self.timers.entry((process, None)).or_default())?;
            let was = state(timer);
            let [interval, value] = match call.number {
                libc::SYS_getitimer => return done(TIMEVAL.write(thread, second, &was)),
                numbers::ALARM => [0, Nanos::from(first as u32) * SECOND],
                _ if second == 0 => [0, 0],
                _ => TIMEVAL.read_pair(thread, second)?,
            };
            timer.arm((value > 0).then(|| offsets.after(value)), interval);
            return match call.number {
                numbers::ALARM => Some(((was[1] + SECOND / 2) / SECOND).max(was[1].min(1))),
                _ => done(TIMEVAL.write(thread, third, &was)),
            };
        }
        let key = (process, Some(first as i32));
        match call.number {
            libc::SYS_timer_delete => self.timers.remove(&key).and(None),
            libc::SYS_timer_getoverrun => Some(self.timers.get(&key)?.overruns.into()),
            libc::SYS_timer_gettime => {
                done(TIMESPEC.write(thread, second, &state(self.timers.get(&key)?)))
            }
            _ => {
                let [interval, value] = TIMESPEC.read_pair(thread, third)?;
                let known = self.timers.get(&key).and_then(|timer| timer.posix);
                let posix = known.or_else(|| describe(process, first as i32))?;
                let timer = self.timers.entry(key).or_default();
                let was = state(timer);
                let deadline = match second as i32 & libc::TIMER_ABSTIME {
                    0 => offsets.after(value),
                    _ => Deadline { clock: posix.clock, at: value },
                };
                timer.posix = Some(posix);
                timer.arm((value > 0).then_some(deadline), interval);
                done(TIMESPEC.write(thread, fourth, &was))
            }
        }
    }

    /// An `exec` keeps only the timer without an id.
    pub fn executed(&mut self, process: Pid) {
        self.timers.retain(|(owner, id), _| *owner != process || id.is_none());
    }

    pub fn forget(&mut self, process: Pid) {
        self.timers.retain(|(owner, _), _| *owner != process);
    }

    /// The time until the first one rings.
    pub fn next_deadline(&self, offsets: Offsets) -> Option<Nanos> {
        let deadlines = self.timers.values().filter_map(|timer| timer.deadline);
        deadlines.map(|deadline| offsets.until(deadline)).min()
    }

    /// Sends the signals that are due. Gives the time until it is to be called again.
    pub fn ring_due(&mut self, offsets: Offsets) -> Option<Nanos> {
        for (&(process, id), timer) in &mut self.timers {
            let Some(deadline) = timer.deadline else { continue };
            let overdue = offsets.until(deadline).saturating_neg();
            if overdue >= 0 {
                let missed = overdue.checked_div(timer.interval).unwrap_or(0);
                let at = deadline.at.saturating_add((missed + 1).saturating_mul(timer.interval));
                timer.deadline = (timer.interval > 0).then_some(Deadline { at, ..deadline });
                timer.missed = timer.missed.saturating_add(missed.try_into().unwrap_or(i32::MAX));
                timer.ring(process, id.unwrap_or(0));
            }
        }
        self.next_deadline(offsets).map(|left| left.max(SHORTEST_PAUSE))
    }
}

impl Timer {
    fn left(&self, offsets: Offsets) -> Nanos {
        // Zero would mean that it is not armed, also in microseconds.
        self.deadline.map_or(0, |deadline| offsets.until(deadline).max(1000))
    }

    fn arm(&mut self, deadline: Option<Deadline>, interval: Nanos) {
        let interval = deadline.map_or(0, |_| interval);
        *self = Self { deadline, interval, posix: self.posix, ..Self::default() };
    }

    /// Sending fails only if the process has just ended.
    fn ring(&mut self, process: Pid, timer: i32) -> Option<()> {
        let Some(Posix { signal, thread, value, .. }) = self.posix else {
            return kill(process, Signal::SIGALRM).ok();
        };
        let signal = signal?;
        let queue = if thread.is_some() { "SigPnd" } else { "ShdPnd" };
        // The kernel queues one signal for each timer at most.
        let is_pending = |status: Status| status.signals(queue).contains(&signal);
        if self.interval > 0 && Status::of(thread.unwrap_or(process)).is_some_and(is_pending) {
            self.missed = self.missed.saturating_add(1);
            return None;
        }
        self.overruns = std::mem::take(&mut self.missed);
        let sent = TimerSignal { signal, timer, overruns: self.overruns, value };
        send_timer_signal(process, thread, &sent).ok()
    }
}

/// `None` for a timer that does not exist, or that goes by the use of a processor.
fn describe(process: Pid, id: i32) -> Option<Posix> {
    let listing = procfs::read_text(process, "timers")?;
    let heading = format!("ID: {id}");
    let mut lines = listing.lines().skip_while(|line| *line != heading).skip(1);
    let (signal, value) = lines.next()?.strip_prefix("signal: ")?.split_once('/')?;
    let (how, whom) = lines.next()?.strip_prefix("notify: ")?.split_once('/')?;
    let clock = lines.next()?.strip_prefix("ClockID: ")?.parse().ok()?;
    Some(Posix {
        clock: KernelClock::numbered(clock)?,
        signal: signal.parse().ok().filter(|_| how != "none"),
        thread: whom.strip_prefix("tid.").and_then(|id| id.parse().ok()).map(Pid::from_raw),
        value: u64::from_str_radix(value, 16).ok()?,
    })
}
