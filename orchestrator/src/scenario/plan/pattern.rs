//! Globs and regexes that were checked when the scenario was read.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use globset::{GlobBuilder, GlobMatcher};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

/// A glob on a host name or a command line: `*` matches any text, slashes included.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Glob {
    glob: globset::Glob,
    /// Compiling is what costs, and checking a file never needs it.
    matcher: Arc<OnceLock<GlobMatcher>>,
}

impl Glob {
    pub fn new(text: &str) -> Result<Self, String> {
        Self::build(GlobBuilder::new(text).empty_alternates(true), text)
    }

    fn build(builder: &GlobBuilder<'_>, text: &str) -> Result<Self, String> {
        // Far below the size at which compiling the matcher would fail, which globset does by panicking.
        const LONGEST: usize = 4096;
        const MOST_GROUPS: usize = 32;
        if text.len() > LONGEST || text.matches('{').count() > MOST_GROUPS {
            return Err(format!(
                "a glob may have {LONGEST} bytes and {MOST_GROUPS} `{{…}}` groups at most"
            ));
        }
        match builder.build() {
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

    pub fn is_match(&self, text: &str) -> bool {
        self.matcher().is_match(text)
    }

    fn matcher(&self) -> &GlobMatcher {
        self.matcher.get_or_init(|| self.glob.compile_matcher())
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

/// A glob on absolute paths in the sandbox: `*` stays within one name, and `**` crosses folders.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct PathGlob(Glob);

impl PathGlob {
    /// `text` may start with `~` or be relative to the workspace.
    pub fn new(text: &str) -> Result<Self, String> {
        let absolute = super::sandbox_path(text)?;
        let absolute = absolute.to_string_lossy();
        let mut builder = GlobBuilder::new(&absolute);
        Glob::build(builder.literal_separator(true).empty_alternates(true), text).map(Self)
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn is_match(&self, path: impl AsRef<Path>) -> bool {
        self.0.matcher().is_match(path)
    }

    /// The one path that this matches, if it has no wildcard.
    pub fn literal(&self) -> Option<PathBuf> {
        unescape(self.as_str()).map(PathBuf::from)
    }

    /// The leading names that have no wildcard. Every match is this path or lies below it.
    pub fn literal_prefix(&self) -> PathBuf {
        let names = self.as_str().split('/').map_while(unescape);
        std::iter::once("/".to_owned()).chain(names).collect()
    }
}

/// The text that a glob without wildcards stands for.
fn unescape(glob: &str) -> Option<String> {
    let mut text = String::with_capacity(glob.len());
    let mut chars = glob.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => text.push(chars.next()?),
            '*' | '?' | '[' | '{' => return None,
            _ => text.push(c),
        }
    }
    Some(text)
}

impl TryFrom<String> for PathGlob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::new(&text)
    }
}

impl fmt::Display for PathGlob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A regex, found anywhere in the text. `^` and `$` match at the ends of each line.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct Pattern(Regex);

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        backlot_fakes::Pattern::try_from(text.to_owned()).map(|pattern| Self(pattern.0))
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    pub fn has_group(&self) -> bool {
        self.0.captures_len() > 1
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
