//! Globs and regular expressions that are compiled while a scenario is read.

use globset::{GlobBuilder, GlobMatcher};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::spec::shorthand::schema;

/// A glob in which `*` matches any text, `/` and `.` included.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Glob(GlobMatcher);

schema!(Glob, { "type": "string" });

impl Glob {
    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    pub fn as_str(&self) -> &str {
        self.0.glob().glob()
    }
}

impl TryFrom<String> for Glob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let invalid = |error: globset::Error| format!("invalid glob: {}", error.kind());
        let glob = GlobBuilder::new(&text).backslash_escape(true).build();
        let glob = glob.map_err(invalid)?;
        // `compile_matcher` panics on a glob that is too large, where a set gives an error.
        globset::GlobSet::new([&glob]).map_err(invalid)?;
        Ok(Self(glob.compile_matcher()))
    }
}

impl From<Glob> for String {
    fn from(glob: Glob) -> Self {
        glob.as_str().into()
    }
}

/// A regular expression in which `^` and `$` match at each line.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(pub Regex);

schema!(Pattern, { "type": "string" });

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let regex = RegexBuilder::new(&text).multi_line(true).crlf(true).build();
        regex.map(Self).map_err(|error| {
            // The last line has the reason; the others draw the pattern.
            let error = error.to_string();
            let reason = error.lines().last().unwrap_or_default();
            format!("invalid regex: {}", reason.trim_start_matches("error: "))
        })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.as_str().into()
    }
}
