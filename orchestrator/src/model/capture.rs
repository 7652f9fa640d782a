//! Where the value of a `var` is taken from.

use std::fmt;

use backlot_fakes::RequestView;
use backlot_matchers::Query;
use indexmap::IndexMap;
use serde_json::Value;

use super::Pattern;

/// By the name of the `var`.
pub type Captures = IndexMap<String, Capture>;

#[derive(Clone, Debug)]
pub enum Capture {
    /// Group 1 of the first match.
    Regex(Pattern),
    /// The first value that is not null.
    Json(Query),
    /// A request's header.
    Header(String),
}

impl Capture {
    /// A JSONPath is tried on the whole text, and then on each line.
    pub fn in_text(&self, text: &str) -> Option<String> {
        match self {
            Self::Regex(pattern) => pattern.capture(text).map(str::to_owned),
            Self::Json(query) => std::iter::once(text).chain(text.lines()).find_map(|text| {
                let document = serde_json::from_str(text).ok()?;
                query.find(&document).into_iter().find_map(|value| match value {
                    Value::Null => None,
                    Value::String(text) => Some(text.clone()),
                    other => Some(other.to_string()),
                })
            }),
            Self::Header(_) => None,
        }
    }

    /// A regex is tried on the body, then the path with its query, then the header lines.
    pub fn in_request(&self, request: &RequestView) -> Option<String> {
        match self {
            Self::Header(name) => {
                let value = request.headers.get(name)?;
                Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
            }
            Self::Json(_) => self.in_text(&request.text()),
            Self::Regex(_) => (self.in_text(&request.text()))
                .or_else(|| self.in_text(&request.target()))
                .or_else(|| self.in_text(&request.header_lines())),
        }
    }
}

impl fmt::Display for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Regex(pattern) => write!(f, "a match of `{pattern}`"),
            Self::Json(query) => write!(f, "JSON with a value at {}", query.as_str()),
            Self::Header(name) => write!(f, "the header `{name}`"),
        }
    }
}
