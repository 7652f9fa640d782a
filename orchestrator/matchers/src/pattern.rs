//! Globs and regexes that were checked when the scenario was read.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use globset::{GlobBuilder, GlobMatcher};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::schema;

/// A glob in which `*` matches any text, `/` and `.` included.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Glob {
    glob: globset::Glob,
    /// Compiling is what costs, and checking a file never needs it.
    matcher: Arc<OnceLock<GlobMatcher>>,
}

schema!(Glob, { "type": "string" });

impl Glob {
    pub fn new(text: &str) -> Result<Self, String> {
        Self::build(text, false)
    }

    /// One in which `*` stays within a name, and `**` crosses folders.
    pub fn on_paths(text: &str) -> Result<Self, String> {
        Self::build(text, true)
    }

    fn build(text: &str, within_names: bool) -> Result<Self, String> {
        // Far below the size at which compiling the matcher would fail, which globset does by panicking.
        const LONGEST: usize = 4096;
        const MOST_GROUPS: usize = 32;
        if text.len() > LONGEST || text.matches('{').count() > MOST_GROUPS {
            return Err(format!(
                "a glob may have {LONGEST} bytes and {MOST_GROUPS} `{{…}}` groups at most"
            ));
        }
        match GlobBuilder::new(text).literal_separator(within_names).empty_alternates(true).build()
        {
            Ok(glob) => Ok(Self { glob, matcher: Arc::default() }),
            Err(error) => Err(format!(
                "`{text}` is not a valid glob: {}; a backslash makes the next character literal",
                error.kind()
            )),
        }
    }

    /// The glob that matches `text` and nothing else, as it is written in a file.
    pub fn escape(text: &str) -> String {
        let mut escaped = String::with_capacity(text.len());
        for c in text.chars() {
            if r"\*?[]{},".contains(c) {
                escaped.push('\\');
            }
            escaped.push(c);
        }
        escaped
    }

    pub fn as_str(&self) -> &str {
        self.glob.glob()
    }

    /// Whether it matches a host, whatever its own case and with or without a final dot.
    pub fn matches_host(&self, host: &str) -> bool {
        let plain = self.as_str().trim_end_matches('.').to_ascii_lowercase();
        match plain == self.as_str() {
            true => self.is_match(host),
            false => Self::new(&plain).is_ok_and(|glob| glob.is_match(host)),
        }
    }

    pub fn is_match(&self, text: impl AsRef<Path>) -> bool {
        self.matcher.get_or_init(|| self.glob.compile_matcher()).is_match(text)
    }
}

impl TryFrom<String> for Glob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::new(&text)
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl From<Glob> for String {
    fn from(glob: Glob) -> Self {
        glob.as_str().into()
    }
}

/// A regex, found anywhere in the text. `^` and `$` match at the ends of each line.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern(pub(super) Regex);

schema!(Pattern, { "type": "string" });

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        let regex = RegexBuilder::new(text).multi_line(true).crlf(true).build();
        regex.map(Self).map_err(|error| {
            // The last line has the reason; the others draw the pattern.
            let error = error.to_string();
            let reason = error.lines().last().unwrap_or_default();
            format!("invalid regex: {}", reason.trim_start_matches("error: "))
        })
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    /// A regex that matches the empty text matches anywhere, unless an anchor says where.
    pub(super) fn matches_everything(&self) -> bool {
        let anchors = ["^", "$", r"\A", r"\z", r"\B"];
        self.is_match("") && !anchors.iter().any(|anchor| self.as_str().contains(anchor))
    }

    pub fn has_group(&self) -> bool {
        self.0.captures_len() > 1
    }

    /// Where group 1 of each match lies.
    pub fn captures(&self, text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
        self.0.captures_iter(text).filter_map(|found| Some(found.get(1)?.range()))
    }

    /// Group 1 of the first match, or the whole match if the regex has no group.
    pub fn capture<'t>(&self, text: &'t str) -> Option<&'t str> {
        let found = self.0.captures(text)?.get(usize::from(self.has_group()))?;
        Some(found.as_str())
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::new(&text)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.0.as_str().into()
    }
}
