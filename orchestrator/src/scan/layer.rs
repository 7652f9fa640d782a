//! One level of a stream: the stream itself, or what an encoded part of it decodes to.

use std::ops::Range;

use super::compressed::Compressed;
use super::dump::Dumps;
use super::form::Encoding;
use super::runs::Runs;
use super::scanner::{Found, Scan};
use super::search::{Match, Search};
use super::secret::Secrets;

/// How many encodings of each sort lie around a layer.
#[derive(Clone, Copy, Default)]
pub(super) struct Depth {
    pub compressions: usize,
    pub texts: usize,
}

/// How many more bytes may be decoded, which keeps the time linear in the size of a bomb.
pub(super) struct Allowance(usize);

impl Default for Allowance {
    fn default() -> Self {
        Self(256 << 20)
    }
}

impl Allowance {
    pub(super) fn earn(&mut self, input: usize) {
        self.0 = self.0.saturating_add(input.saturating_mul(100));
    }

    pub(super) fn spend(&mut self, decoded: usize) -> Result<(), &'static str> {
        self.0 = self.0.saturating_sub(decoded);
        match self.0 {
            0 => Err("it expands to more than 256 MiB plus 100 times its size"),
            _ => Ok(()),
        }
    }
}

/// An encoded part that holds a secret, or that could not be looked into.
pub(super) struct Part {
    /// Its place in the stream, as far as it has been read.
    pub range: Range<u64>,
    pub scan: Scan,
    /// It is base64 or hex of the plain secret, which a search also finds without decoding.
    pub is_searchable: bool,
}

impl Part {
    /// The part that decodes to `inner`, unless that is clean.
    pub(super) fn around(inner: &Layer, encoding: Encoding, range: Range<u64>) -> Option<Self> {
        let Scan { found, incomplete } = &inner.scan;
        let outermost = |found: &Found| Found { name: found.name.clone(), encoding };
        (!inner.scan.is_clean()).then(|| Self {
            range,
            scan: Scan {
                found: found.iter().map(outermost).collect(),
                incomplete: incomplete.clone(),
            },
            is_searchable: false,
        })
    }
}

/// Finds the encoded parts of a stream, and scans what they decode to.
pub(super) struct Parts {
    pub compressed: Compressed,
    runs: Runs,
    dumps: Dumps,
}

impl Parts {
    pub(super) fn new(secrets: &Secrets, depth: Depth) -> Self {
        Self {
            compressed: Compressed::new(secrets, depth),
            runs: Runs::new(secrets, depth),
            dumps: Dumps::new(secrets, depth),
        }
    }

    /// A part that goes on is given again after each chunk, with its range grown.
    pub(super) fn feed(
        &mut self,
        search: &Search,
        chunk: &[u8],
        allowance: &mut Allowance,
    ) -> Vec<Part> {
        let mut parts = self.compressed.feed(chunk, allowance);
        self.runs.feed(chunk, search.shortest(), allowance, &mut parts);
        self.dumps.feed(chunk, allowance, &mut parts);
        parts
    }

    pub(super) fn finish(&mut self, allowance: &mut Allowance) -> Vec<Part> {
        let mut parts = self.compressed.finish(allowance);
        self.runs.finish(allowance, &mut parts);
        self.dumps.finish(allowance, &mut parts);
        parts
    }

    /// Where the earliest part that may not have ended began.
    pub(super) fn open_since(&self) -> Option<u64> {
        let starts =
            [self.compressed.open_since(), self.runs.open_since(), self.dumps.open_since()];
        starts.into_iter().flatten().min()
    }
}

pub(super) struct Layer {
    secrets: Secrets,
    /// The end of what came before, for matches that cross a chunk border.
    tail: Vec<u8>,
    pub parts: Parts,
    pub scan: Scan,
    /// Whether anything was found other than a plain secret on one line.
    pub has_disguised: bool,
}

impl Layer {
    pub(super) fn new(secrets: &Secrets, depth: Depth) -> Self {
        Self {
            secrets: secrets.clone(),
            tail: Vec::new(),
            parts: Parts::new(secrets, depth),
            scan: Scan::default(),
            has_disguised: false,
        }
    }

    pub(super) fn feed(&mut self, chunk: &[u8], allowance: &mut Allowance) {
        let Some(search) = self.secrets.search() else {
            return;
        };
        self.search(&search, chunk);
        let parts = self.parts.feed(&search, chunk, allowance);
        self.note(parts);
    }

    pub(super) fn finish(&mut self, allowance: &mut Allowance) {
        self.tail.clear();
        let parts = self.parts.finish(allowance);
        self.note(parts);
    }

    pub(super) fn give_up(&mut self, reason: &str) {
        self.scan.incomplete.get_or_insert_with(|| reason.into());
        self.has_disguised = true;
    }

    fn note(&mut self, parts: Vec<Part>) {
        self.has_disguised |= !parts.is_empty();
        parts.into_iter().for_each(|part| self.scan.merge(part.scan));
    }

    fn search(&mut self, search: &Search, chunk: &[u8]) {
        let reach = search.reach();
        let mut note = |found: Match| {
            self.has_disguised |= found.range.len() != found.secret.value().len();
            self.scan.note(&found.secret.name, found.encoding);
        };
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

/// The ways in which one piece of encoded text can be read, each with a layer of its own.
pub(super) struct Readings {
    secrets: Secrets,
    depth: Depth,
    layers: Vec<(Encoding, Layer)>,
}

impl Readings {
    const MAX_DEPTH: usize = 6;

    pub(super) fn new(secrets: &Secrets, depth: Depth) -> Self {
        let depth = Depth { texts: depth.texts + 1, ..depth };
        Self { secrets: secrets.clone(), depth, layers: Vec::new() }
    }

    /// Readings are numbered from 0, and first fed in that order.
    pub(super) fn feed(
        &mut self,
        (index, encoding): (usize, Encoding),
        decoded: &[u8],
        allowance: &mut Allowance,
    ) {
        if index == self.layers.len() {
            self.layers.push((encoding, Layer::new(&self.secrets, self.depth)));
        }
        let layer = &mut self.layers[index].1;
        if self.depth.texts > Self::MAX_DEPTH {
            // `3333…` is its own hex, at any depth.
            if decoded.iter().collect::<std::collections::BTreeSet<_>>().len() > 8 {
                layer.give_up("it is in base64 or hex more than 6 times over");
            }
        } else if let Err(reason) = allowance.spend(decoded.len()) {
            layer.give_up(reason);
        } else {
            layer.feed(decoded, allowance);
        }
    }

    pub(super) fn report(&self, range: &Range<u64>, parts: &mut Vec<Part>) {
        for (encoding, layer) in &self.layers {
            let part = Part::around(layer, *encoding, range.clone());
            parts.extend(part.map(|part| Part { is_searchable: !layer.has_disguised, ..part }));
        }
    }

    /// Ends the piece of text, and is then ready for another.
    pub(super) fn finish(
        &mut self,
        range: &Range<u64>,
        allowance: &mut Allowance,
        parts: &mut Vec<Part>,
    ) {
        self.layers.iter_mut().for_each(|(_, layer)| layer.finish(allowance));
        self.report(range, parts);
        self.layers.clear();
    }
}
