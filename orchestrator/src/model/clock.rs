//! The virtual clock's settings, and lengths of time that a check expects.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How the names begin of the threads that serve just one sandbox. Its clock need watch no others.
pub const DEDICATED_THREADS: &str = "sandbox-";

#[derive(Clone, Copy, Debug)]
pub struct ClockSpec {
    /// When everything waits, jump to the next deadline.
    pub skip: bool,
    /// The date at boot. `None` is the real one.
    pub start: Option<jiff::Timestamp>,
    /// How much may be skipped.
    pub limit: Duration,
}

impl Default for ClockSpec {
    fn default() -> Self {
        Self { skip: false, start: None, limit: Duration::from_secs(3600) }
    }
}

/// Why skipping could go no further.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OutOfTime {
    /// The `limit` has been skipped, and there are still deadlines to come.
    Limit,
    /// Everything waits and nothing has a deadline, so no length of time would end the wait.
    NoDeadline,
}

/// A range with both ends included.
#[derive(Clone, Copy, Debug)]
pub struct TimeRange {
    pub min: Duration,
    pub max: Option<Duration>,
}

impl TimeRange {
    pub fn accepts(self, time: Duration) -> bool {
        time >= self.min && self.max.is_none_or(|max| time <= max)
    }
}

impl fmt::Display for TimeRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.min, self.max) {
            (min, None) => write!(f, "at least {}", spoken(min)),
            (Duration::ZERO, Some(max)) => write!(f, "at most {}", spoken(max)),
            (min, Some(max)) => write!(f, "{} to {}", spoken(min), spoken(max)),
        }
    }
}

/// To the millisecond, as a scenario would write it: `1h 2m 3s 40ms`.
pub fn spoken(time: Duration) -> String {
    backlot_fakes::Span(Duration::from_millis(time.as_millis() as u64)).into()
}
