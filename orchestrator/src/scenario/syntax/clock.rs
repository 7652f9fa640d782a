//! The `[clock]` table, and the values that other tables have for time.

use std::time::Duration;

use backlot_fakes::Span as Time;
use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::{ClockSpec, TimeRange};
use crate::scenario::problem::Flaw;
use crate::scenario::tree::Node;

/// The years in which a clock may start. It counts nanoseconds since 1970 in 63 bits, and needs
/// room for offsets and jumps.
const YEARS: std::ops::Range<i16> = 1972..2200;

/// Gives the sandbox a virtual clock.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClockKeys {
    /// When everything waits, jump to the next deadline. Default: false.
    skip: Option<bool>,
    /// The date at the start, such as "2039-01-01T00:00:00Z". Default: now.
    start: Option<String>,
    /// Having skipped this much, the run ends with a `timeout` finding. Default: 1h.
    limit: Option<Time>,
}

impl ClockKeys {
    pub fn lower(self, written: &Node) -> Result<ClockSpec, Flaw> {
        let limit = self.limit.map_or(ClockSpec::default().limit, |time| time.0);
        written.refuse("limit", limit.is_zero(), "a limit must be above zero")?;
        let start = self.start.map(|text| date(&text, written.nearest(&["start"])));
        Ok(ClockSpec { skip: self.skip.unwrap_or_default(), start: start.transpose()?, limit })
    }
}

fn date(text: &str, written: &Node) -> Result<Timestamp, Flaw> {
    let midnight = || {
        let day = text.parse::<Date>().ok().filter(|day| day.to_string() == text)?;
        Offset::UTC.to_timestamp(day.into()).ok()
    };
    let date = text.parse().ok().or_else(midnight).ok_or_else(|| {
        let help = "write a day, or a time with its zone: \"2039-01-01\", \"2039-01-01T12:00:00Z\"";
        written.flaw(format!("`{text}` is not a date")).help(help)
    })?;
    match YEARS.contains(&Offset::UTC.to_datetime(date).year()) {
        true => Ok(date),
        false => {
            Err(written.flaw(format!("the year is from {} to {}", YEARS.start, YEARS.end - 1)))
        }
    }
}

/// The clock that a fault can act on.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ClockName {
    Wall,
}

/// A duration that may have a sign, such as "-20m".
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct SignedTime(pub SignedDuration);

impl TryFrom<String> for SignedTime {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let length = Time::try_from(text.strip_prefix(['-', '+']).unwrap_or(&text).to_owned())?;
        let length = SignedDuration::try_from(length.0).map_err(|error| error.to_string())?;
        Ok(Self(if text.starts_with('-') { -length } else { length }))
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TimeRangeKeys {
    min: Option<Time>,
    max: Option<Time>,
}

impl TimeRangeKeys {
    /// `key` is its name in `table`.
    pub fn lower(self, key: &str, table: &Node) -> Result<TimeRange, Flaw> {
        let (min, max) = (self.min.map_or(Duration::ZERO, |it| it.0), self.max.map(|it| it.0));
        table.refuse(
            key,
            min.is_zero() && max.is_none(),
            "any time fits this; give `min` or `max`",
        )?;
        table.refuse(key, max.is_some_and(|max| max <= min), "`max` must be above `min`")?;
        Ok(TimeRange { min, max })
    }
}
