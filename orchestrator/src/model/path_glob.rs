//! Globs on the sandbox's files.

use std::fmt;
use std::path::{Path, PathBuf};

use backlot_matchers::Glob;
use schemars::JsonSchema;
use serde::Deserialize;

/// A glob on absolute paths in the sandbox: `*` stays within one name, and `**` crosses folders.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
pub struct PathGlob(Glob);

impl PathGlob {
    /// `text` may start with `~` or be relative to the workspace.
    pub fn new(text: &str) -> Result<Self, String> {
        Glob::on_paths(&super::sandbox_path(text)?.to_string_lossy()).map(Self)
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    pub fn is_match(&self, path: impl AsRef<Path>) -> bool {
        // A name such as `app/[id].tsx` also stands for itself.
        Path::new(self.as_str()) == path.as_ref() || self.0.is_match(path)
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
