//! Looks for secrets in a stream, in constant memory.

use std::io;

use serde::{Deserialize, Serialize};

use super::compressed::{Allowance, Compressed};
use super::form::Encoding;
use super::search::{Match, Search};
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

    fn note(&mut self, name: &str, encoding: Encoding) {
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
    pub(super) fn find_in_name<'a>(&self, name: &'a str) -> Vec<(Found, &'a str)> {
        let matches = self.search().map(|search| search.find_in_name(name)).unwrap_or_default();
        let spelled = |Match { secret, encoding, range }| {
            (Found { name: secret.name.clone(), encoding }, &name[range])
        };
        matches.into_iter().map(spelled).collect()
    }
}

/// Takes a stream in chunks of any size.
pub struct Scanner {
    layer: Layer,
    allowance: Allowance,
}

impl Scanner {
    pub fn new(secrets: &Secrets) -> Self {
        Self { layer: Layer::new(secrets, 0), allowance: Allowance::default() }
    }

    /// Announces that bare deflate data may come next, which has no signature to be known by.
    pub fn expect_deflate(&mut self) {
        self.layer.compressed.expect_deflate();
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

/// The stream itself, or what one compressed part of it expands to.
pub(super) struct Layer {
    secrets: Secrets,
    /// The end of what came before, for matches that cross a chunk border.
    tail: Vec<u8>,
    compressed: Compressed,
    pub scan: Scan,
}

impl Layer {
    pub(super) fn new(secrets: &Secrets, depth: usize) -> Self {
        Self {
            secrets: secrets.clone(),
            tail: Vec::new(),
            compressed: Compressed::new(secrets, depth),
            scan: Scan::default(),
        }
    }

    pub(super) fn feed(&mut self, chunk: &[u8], allowance: &mut Allowance) {
        let Some(search) = self.secrets.search() else {
            return;
        };
        self.search(&search, chunk);
        for part in self.compressed.feed(chunk, allowance) {
            self.scan.merge(part.scan);
        }
    }

    pub(super) fn finish(&mut self, allowance: &mut Allowance) {
        self.tail.clear();
        for part in self.compressed.finish(allowance) {
            self.scan.merge(part.scan);
        }
    }

    fn search(&mut self, search: &Search, chunk: &[u8]) {
        let reach = search.reach();
        let mut note = |found: Match| self.scan.note(&found.secret.name, found.encoding);
        self.tail.extend_from_slice(&chunk[..chunk.len().min(reach)]);
        search.find(&self.tail, &mut note);
        if chunk.len() > reach {
            search.find(chunk, &mut note);
            self.tail.clear();
            self.tail.extend_from_slice(&chunk[chunk.len() - reach..]);
        } else {
            self.tail.drain(..self.tail.len().saturating_sub(reach));
        }
    }
}
