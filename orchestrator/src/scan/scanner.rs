//! Looks for secrets in a stream, in constant memory.

use std::io;

use serde::{Deserialize, Serialize};

use super::form::Encoding;
use super::layer::{Allowance, Depth, Layer};
use super::search::Match;
use super::secret::Secrets;

/// A secret that was seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found {
    /// The secret's name.
    pub name: String,
    /// The outermost encoding of its first occurrence.
    pub encoding: Encoding,
}

/// What a scan saw.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scan {
    /// Each name at most once.
    pub found: Vec<Found>,
    /// Why a part of the data could not be looked into.
    pub incomplete: Option<String>,
}

impl Scan {
    pub fn is_clean(&self) -> bool {
        self.found.is_empty() && self.incomplete.is_none()
    }

    pub fn holds(&self, name: &str) -> bool {
        self.found.iter().any(|found| found.name == name)
    }

    pub(super) fn note(&mut self, name: &str, encoding: Encoding) {
        if !self.holds(name) {
            self.found.push(Found { name: name.into(), encoding });
        }
    }

    pub fn merge(&mut self, other: Self) {
        other.found.into_iter().for_each(|found| self.note(&found.name, found.encoding));
        self.incomplete = self.incomplete.take().or(other.incomplete);
    }
}

impl From<Found> for Scan {
    fn from(found: Found) -> Self {
        Self { found: vec![found], incomplete: None }
    }
}

impl Secrets {
    /// Scans data that is all at hand.
    pub fn scan(&self, data: &[u8]) -> Scan {
        let mut scanner = Scanner::new(self);
        scanner.feed(data);
        scanner.finish()
    }

    /// Searches a DNS name, ignoring case and punctuation. Gives each find with its spelling.
    pub fn find_in_name<'a>(&self, name: &'a str) -> Vec<(Found, &'a str)> {
        let matches = self.search().map(|search| search.find_in_name(name)).unwrap_or_default();
        let spelled = |Match { secret, encoding, range }| {
            (Found { name: secret.name.clone(), encoding }, &name[range])
        };
        let mut finds: Vec<_> = matches.into_iter().map(spelled).collect();
        // An encoding inside an encoding has no spelling to look for, so the whole name stands for it.
        for found in self.scan(name.replace('.', "").as_bytes()).found {
            if finds.iter().all(|(other, _)| other.name != found.name) {
                finds.push((found, name));
            }
        }
        finds
    }
}

/// Takes a stream in chunks of any size.
pub struct Scanner {
    layer: Layer,
    allowance: Allowance,
}

impl Scanner {
    pub fn new(secrets: &Secrets) -> Self {
        Self { layer: Layer::new(secrets, Depth::default()), allowance: Allowance::default() }
    }

    /// Announces the compressions of what comes next, in the order in which they were applied.
    /// Brotli and bare deflate have no signature to be known by.
    pub fn expect(&mut self, compressions: &[Encoding]) {
        self.layer.parts.compressed.expect(compressions);
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        self.allowance.earn(chunk.len());
        self.layer.feed(chunk, &mut self.allowance);
    }

    /// What has been seen up to now.
    pub fn so_far(&self) -> &Scan {
        &self.layer.scan
    }

    /// Ends the stream.
    pub fn finish(&mut self) -> Scan {
        self.layer.finish(&mut self.allowance);
        std::mem::take(&mut self.layer.scan)
    }
}

impl io::Write for Scanner {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.feed(chunk);
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
