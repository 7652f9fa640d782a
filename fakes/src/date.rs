//! The date, in the units that APIs use.

use std::time::UNIX_EPOCH;

use backlot_clock::Clock;

pub(crate) fn unix_ms(clock: &Clock) -> i64 {
    let since = clock.wall().duration_since(UNIX_EPOCH).unwrap_or_default();
    i64::try_from(since.as_millis()).unwrap_or(i64::MAX)
}

pub(crate) fn unix_seconds(clock: &Clock) -> i64 {
    unix_ms(clock) / 1000
}
