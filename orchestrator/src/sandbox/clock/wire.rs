//! What init and backlot's timekeeper say to each other, on a socket of their own.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::model::OutOfTime;

/// A length of time, or a reading of a clock.
pub type Nanos = i64;

pub const SECOND: Nanos = 1_000_000_000;
pub const MILLISECOND: Nanos = 1_000_000;

pub fn real(clock: ClockId) -> Nanos {
    let time = clock_gettime(clock);
    time.tv_sec * SECOND + time.tv_nsec
}

pub fn nanos(duration: Duration) -> Nanos {
    Nanos::try_from(duration.as_nanos()).unwrap_or(Nanos::MAX)
}

/// What is negative becomes zero.
pub fn duration(nanos: Nanos) -> Duration {
    Duration::from_nanos(nanos.try_into().unwrap_or(0))
}

/// From init.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The program is at rest. Answered with an `Option<Permit>`. `activity` differs from that of
    /// the last report if anything has run in between.
    AtRest {
        activity: u64,
    },
    /// Asks, before a costly look at TCP, whether backlot seems to be at rest. Answered with a `bool`.
    MayBeAtRest,
    /// `to_deadline` if it was to the permit's.
    Jumped {
        to_deadline: bool,
    },
    RanOut(OutOfTime),
}

/// backlot is at rest too, and lets time jump. Times are those of the sandbox's monotonic clock.
#[derive(Debug, Serialize, Deserialize)]
pub struct Permit {
    /// backlot's own next deadline.
    pub deadline: Option<Nanos>,
    /// How much may still be skipped. `None` during an `advance`, which does not count.
    pub allowance: Option<Nanos>,
    /// The threads whose file operations a fault delays.
    pub delayed: Vec<i32>,
    /// A fault leaves attempts to connect unanswered.
    pub drops_connections: bool,
    /// The caller may yet type something.
    pub expects_input: bool,
}

/// How far the sandbox's clocks have jumped. Init writes it to a memory file before any process can
/// tell, so backlot never reads an earlier time than the program has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Jumps {
    pub total: Nanos,
    /// The part that counts towards the limit.
    pub skipped: Nanos,
}

impl Jumps {
    pub fn load(file: &File) -> Self {
        let mut words = [[0; 8]; 2];
        // The file is empty until the first jump.
        let _ = file.read_exact_at(words.as_flattened_mut(), 0);
        let [total, skipped] = words.map(Nanos::from_ne_bytes);
        Self { total, skipped }
    }

    pub fn store(self, file: &File) -> std::io::Result<()> {
        file.write_all_at([self.total, self.skipped].map(Nanos::to_ne_bytes).as_flattened(), 0)
    }
}

/// A change that backlot asks for over the control socket.
#[derive(Debug, Serialize, Deserialize)]
pub enum Adjustment {
    /// Jump to this monotonic time, whatever is going on.
    LeapTo(Nanos),
    /// Put the program's wall clock this far ahead of backlot's.
    Skew(Nanos),
}

/// What the program's time is waiting for.
#[derive(Debug, Serialize, Deserialize)]
pub struct Outlook {
    /// The time to the program's next deadline.
    pub next_deadline: Option<Duration>,
    pub obstacle: Option<Obstacle>,
}

/// Something that keeps time from jumping, or that cannot be given the clock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Obstacle {
    pub pid: Option<i32>,
    /// A sentence without its subject, if there is a `pid`.
    pub why: String,
}
