//! The calls that can wait for a time: where each has its timeout, and how it ends when that is over.

use libc::{EAGAIN, EINPROGRESS, ETIMEDOUT, c_int, c_long};
use nix::unistd::Pid;
use rustix::net::sockopt::{self, Timeout};

use super::numbers;
use super::time::{Deadline, KernelClock, Offsets, TIMESPEC, TIMEVAL};
use crate::sandbox::clock::wire::{MILLISECOND, Nanos, SECOND, nanos};
use crate::sandbox::init::sockets;
use crate::sandbox::sys::Call;
use crate::sandbox::sys::tracee::write_memory;

/// A longer wait is a program's way of saying "for ever". Go and Java have such.
const FOR_EVER: Nanos = 100 * 365 * 24 * 3600 * SECOND;
pub const FUTEX_COMMAND: u64 = 0x7f;
/// The futex commands whose fourth argument is a timeout: `WAIT`, `LOCK_PI`, `WAIT_BITSET`,
/// `WAIT_REQUEUE_PI` and `LOCK_PI2`.
pub const FUTEX_WAITS: [u32; 5] = [0, 6, 9, 11, 13];

pub struct TimedCall {
    pub number: c_long,
    /// Which argument is the timeout.
    pub argument: usize,
    /// It is an `int` of milliseconds, and no pointer.
    pub in_milliseconds: bool,
    /// The error when the time is over, or 0.
    error: c_int,
}

const fn pointer(number: c_long, argument: usize, error: c_int) -> TimedCall {
    TimedCall { number, argument, in_milliseconds: false, error }
}

const fn milliseconds(number: c_long, argument: usize) -> TimedCall {
    TimedCall { number, argument, in_milliseconds: true, error: 0 }
}

pub const TIMED_CALLS: &[TimedCall] = &[
    pointer(libc::SYS_futex, 3, ETIMEDOUT),
    milliseconds(numbers::EPOLL_WAIT, 3),
    milliseconds(libc::SYS_epoll_pwait, 3),
    pointer(libc::SYS_epoll_pwait2, 3, 0),
    milliseconds(numbers::POLL, 2),
    pointer(libc::SYS_ppoll, 2, 0),
    pointer(numbers::SELECT, 4, 0),
    pointer(libc::SYS_pselect6, 4, 0),
    pointer(libc::SYS_nanosleep, 0, 0),
    pointer(libc::SYS_clock_nanosleep, 2, 0),
    pointer(libc::SYS_rt_sigtimedwait, 2, EAGAIN),
    pointer(numbers::FUTEX_WAITV, 3, ETIMEDOUT),
    pointer(numbers::FUTEX_WAIT, 4, ETIMEDOUT),
    pointer(libc::SYS_semtimedop, 3, EAGAIN),
    pointer(libc::SYS_mq_timedsend, 4, ETIMEDOUT),
    pointer(libc::SYS_mq_timedreceive, 4, ETIMEDOUT),
    pointer(libc::SYS_io_getevents, 4, 0),
];

pub fn timed_call(number: c_long) -> Option<&'static TimedCall> {
    TIMED_CALLS.iter().find(|timed| timed.number == number)
}

/// A call that waits until a deadline at the latest.
#[derive(Clone, Copy)]
pub struct Wait {
    pub call: Call,
    pub deadline: Deadline,
    /// The program gave the deadline itself, which the kernel takes for one on its own clock.
    pub is_absolute: bool,
    error: c_int,
}

impl Wait {
    /// For a call that has its timeout among its arguments, and begins now.
    pub fn in_arguments(thread: Pid, call: Call, offsets: Offsets) -> Option<Self> {
        let TimedCall { argument, in_milliseconds, error, .. } = *timed_call(call.number)?;
        let timeout = call.arguments[argument];
        let time = match call.number {
            _ if in_milliseconds => Nanos::from(timeout as i32) * MILLISECOND,
            numbers::SELECT => TIMEVAL.read(thread, timeout)?,
            _ => TIMESPEC.read(thread, timeout)?,
        };
        let clock = absolute_clock(&call)?;
        let deadline = match clock {
            Some(clock) => Deadline { clock, at: time },
            None if time > 0 => offsets.after(time),
            None => return None,
        };
        let wait = Self { call, deadline, is_absolute: clock.is_some(), error };
        (offsets.until(deadline) < FOR_EVER).then_some(wait)
    }

    /// For a call on a socket with `SO_RCVTIMEO` or `SO_SNDTIMEO`, that begins now.
    pub fn on_socket(process: Pid, call: Call, offsets: Offsets) -> Option<Self> {
        let option = socket_option(call.number)?;
        let socket = sockets::borrow(process, call.arguments[0] as i32)?;
        let timeout = nanos(sockopt::socket_timeout(socket, option).ok()??);
        let error = if call.number == libc::SYS_connect { EINPROGRESS } else { EAGAIN };
        (timeout < FOR_EVER).then(|| Self {
            call,
            deadline: offsets.after(timeout),
            is_absolute: false,
            error,
        })
    }

    /// The kernel resumes some calls under another number, with the same arguments.
    pub fn is(&self, call: &Call) -> bool {
        [self.call.number, libc::SYS_restart_syscall].contains(&call.number)
            && call.arguments == self.call.arguments
    }

    /// For calls that tell how much of their timeout was left. The kernel has put in real time.
    pub fn write_time_left(&self, thread: Pid, left: Nanos) {
        let arguments = self.call.arguments;
        let (layout, address) = match self.call.number {
            numbers::SELECT => (TIMEVAL, arguments[4]),
            libc::SYS_pselect6 => (TIMESPEC, arguments[4]),
            libc::SYS_ppoll => (TIMESPEC, arguments[2]),
            libc::SYS_nanosleep => (TIMESPEC, arguments[1]),
            libc::SYS_clock_nanosleep if !self.is_absolute => (TIMESPEC, arguments[3]),
            _ => return,
        };
        layout.write(thread, address, &[left]);
    }

    /// Leaves the call's memory as a timeout does, and gives the call's result.
    pub fn time_out(&self, thread: Pid) -> i64 {
        if let numbers::SELECT | libc::SYS_pselect6 = self.call.number {
            let [count, sets @ .., _, _] = self.call.arguments;
            // The kernel looks at no more descriptors than the process has room for.
            let room = crate::sandbox::init::procfs::Status::of(thread);
            let room = room.and_then(|status| status.number("FDSize")).unwrap_or(0);
            let empty = vec![0; ((count as i32).clamp(0, room) as usize).div_ceil(64) * 8];
            for set in sets.into_iter().filter(|set| *set != 0) {
                write_memory(thread, set, &empty);
            }
        }
        -i64::from(self.error)
    }
}

/// The clock of an absolute timeout, `Some(None)` for a relative one, and `None` for no time at all.
fn absolute_clock(call: &Call) -> Option<Option<KernelClock>> {
    let arguments = call.arguments;
    Some(match call.number {
        libc::SYS_clock_nanosleep => Some(KernelClock::numbered(arguments[0])?)
            .filter(|_| arguments[1] & libc::TIMER_ABSTIME as u64 != 0),
        libc::SYS_futex => match (arguments[1] & FUTEX_COMMAND) as c_int {
            libc::FUTEX_WAIT => None,
            libc::FUTEX_LOCK_PI => Some(KernelClock::WALL),
            command if !FUTEX_WAITS.contains(&(command as u32)) => return None,
            _ if arguments[1] & libc::FUTEX_CLOCK_REALTIME as u64 != 0 => Some(KernelClock::WALL),
            _ => Some(KernelClock::MONOTONIC),
        },
        numbers::FUTEX_WAITV => Some(KernelClock::numbered(arguments[4])?),
        numbers::FUTEX_WAIT => Some(KernelClock::numbered(arguments[5])?),
        libc::SYS_mq_timedsend | libc::SYS_mq_timedreceive => Some(KernelClock::WALL),
        _ => None,
    })
}

/// The option that limits a call if its first argument is a socket.
pub fn socket_option(number: c_long) -> Option<Timeout> {
    match number {
        libc::SYS_read
        | libc::SYS_readv
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_recvmmsg
        | libc::SYS_accept
        | libc::SYS_accept4 => Some(Timeout::Recv),
        libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_sendto
        | libc::SYS_sendmsg
        | libc::SYS_sendmmsg
        | libc::SYS_connect => Some(Timeout::Send),
        _ => None,
    }
}
