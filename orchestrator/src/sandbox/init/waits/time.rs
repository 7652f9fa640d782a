//! The sandbox's clocks, and times as they lie in a program's memory.

use nix::unistd::Pid;
use rustix::time::DynamicClockId::{self, Known, Tai};
use rustix::time::{ClockId, clock_gettime_dynamic};

use crate::sandbox::clock::wire::{Nanos, SECOND};
use crate::sandbox::sys::tracee::{read_memory, write_memory};

/// The kernel's clocks come in two families, each of which moves as one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Monotonic,
    Wall,
}

/// One of the kernel's clocks that tell the time, as opposed to the use of a processor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct KernelClock(libc::clockid_t);

impl KernelClock {
    pub const MONOTONIC: Self = Self(libc::CLOCK_MONOTONIC);
    pub const WALL: Self = Self(libc::CLOCK_REALTIME);

    pub fn numbered(number: u64) -> Option<Self> {
        let clock = Self(number as libc::clockid_t);
        clock.id().map(|_| clock)
    }

    pub fn family(self) -> Family {
        match self.id() {
            Some(Tai | Known(ClockId::Realtime | ClockId::RealtimeCoarse)) => Family::Wall,
            _ => Family::Monotonic,
        }
    }

    fn id(self) -> Option<DynamicClockId<'static>> {
        Some(Known(match self.0 {
            libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_ALARM => ClockId::Realtime,
            libc::CLOCK_REALTIME_COARSE => ClockId::RealtimeCoarse,
            libc::CLOCK_TAI => return Some(Tai),
            libc::CLOCK_MONOTONIC => ClockId::Monotonic,
            libc::CLOCK_MONOTONIC_RAW => ClockId::MonotonicRaw,
            libc::CLOCK_MONOTONIC_COARSE => ClockId::MonotonicCoarse,
            libc::CLOCK_BOOTTIME | libc::CLOCK_BOOTTIME_ALARM => ClockId::Boottime,
            _ => return None,
        }))
    }

    fn real(self) -> Nanos {
        let time = self.id().and_then(|id| clock_gettime_dynamic(id).ok());
        time.map_or(0, |time| time.tv_sec * SECOND + time.tv_nsec)
    }
}

/// How far the program's clocks are ahead of the kernel's. Zero without the virtual clock.
#[derive(Clone, Copy, Default)]
pub struct Offsets {
    pub monotonic: Nanos,
    pub wall: Nanos,
}

impl Offsets {
    pub fn of(self, clock: KernelClock) -> Nanos {
        match clock.family() {
            Family::Monotonic => self.monotonic,
            Family::Wall => self.wall,
        }
    }

    pub fn now(self, clock: KernelClock) -> Nanos {
        clock.real().saturating_add(self.of(clock))
    }

    pub fn after(self, length: Nanos) -> Deadline {
        let clock = KernelClock::MONOTONIC;
        Deadline { clock, at: self.now(clock).saturating_add(length) }
    }

    pub fn until(self, deadline: Deadline) -> Nanos {
        deadline.at.saturating_sub(self.now(deadline.clock))
    }
}

#[derive(Clone, Copy)]
pub struct Deadline {
    pub clock: KernelClock,
    pub at: Nanos,
}

/// How a time is laid out: seconds, and then a fraction of this many nanoseconds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Layout(Nanos);

pub const TIMESPEC: Layout = Layout(1);
pub const TIMEVAL: Layout = Layout(1000);

impl Layout {
    /// `None` for what the kernel would refuse.
    pub fn read(self, thread: Pid, address: u64) -> Option<Nanos> {
        let [seconds, fraction] = read_words(thread, address)?.map(|word| word as Nanos);
        let fraction = fraction.checked_mul(self.0).filter(|it| (0..SECOND).contains(it))?;
        (seconds >= 0).then(|| seconds.saturating_mul(SECOND).saturating_add(fraction))
    }

    /// Writes times one after the other. A null address is no error.
    pub fn write(self, thread: Pid, address: u64, times: &[Nanos]) -> Option<()> {
        let split = |time: &Nanos| [*time.max(&0) / SECOND, *time.max(&0) % SECOND / self.0];
        let bytes: Vec<u8> = times.iter().flat_map(split).flat_map(Nanos::to_ne_bytes).collect();
        if address == 0 { Some(()) } else { write_memory(thread, address, &bytes) }
    }

    /// An `itimerspec` or `itimerval`: the interval, and the first expiry.
    pub fn read_pair(self, thread: Pid, address: u64) -> Option<[Nanos; 2]> {
        Some([self.read(thread, address)?, self.read(thread, address.wrapping_add(16))?])
    }
}

pub fn read_words<const N: usize>(thread: Pid, address: u64) -> Option<[u64; N]> {
    let mut words = [[0; 8]; N];
    read_memory(thread, address, words.as_flattened_mut())?;
    Some(words.map(u64::from_ne_bytes))
}
