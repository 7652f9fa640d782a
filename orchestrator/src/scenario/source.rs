//! The text of one scenario file or preset, and places in it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use serde::{Deserialize, Serialize};

use super::Problem;
use crate::model::Location;

const LARGEST_FILE: u64 = 16 << 20;
/// A longer line is cut where it is quoted.
const LONGEST_QUOTE: usize = 1000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Source {
    /// As messages name it: a path from the caller's folder, or `preset:NAME`.
    pub name: String,
    /// Where its relative paths start.
    pub folder: PathBuf,
    /// Without a byte order mark, and with `\n` line ends.
    pub text: String,
}

impl Source {
    pub fn new(name: &str, folder: &Path, text: &str) -> Self {
        Self {
            name: name.to_owned(),
            folder: folder.to_owned(),
            // A script in a multi-line string would otherwise carry its `\r`s into the sandbox.
            text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n"),
        }
    }

    pub(super) fn read(name: &str, path: &Path) -> Result<Self, Problem> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
            .map_err(|error| Problem::new(format!("cannot read {name}: {error}")))?;
        if bytes.len() as u64 > LARGEST_FILE {
            let message = format!("{name} is larger than {} MiB", LARGEST_FILE >> 20);
            return Err(Problem::new(message)
                .help("keep large data in files of its own, and bring them in with `from`"));
        }
        Self::decode(name, path.parent().unwrap_or(path), &bytes)
    }

    pub(super) fn decode(name: &str, folder: &Path, bytes: &[u8]) -> Result<Self, Problem> {
        let not_text = |what| Problem::new(format!("{name} {what}")).help("save it as UTF-8");
        // A byte order mark overrides UTF-8: PowerShell writes UTF-16.
        let (text, encoding, is_malformed) = UTF_8.decode(bytes);
        if encoding != UTF_8 && is_malformed {
            return Err(not_text("starts as UTF-16 text but is not"));
        }
        if encoding == UTF_8 && bytes.contains(&0) {
            return Err(not_text("holds NUL bytes, so it is binary or UTF-16"));
        }
        let source = Self::new(name, folder, &text);
        if is_malformed {
            let start = source.text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
            return Err(not_text("is not UTF-8; it may be Latin-1 or Windows-1252")
                .at(source.locate(start..start)));
        }
        Ok(source)
    }

    pub(super) fn locate(&self, bytes: Range<usize>) -> Location {
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(bytes.start));
        let head = before.rsplit('\n').next().unwrap_or_default();
        let tail = after.split('\n').next().unwrap_or_default();
        let marked = tail.char_indices().take_while(|(at, _)| *at < bytes.len());
        let column = head.chars().count() + 1;
        Location {
            file: self.name.clone(),
            line: before.matches('\n').count() + 1,
            column,
            end_column: column + marked.count().max(1),
            text: (head.chars().chain(tail.chars()).take(LONGEST_QUOTE)).collect(),
        }
    }
}
