//! One fact, and how it was learned.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// In bytes.
const LONGEST_TEXT: usize = 1024;

/// A value, or else a state and a reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fact {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<Gap>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub source: Origin,
    /// The end of its name, value or reason was cut off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

/// Why a fact has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    /// There is a value, but backlot could not learn it.
    Unknown,
    /// There is no value.
    NotApplicable,
}

/// How a fact was learned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// The scenario or the command line says so.
    Configured,
    /// backlot saw it.
    Observed,
    /// The program printed it.
    Reported,
}

impl Fact {
    pub(super) fn configured(value: impl Into<String>) -> Self {
        Self::new(Origin::Configured, None, value.into())
    }

    pub(super) fn observed(value: impl Into<String>) -> Self {
        Self::new(Origin::Observed, None, value.into())
    }

    pub(super) fn reported(value: impl Into<String>) -> Self {
        Self::new(Origin::Reported, None, value.into())
    }

    pub(super) fn missing(state: Gap, reason: impl Into<String>) -> Self {
        Self::new(Origin::Observed, Some(state), reason.into())
    }

    pub(super) fn attempted(outcome: Result<String, impl ToString>) -> Self {
        outcome
            .map_or_else(|reason| Self::missing(Gap::Unknown, reason.to_string()), Self::observed)
    }

    fn new(source: Origin, state: Option<Gap>, mut text: String) -> Self {
        let truncated = shorten(&mut text);
        let (value, reason) = match state {
            None => (Some(text), None),
            Some(_) => (None, Some(text)),
        };
        Self { value, state, reason, source, truncated }
    }
}

/// Returns whether anything was cut.
pub(super) fn shorten(text: &mut String) -> bool {
    let is_long = text.len() > LONGEST_TEXT;
    if is_long {
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        text.shrink_to_fit();
    }
    is_long
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = match self.state {
            None => "",
            Some(Gap::Unknown) => "unknown: ",
            Some(Gap::NotApplicable) => "not applicable: ",
        };
        let text = self.value.as_ref().or(self.reason.as_ref());
        let mark = if self.truncated { "…" } else { "" };
        write!(f, "{state}{}{mark}", text.map_or("", String::as_str))
    }
}
