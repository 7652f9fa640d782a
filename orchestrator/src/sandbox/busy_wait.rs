//! Staying awake for a moment, for a thread that a program waits on again and again.
//!
//! The program's next request usually comes within microseconds, and waking a processor costs more
//! than serving it.

use std::time::{Duration, Instant};

use rustix::event::{PollFd, Timespec, poll};

const AWAKE: Duration = Duration::from_micros(50);
/// A busy wait that lasts this long has lost its processor to other work, where a sleeper would have
/// been woken at once.
const DISPLACED: Duration = Duration::from_millis(1);
const REST: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct BusyWait {
    rests_until: Option<Instant>,
}

impl BusyWait {
    /// Returns when one of `sources` is ready, or soon. The caller then waits for them as usual.
    pub fn spin(&mut self, sources: &mut [PollFd]) {
        let began = Instant::now();
        if self.rests_until.is_some_and(|until| began < until) {
            return;
        }
        while poll(sources, Some(&Timespec::default())) == Ok(0) && began.elapsed() < AWAKE {
            std::thread::yield_now();
        }
        if began.elapsed() > DISPLACED {
            self.rests_until = Some(Instant::now() + REST);
        }
    }
}
