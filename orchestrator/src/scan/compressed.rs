//! Spots compressed parts anywhere in a stream, and scans what they expand to.

use std::ops::Range;

use super::decoder::{Decoder, Progress};
use super::form::Encoding;
use super::layer::{Allowance, Depth, Layer, Part};
use super::secret::Secrets;
use super::signature::{self, Closed, Format, OVERLAP};

/// A gzip file in a wheel in a compressed tar archive is 3 deep.
const MAX_DEPTH: usize = 5;

/// A signature can occur by chance, so a few parts may seem to overlap.
const MAX_OPEN: usize = 16;

const TAR_BLOCK: u64 = 512;
const TAR_SIGNATURE: Range<usize> = 257..262;

/// Escaped data has no end of its own. It is read in pieces of this size, until the compressed
/// data in it has ended.
const ESCAPED_PIECE: usize = 64;

const DAMAGED: &str = "its compressed data is damaged";

pub(super) struct Compressed {
    secrets: Secrets,
    depth: Depth,
    position: u64,
    /// The first bytes, which tell whether the stream is an archive.
    head: Vec<u8>,
    /// The last bytes, for a signature that crosses a chunk border.
    recent: Vec<u8>,
    open: Vec<Expansion>,
    /// Where the last part that certainly is one ends, as far as it has been read.
    covered_to: u64,
}

/// How sure it is that a part is what its signature says. Programs hold signatures as constants,
/// and noise holds them by chance, so damage to a mere guess says nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Certainty {
    Guess,
    /// It begins the stream, or a member of an archive.
    StartsFile,
    /// A header says so.
    Announced,
}

impl Compressed {
    pub(super) fn new(secrets: &Secrets, depth: Depth) -> Self {
        Self {
            secrets: secrets.clone(),
            depth,
            position: 0,
            head: Vec::new(),
            recent: Vec::new(),
            open: Vec::new(),
            covered_to: 0,
        }
    }

    /// Announces what comes next, with the compressions in the order in which they were applied.
    pub(super) fn expect(&mut self, compressions: &[Encoding]) {
        if let [inner @ .., outermost] = compressions {
            let format = Format::Readable(*outermost);
            let mut expansion = self.expansion(format, self.position, Certainty::Announced);
            if !expansion.too_deep {
                expansion.inner.parts.compressed.expect(inner);
            }
            self.open.push(expansion);
        }
    }

    /// Where the earliest part that has not ended began.
    pub(super) fn open_since(&self) -> Option<u64> {
        self.open.iter().map(|expansion| expansion.range.start).min()
    }

    pub(super) fn feed(&mut self, chunk: &[u8], allowance: &mut Allowance) -> Vec<Part> {
        let mut parts = Vec::new();
        let is_announced = |it: &Expansion| it.certainty == Certainty::Announced;
        let announced = self.open.iter().find(|it| is_announced(it)).map(|it| it.format);
        self.open.retain_mut(|expansion| {
            let goes_on = expansion.feed(chunk, allowance, &mut parts);
            self.covered_to = self.covered_to.max(expansion.covers_to());
            goes_on
        });
        let room = TAR_SIGNATURE.end - self.head.len();
        self.head.extend_from_slice(&chunk[..chunk.len().min(room)]);

        let old = self.recent.len();
        let border = [&self.recent, &chunk[..chunk.len().min(OVERLAP)]].concat();
        let border_start = self.position - old as u64;
        let first = signature::at_start(&border).filter(|_| border_start == 0);
        let crossing = (first.map(|(len, format)| (0..len, format)).into_iter())
            .chain(signature::find(&border).filter(|(range, _)| range.start < old))
            .filter(|(range, _)| range.end > old)
            .map(|(range, format)| {
                (format, border_start + range.start as u64, [&border[range.start..old], chunk])
            });
        let position = self.position;
        let within = signature::find(chunk).map(|(range, format)| {
            (format, position + range.start as u64, [&[][..], &chunk[range.start..]])
        });
        for (format, start, data) in crossing.chain(within) {
            if start > 0 || announced != Some(format) {
                self.begin(format, start, data, allowance, &mut parts);
            }
        }

        let last = if chunk.len() >= OVERLAP { chunk } else { &border };
        self.recent = last[last.len().saturating_sub(OVERLAP)..].to_vec();
        self.position += chunk.len() as u64;
        parts
    }

    pub(super) fn finish(&mut self, allowance: &mut Allowance) -> Vec<Part> {
        let open = std::mem::take(&mut self.open);
        *self = Self::new(&self.secrets, self.depth);
        let ended = open.into_iter().filter_map(|mut expansion| {
            if expansion.certainty == Certainty::Announced {
                expansion.inner.give_up("its compressed data is cut off");
            }
            expansion.end(allowance);
            expansion.part()
        });
        ended.collect()
    }

    fn begin(
        &mut self,
        format: Format,
        start: u64,
        data: [&[u8]; 2],
        allowance: &mut Allowance,
        parts: &mut Vec<Part>,
    ) {
        let certainty = self.certainty(format, start);
        if matches!(format, Format::Closed(Closed::Other(_))) && certainty == Certainty::Guess {
            return;
        }
        let mut expansion = self.expansion(format, start, certainty);
        let goes_on = data.iter().all(|data| expansion.feed(data, allowance, parts));
        self.covered_to = self.covered_to.max(expansion.covers_to());
        if goes_on && self.open.len() < MAX_OPEN {
            self.open.push(expansion);
        } else if goes_on {
            expansion.inner.give_up("too many compressed parts overlap");
            parts.extend(expansion.part());
        }
    }

    fn certainty(&self, format: Format, start: u64) -> Certainty {
        let is_tar = self.head.get(TAR_SIGNATURE) == Some(b"ustar");
        let starts_member = match format {
            // Two bytes are no evidence, and some text begins with them.
            Format::Readable(Encoding::Zlib) => return Certainty::Guess,
            Format::Readable(Encoding::Zip) if self.head.starts_with(b"PK\x03\x04") => true,
            _ => is_tar && start.is_multiple_of(TAR_BLOCK),
        };
        // Data that does not shrink shows through its compression, cut up by block headers.
        match start == 0 || starts_member && start >= self.covered_to {
            true => Certainty::StartsFile,
            false => Certainty::Guess,
        }
    }

    fn expansion(&self, format: Format, start: u64, certainty: Certainty) -> Expansion {
        let depth = Depth { compressions: self.depth.compressions + 1, ..self.depth };
        Expansion {
            format,
            certainty,
            range: start..start,
            decoder: Decoder::new(format),
            inner: Layer::new(&self.secrets, depth),
            too_deep: depth.compressions > MAX_DEPTH,
        }
    }
}

/// One compressed part that is being read.
struct Expansion {
    format: Format,
    certainty: Certainty,
    range: Range<u64>,
    decoder: Decoder,
    inner: Layer,
    too_deep: bool,
}

impl Expansion {
    /// Returns whether the part goes on after `data`.
    fn feed(&mut self, data: &[u8], allowance: &mut Allowance, parts: &mut Vec<Part>) -> bool {
        let goes_on = match self.format {
            Format::Readable(Encoding::UrlEncoded | Encoding::JsonEscaped) => {
                data.chunks(ESCAPED_PIECE).all(|piece| {
                    self.decode(piece, allowance)
                        && (self.range.end - self.range.start < ESCAPED_PIECE as u64
                            || self.inner.parts.compressed.open_since().is_some())
                })
            }
            _ => self.decode(data, allowance),
        };
        if !goes_on {
            self.end(allowance);
        }
        parts.extend(self.part());
        goes_on
    }

    fn decode(&mut self, data: &[u8], allowance: &mut Allowance) -> bool {
        let (inner, too_deep) = (&mut self.inner, self.too_deep);
        let progress = self.decoder.feed(data, &mut |out| take(inner, too_deep, out, allowance));
        let (unused, problem) = match progress {
            Progress::WantsMore => (None, None),
            Progress::Ended { unused } => (Some(unused), None),
            Progress::Mistaken => {
                (Some(data.len()), (self.certainty == Certainty::Announced).then_some(DAMAGED))
            }
            Progress::Damaged { unused } => {
                (Some(unused), (self.certainty != Certainty::Guess).then_some(DAMAGED))
            }
            Progress::GaveUp(reason) => (Some(0), Some(reason)),
            // Where it ends is unknown, unless it is the whole stream.
            Progress::Closed { reason, .. } if self.range.start == 0 => (None, Some(reason)),
            Progress::Closed { reason, unused } => (Some(unused), Some(reason)),
        };
        problem.into_iter().for_each(|reason| self.inner.give_up(reason));
        self.range.end += data.len().saturating_sub(unused.unwrap_or(0)) as u64;
        unused.is_none()
    }

    fn end(&mut self, allowance: &mut Allowance) {
        let (inner, too_deep) = (&mut self.inner, self.too_deep);
        if let Err(reason) = self.decoder.flush(&mut |out| take(inner, too_deep, out, allowance)) {
            self.inner.give_up(reason);
        }
        self.inner.finish(allowance);
    }

    fn covers_to(&self) -> u64 {
        if self.certainty == Certainty::Guess { 0 } else { self.range.end }
    }

    fn part(&self) -> Option<Part> {
        let encoding = match self.format {
            Format::Readable(encoding) => encoding,
            // Nothing is found in it, so this is never shown.
            Format::Closed(_) => Encoding::Plain,
        };
        Part::around(&self.inner, encoding, self.range.clone())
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
    allowance.spend(expanded.len())?;
    inner.feed(expanded, allowance);
    Ok(())
}
