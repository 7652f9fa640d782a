//! Since when a thread has been asleep, for calls at whose start it does not stop.
//!
//! A wait that is resumed must not begin anew, and the kernel does not say how much of it is left.
//! Stopping at every timed call would slow event loops down, so the threads that signals go to are
//! looked at now and then instead. The estimate is never too early.

use std::collections::BTreeMap;
use std::ops::Bound;

use nix::unistd::Pid;
use rustix::time::ClockId;

use crate::sandbox::clock::wire::{MILLISECOND, Nanos, real};
use crate::sandbox::init::procfs::Status;

const INTERVAL: Nanos = 50 * MILLISECOND;
/// With more threads than this, each is looked at less often.
const LOOKS_AT_A_TIME: usize = 8;

/// One sleep of a thread.
#[derive(Clone, Copy)]
pub struct Onset {
    /// How often the thread had gone to sleep, this time included.
    sleeps: u64,
    /// When it was first seen, on the sandbox's monotonic clock.
    pub seen: Nanos,
}

impl Onset {
    /// `None` if the thread is not asleep.
    pub fn of(thread: Pid, now: Nanos) -> Option<Self> {
        let status = Status::of(thread).filter(|it| it.text("State").is_some_and(is_asleep))?;
        Some(Self { sleeps: sleeps(&status)?, seen: now })
    }

    pub fn goes_on(self, thread: Pid) -> bool {
        Self::of(thread, 0).is_some_and(|now| now.sleeps == self.sleeps)
    }

    /// Whether a stopped thread came straight from this sleep. The stop counts as one more.
    pub fn led_to_the_stop(self, thread: Pid) -> bool {
        Status::of(thread).and_then(|status| sleeps(&status)) == Some(self.sleeps + 1)
    }
}

fn is_asleep(state: &str) -> bool {
    state.starts_with('S')
}

fn sleeps(status: &Status) -> Option<u64> {
    status.text("voluntary_ctxt_switches")?.parse().ok()
}

#[derive(Default)]
pub struct Onsets {
    watched: BTreeMap<Pid, Option<Onset>>,
    last_looked_at: Option<Pid>,
    /// In real time, or each jump would make a look due.
    next_look: Nanos,
}

impl Onsets {
    pub fn watch(&mut self, thread: Pid) {
        if self.watched.is_empty() {
            self.next_look = real(ClockId::Monotonic) + INTERVAL;
        }
        self.watched.entry(thread).or_default();
    }

    pub fn forget(&mut self, thread: Pid) {
        self.watched.remove(&thread);
    }

    /// When the sleep began that a stopped thread has just been woken from.
    pub fn before_the_stop(&self, thread: Pid) -> Option<Nanos> {
        let onset = (*self.watched.get(&thread)?)?;
        onset.led_to_the_stop(thread).then_some(onset.seen)
    }

    /// Gives the time until it is to be called again.
    pub fn look_if_due(&mut self, now: Nanos) -> Option<Nanos> {
        let really_now = real(ClockId::Monotonic);
        if really_now >= self.next_look {
            self.next_look = really_now + INTERVAL;
            for _ in 0..LOOKS_AT_A_TIME.min(self.watched.len()) {
                self.look_at_next(now);
            }
        }
        (!self.watched.is_empty()).then_some(self.next_look - really_now)
    }

    fn look_at_next(&mut self, now: Nanos) -> Option<()> {
        let after = self.last_looked_at.map_or(Bound::Unbounded, Bound::Excluded);
        let in_turn = self.watched.range((after, Bound::Unbounded)).chain(&self.watched).next();
        let (&thread, &known) = in_turn?;
        self.last_looked_at = Some(thread);
        let onset = Onset::of(thread, now)?;
        if known.is_none_or(|known| known.sleeps != onset.sleeps) {
            self.watched.insert(thread, Some(onset));
        }
        Some(())
    }
}
