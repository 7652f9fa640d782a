//! Tells the files that the sandbox began with from those that a step has written.

use rustix::fs::Stat;
use rustix::time::{ClockId, clock_gettime};

/// Seconds and nanoseconds.
type Time = (i64, i64);

/// The moment at which the root was complete.
#[derive(Clone, Copy)]
pub struct Inputs {
    exact: Time,
    /// By the clock that stamps files, which lags by up to a tick.
    coarse: Time,
}

impl Inputs {
    pub fn so_far() -> Self {
        let now = |clock| {
            let time = clock_gettime(clock);
            (time.tv_sec, time.tv_nsec)
        };
        Self { coarse: now(ClockId::RealtimeCoarse), exact: now(ClockId::Realtime) }
    }

    /// A program cannot set the time of a change. Within the last tick that time is ambiguous, and
    /// an input is known by the older time of modification that it brought along.
    pub fn include(self, file: &Stat) -> bool {
        (file.st_ctime, file.st_ctime_nsec as i64) <= self.exact
            && (file.st_mtime, file.st_mtime_nsec as i64) < self.coarse
    }
}
