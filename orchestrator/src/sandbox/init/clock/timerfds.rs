//! Timers that are descriptors. They stay the kernel's, and init sets them anew after each jump.
//!
//! Init keeps no copy of one, since that would keep it in its `epoll` set after the program has
//! closed it.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};

use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_gettime, timerfd_settime};

use crate::sandbox::clock::wire::{MILLISECOND, Nanos, SECOND};
use crate::sandbox::init::waits::time::{Family, KernelClock, Offsets, TIMESPEC};
use crate::sandbox::init::{descriptors, procfs, sockets};
use crate::sandbox::sys::Call;
use crate::sandbox::sys::tracee::set_ticks;

const LINK: &str = "anon_inode:[timerfd]";

#[derive(Default)]
pub struct Timerfds {
    /// By process and descriptor, the clocks that each one's deadline goes by.
    armed: HashMap<(Pid, i32), Family>,
    /// One has been closed, and may live on under another number or in another process.
    has_lost_one: bool,
}

struct Borrowed {
    timer: OwnedFd,
    family: Family,
    left: Nanos,
    interval: Nanos,
    unread: u64,
}

impl Timerfds {
    /// Before `timerfd_settime`. Gives its result if init has made the call.
    pub fn set(&mut self, thread: Pid, process: Pid, call: &Call, offsets: Offsets) -> Option<i64> {
        let [descriptor, flags, new, old, ..] = call.arguments;
        let (descriptor, flags) = (descriptor as i32, TimerfdTimerFlags::from_bits(flags as u32)?);
        self.armed.insert((process, descriptor), Family::Monotonic);
        flags.contains(TimerfdTimerFlags::ABSTIME).then_some(())?;
        let [interval, at] = TIMESPEC.read_pair(thread, new).filter(|[_, at]| *at > 0)?;
        let clock = KernelClock::numbered(detail(process, descriptor, "clockid:")?)?;
        self.armed.insert((process, descriptor), clock.family());

        let setting = setting(at.saturating_sub(offsets.of(clock)).max(1), interval);
        let was = timerfd_settime(sockets::borrow(process, descriptor)?, flags, &setting).ok()?;
        let written = TIMESPEC.write(thread, old, &[nanos(was.it_interval), nanos(was.it_value)]);
        Some(written.map_or(-i64::from(libc::EFAULT), |()| 0))
    }

    /// The time until the first expiry that could wake anyone.
    pub fn next_deadline(&mut self, processes: &[Pid]) -> Option<Nanos> {
        let timers = self.borrow_all(processes).into_iter();
        timers.filter(|timer| timer.unread == 0).map(|timer| timer.left).min()
    }

    /// The program's clocks have moved by `change`.
    pub fn shift(&mut self, processes: &[Pid], change: Offsets) {
        // All are read before any is set, so that one with two descriptors is shifted once.
        for Borrowed { timer, family, left, interval, unread } in self.borrow_all(processes) {
            let moved = if family == Family::Wall { change.wall } else { change.monotonic };
            let (left, ticks) = match left.saturating_sub(moved) {
                left @ 1.. => (left, unread),
                _ if interval == 0 => (0, unread + 1),
                over => (interval + over % interval, unread + 1 + (-over / interval) as u64),
            };
            let arm = |left| {
                timerfd_settime(&timer, TimerfdTimerFlags::empty(), &setting(left, interval))
            };
            let _ = arm(left);
            // Only a kernel with CONFIG_CHECKPOINT_RESTORE can be told. Elsewhere they become one.
            if ticks > 0 && set_ticks(timer.as_fd(), ticks).is_err() && arm(1).is_ok() {
                let patience = timespec(10 * MILLISECOND);
                let _ = poll(&mut [PollFd::new(&timer, PollFlags::IN)], Some(&patience));
            }
        }
    }

    fn borrow_all(&mut self, processes: &[Pid]) -> Vec<Borrowed> {
        self.armed.retain(|&(process, descriptor), _| {
            let is_there = descriptors::leads_to(process, descriptor, LINK);
            self.has_lost_one |= !is_there;
            is_there
        });
        if std::mem::take(&mut self.has_lost_one) {
            for &process in processes {
                for descriptor in descriptors::leading_to(process, LINK) {
                    self.armed.entry((process, descriptor)).or_insert(Family::Monotonic);
                }
            }
        }
        let mut borrowed = Vec::new();
        self.armed.retain(|&(process, descriptor), family| {
            let timer = borrow(process, descriptor, *family);
            timer.map(|timer| borrowed.push(timer)).is_some()
        });
        borrowed
    }
}

/// `None` unless it is armed.
fn borrow(process: Pid, descriptor: i32, family: Family) -> Option<Borrowed> {
    let timer = sockets::borrow(process, descriptor)?;
    let state = timerfd_gettime(&timer).ok()?;
    let (left, interval) = (nanos(state.it_value), nanos(state.it_interval));
    let has_unread = poll(&mut [PollFd::new(&timer, PollFlags::IN)], Some(&timespec(0))) == Ok(1);
    let unread = if has_unread { detail(process, descriptor, "ticks:").unwrap_or(1) } else { 0 };
    (left > 0 || interval > 0).then_some(Borrowed { timer, family, left, interval, unread })
}

/// A number from the descriptor's `fdinfo`.
fn detail(process: Pid, descriptor: i32, key: &str) -> Option<u64> {
    let info = procfs::read_text(process, &format!("fdinfo/{descriptor}"))?;
    info.lines().find_map(|line| line.strip_prefix(key))?.trim().parse().ok()
}

fn setting(value: Nanos, interval: Nanos) -> Itimerspec {
    Itimerspec { it_interval: timespec(interval), it_value: timespec(value) }
}

fn timespec(time: Nanos) -> Timespec {
    Timespec { tv_sec: time / SECOND, tv_nsec: time % SECOND }
}

fn nanos(time: Timespec) -> Nanos {
    time.tv_sec.saturating_mul(SECOND).saturating_add(time.tv_nsec)
}
