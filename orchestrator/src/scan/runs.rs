//! Spots long runs of base64 or hex, through escapes and folds, and scans what they decode to.
//!
//! Nothing marks where the encoded data starts within a run (`/v1/H4sI…`), so a run is decoded at
//! every alignment. The wrong ones give noise, in which nothing is found.

use std::ops::Range;

use super::align::{Aligner, is_symbol};
use super::fold::{self, Context, Fold};
use super::form::Encoding;
use super::layer::{Allowance, Depth, Part, Readings};
use super::secret::Secrets;

/// A line with fewer symbols ends a run, so that a list of words or numbers is not one.
const MIN_LINE: usize = 8;

/// After this many symbols, a space is taken for a line break that has been unfolded.
const MIN_LINE_BEFORE_SPACE: usize = 32;

/// Binary data is passed over in strides of up to this length.
const STRIDE: usize = 24;

pub(super) struct Runs {
    /// The start of an escape or a fold that the last chunk cut off.
    carried: Vec<u8>,
    /// Where `carried` begins in the stream.
    position: u64,
    open: Option<Run>,
    /// The symbols of the open run that have not been decoded.
    symbols: Vec<u8>,
    aligner: Aligner,
    readings: Readings,
    /// Shorter runs cannot hold a secret.
    min_len: usize,
}

struct Run {
    range: Range<u64>,
    len: usize,
    line_len: usize,
}

impl Runs {
    pub(super) fn new(secrets: &Secrets, depth: Depth) -> Self {
        Self {
            carried: Vec::new(),
            position: 0,
            open: None,
            symbols: Vec::new(),
            aligner: Aligner::default(),
            readings: Readings::new(secrets, depth),
            min_len: 0,
        }
    }

    pub(super) fn open_since(&self) -> Option<u64> {
        self.open.as_ref().map(|run| run.range.start)
    }

    /// `shortest` is the length of the shortest secret.
    pub(super) fn feed(
        &mut self,
        chunk: &[u8],
        shortest: usize,
        allowance: &mut Allowance,
        parts: &mut Vec<Part>,
    ) {
        // A long secret may have been compressed to less than its length.
        self.min_len = (shortest * 4 / 3).clamp(12, 56);
        let joined = (!self.carried.is_empty()).then(|| [&self.carried, chunk].concat());
        let text = joined.as_deref().unwrap_or(chunk);
        let mut at = 0;
        while at < text.len() {
            let mut run = self.open.take().unwrap_or_else(|| {
                at = next_start(text, at, self.min_len);
                let start = self.position + at as u64;
                Run { range: start..start, len: 0, line_len: 0 }
            });
            if self.extend(&mut run, text, &mut at) {
                self.open = (run.len > 0).then_some(run);
                break;
            }
            self.close(&run, allowance, parts);
        }
        self.carried = text[at..].to_vec();
        self.position += at as u64;
        if let Some(run) = self.open.as_ref().filter(|run| run.len >= self.min_len) {
            let range = run.range.clone();
            self.decode(allowance);
            self.readings.report(&range, parts);
        }
    }

    pub(super) fn finish(&mut self, allowance: &mut Allowance, parts: &mut Vec<Part>) {
        if let Some(run) = self.open.take() {
            self.close(&run, allowance, parts);
        }
        self.carried.clear();
        self.position = 0;
    }

    /// Reads on from `at`. Returns whether the run may go on in the next chunk.
    fn extend(&mut self, run: &mut Run, text: &[u8], at: &mut usize) -> bool {
        loop {
            let start = *at;
            *at = end_of_symbols(text, start);
            self.push(run, &text[start..*at], *at);
            let rest = &text[*at..];
            let Some((byte, len)) = fold::unescaped(rest) else {
                return true;
            };
            if is_symbol(byte) {
                *at += len;
                self.push(run, &[byte], *at);
                continue;
            }
            if run.line_len < MIN_LINE && run.line_len < run.len {
                return false;
            }
            let spaces_suffice = run.line_len >= MIN_LINE_BEFORE_SPACE;
            match fold::read(rest, Context { wanted: None, spaces_suffice }) {
                Fold::Len(len) => (*at, run.line_len) = (*at + len, 0),
                Fold::CutOff => return true,
                Fold::None => return false,
            }
        }
    }

    fn push(&mut self, run: &mut Run, symbols: &[u8], end: usize) {
        if !symbols.is_empty() {
            self.symbols.extend_from_slice(symbols);
            run.len += symbols.len();
            run.line_len += symbols.len();
            run.range.end = self.position + end as u64;
        }
    }

    fn close(&mut self, run: &Run, allowance: &mut Allowance, parts: &mut Vec<Part>) {
        if run.len >= self.min_len {
            self.decode(allowance);
            self.readings.finish(&run.range, allowance, parts);
            self.aligner = Aligner::default();
        }
        self.symbols.clear();
    }

    fn decode(&mut self, allowance: &mut Allowance) {
        for symbols in self.symbols.chunks(64 << 10) {
            let base64 = self.aligner.base64(symbols).map(|bytes| (Encoding::Base64, bytes));
            let hex = self.aligner.hex(symbols).map(|bytes| (Encoding::Hex, bytes));
            for (index, (encoding, bytes)) in base64.into_iter().chain(hex).enumerate() {
                self.readings.feed((index, encoding), &bytes, allowance);
            }
        }
        self.symbols.clear();
    }
}

fn is_text(byte: u8) -> bool {
    matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r')
}

fn end_of_symbols(text: &[u8], mut at: usize) -> usize {
    while at < text.len() && is_symbol(text[at]) {
        at += 1;
    }
    at
}

/// The first symbol from `at` on that may begin a run of `min_len`, or the end of `text`.
fn next_start(text: &[u8], mut at: usize, min_len: usize) -> usize {
    let stride = STRIDE.min(min_len);
    while at < text.len() {
        if !is_text(text[at]) {
            // Nearly every stride of noise ends in eight bytes of which one is not ASCII.
            while let Some(word) = text.get(..=at + stride).and_then(<[u8]>::last_chunk)
                && let high_bits @ 1.. = u64::from_be_bytes(*word) & 0x8080_8080_8080_8080
            {
                at += stride - high_bits.trailing_zeros() as usize / 8;
            }
            // A run is all text, so none begins before the last binary byte of the next stride.
            let mut last = (at + stride).min(text.len() - 1);
            while is_text(text[last]) {
                last -= 1;
            }
            at = if last == at { at + 1 } else { last };
        } else if is_symbol(text[at]) {
            let end = end_of_symbols(text, at);
            let is_mere_word = match text[end..] {
                [b' ', next, ..] => is_symbol(next) && end - at < MIN_LINE_BEFORE_SPACE,
                [b'.' | b',' | b':' | b';' | b'(' | b')' | b'[' | b']' | b'<' | b'>', ..] => true,
                _ => false,
            };
            if !is_mere_word || end - at >= min_len {
                break;
            }
            at = end + 1;
        } else {
            at += 1;
        }
    }
    at
}
