//! Spots compressed parts anywhere in a stream, and scans what they expand to.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::decoder::{Decoder, Progress};
use super::form::Encoding;
use super::scanner::{Found, Layer, Scan};
use super::secret::Secrets;

/// A gzip file in a wheel in a compressed tar archive is 3 deep.
const MAX_DEPTH: usize = 5;

/// A signature can occur by chance, so a few parts may seem to overlap.
const MAX_OPEN: usize = 16;

const SIGNATURES: [(&[u8], Encoding); 5] = [
    (b"\x1f\x8b\x08", Encoding::Gzip),
    (b"\x28\xb5\x2f\xfd", Encoding::Zstd),
    (b"PK\x03\x04", Encoding::Zip),
    (b"\x78\x9c", Encoding::Zlib),
    (b"\x78\xda", Encoding::Zlib),
];

/// One less than the longest signature.
const OVERLAP: usize = 3;

static FINDER: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let signatures = SIGNATURES.map(|(signature, _)| signature);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(signatures).ok()
});

/// How many more bytes may be expanded, which keeps the time linear in the size of a bomb.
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

    fn spend(&mut self, expanded: usize) -> bool {
        self.0 = self.0.saturating_sub(expanded);
        self.0 > 0
    }
}

/// A compressed part that holds a secret, or that could not be looked into.
pub(super) struct Part {
    /// Its place in the stream, as far as it has been read.
    pub range: Range<u64>,
    pub scan: Scan,
}

pub(super) struct Compressed {
    secrets: Secrets,
    depth: usize,
    position: u64,
    /// The last bytes, for a signature that crosses a chunk border.
    recent: Vec<u8>,
    open: Vec<Expansion>,
}

impl Compressed {
    pub(super) fn new(secrets: &Secrets, depth: usize) -> Self {
        Self { secrets: secrets.clone(), depth, position: 0, recent: Vec::new(), open: Vec::new() }
    }

    pub(super) fn expect_deflate(&mut self) {
        self.open.push(self.expansion(Encoding::Deflate, self.position));
    }

    /// Where the earliest part that has not ended began.
    pub(super) fn open_since(&self) -> Option<u64> {
        self.open.iter().map(|expansion| expansion.range.start).min()
    }

    pub(super) fn feed(&mut self, chunk: &[u8], allowance: &mut Allowance) -> Vec<Part> {
        let mut parts = Vec::new();
        self.open.retain_mut(|expansion| expansion.feed(chunk, allowance, &mut parts));

        let old = self.recent.len();
        let border = [&self.recent, &chunk[..chunk.len().min(OVERLAP)]].concat();
        let border_start = self.position - old as u64;
        if self.position < 2 && starts_as_rarer_zlib(&border) {
            self.begin(Encoding::Zlib, 0, [&border[..old], chunk], allowance, &mut parts);
        }
        for (range, encoding) in signatures(&border).filter(|(r, _)| r.start < old && r.end > old) {
            let (start, data) =
                (border_start + range.start as u64, [&border[range.start..old], chunk]);
            self.begin(encoding, start, data, allowance, &mut parts);
        }
        for (range, encoding) in signatures(chunk) {
            let (start, data) = (self.position + range.start as u64, [&[], &chunk[range.start..]]);
            self.begin(encoding, start, data, allowance, &mut parts);
        }

        let last = if chunk.len() >= OVERLAP { chunk } else { &border };
        self.recent = last[last.len().saturating_sub(OVERLAP)..].to_vec();
        self.position += chunk.len() as u64;
        parts
    }

    pub(super) fn finish(&mut self, allowance: &mut Allowance) -> Vec<Part> {
        (self.position, self.recent) = (0, Vec::new());
        let ended = self.open.drain(..).filter_map(|mut expansion| {
            expansion.end(allowance);
            expansion.part()
        });
        ended.collect()
    }

    fn begin(
        &mut self,
        encoding: Encoding,
        start: u64,
        data: [&[u8]; 2],
        allowance: &mut Allowance,
        parts: &mut Vec<Part>,
    ) {
        let mut expansion = self.expansion(encoding, start);
        if data.iter().all(|data| expansion.feed(data, allowance, parts)) {
            if self.open.len() < MAX_OPEN {
                self.open.push(expansion);
            } else {
                expansion.inner.scan.incomplete = Some("too many compressed parts overlap".into());
                parts.extend(expansion.part());
            }
        }
    }

    fn expansion(&self, encoding: Encoding, start: u64) -> Expansion {
        Expansion {
            encoding,
            range: start..start,
            decoder: Decoder::new(encoding),
            inner: Layer::new(&self.secrets, self.depth + 1),
            too_deep: self.depth >= MAX_DEPTH,
        }
    }
}

fn signatures(data: &[u8]) -> impl Iterator<Item = (Range<usize>, Encoding)> {
    let hits = FINDER.iter().flat_map(move |finder| finder.find_iter(data));
    hits.map(|hit| (hit.range(), SIGNATURES[hit.pattern().as_usize()].1))
}

/// The zlib headers that are too common in other data to be tried anywhere but at the start.
fn starts_as_rarer_zlib(data: &[u8]) -> bool {
    let &[method, flags, ..] = data else {
        return false;
    };
    let valid = method & 0x8f == 0x08 && u16::from_be_bytes([method, flags]).is_multiple_of(31);
    valid && !SIGNATURES.iter().any(|(signature, _)| data.starts_with(signature))
}

/// One compressed part that is being read.
struct Expansion {
    encoding: Encoding,
    range: Range<u64>,
    decoder: Decoder,
    inner: Layer,
    too_deep: bool,
}

impl Expansion {
    /// Returns whether the part goes on after `data`.
    fn feed(&mut self, data: &[u8], allowance: &mut Allowance, parts: &mut Vec<Part>) -> bool {
        let (inner, too_deep) = (&mut self.inner, self.too_deep);
        let progress = self.decoder.feed(data, &mut |out| take(inner, too_deep, out, allowance));
        let goes_on = matches!(progress, Progress::WantsMore);
        self.range.end += match progress {
            Progress::WantsMore => data.len(),
            Progress::Ended { unused } => data.len().saturating_sub(unused),
            Progress::GaveUp(reason) => {
                self.inner.scan.incomplete = Some(reason.into());
                data.len()
            }
        } as u64;
        if !goes_on {
            self.end(allowance);
        }
        parts.extend(self.part());
        goes_on
    }

    fn end(&mut self, allowance: &mut Allowance) {
        let (inner, too_deep) = (&mut self.inner, self.too_deep);
        if let Err(reason) = self.decoder.flush(&mut |out| take(inner, too_deep, out, allowance)) {
            self.inner.scan.incomplete = Some(reason.into());
        }
        self.inner.finish(allowance);
    }

    fn part(&self) -> Option<Part> {
        let Scan { found, incomplete } = &self.inner.scan;
        let outermost = |found: &Found| Found { name: found.name.clone(), encoding: self.encoding };
        let scan =
            Scan { found: found.iter().map(outermost).collect(), incomplete: incomplete.clone() };
        (!scan.is_clean()).then(|| Part { range: self.range.clone(), scan })
    }
}

fn take(
    inner: &mut Layer,
    too_deep: bool,
    expanded: &[u8],
    allowance: &mut Allowance,
) -> Result<(), &'static str> {
    if too_deep {
        return Err("it is compressed more than 5 times over");
    }
    if !allowance.spend(expanded.len()) {
        return Err("it expands to more than 256 MiB plus 100 times its size");
    }
    inner.feed(expanded, allowance);
    Ok(())
}
