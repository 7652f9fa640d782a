//! Spots long runs of base64 or hex, through escapes and folds, and scans what they decode to.
//!
//! Nothing marks where the encoded data starts within a run (`/v1/H4sI…`), so a run is decoded at
//! every alignment. The wrong ones give noise, in which nothing is found.

use std::ops::Range;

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

const NO_SYMBOL: u8 = 0xff;

static BASE64: [u8; 256] = {
    let mut table = values(
        b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
        [NO_SYMBOL; 256],
    );
    (table[b'-' as usize], table[b'_' as usize]) = (62, 63);
    table
};

static HEX: [u8; 256] = values(b"0123456789abcdef", values(b"0123456789ABCDEF", [NO_SYMBOL; 256]));

const fn values(alphabet: &[u8], mut table: [u8; 256]) -> [u8; 256] {
    let mut value = 0;
    while value < alphabet.len() {
        table[alphabet[value] as usize] = value as u8;
        value += 1;
    }
    table
}

pub(super) struct Runs {
    /// The start of an escape or a fold that the last chunk cut off.
    carried: Vec<u8>,
    /// Where `carried` begins in the stream.
    position: u64,
    open: Option<Run>,
    /// The symbols of the open run that have not been decoded.
    symbols: Vec<u8>,
    base64: Aligner,
    hex: Aligner,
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
            base64: Aligner::default(),
            hex: Aligner::default(),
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
            (self.base64, self.hex) = Default::default();
        }
        self.symbols.clear();
    }

    fn decode(&mut self, allowance: &mut Allowance) {
        for symbols in self.symbols.chunks(64 << 10) {
            let base64 = self.base64.base64(symbols).map(|bytes| (Encoding::Base64, bytes));
            let hex = self.hex.hex(symbols).map(|bytes| (Encoding::Hex, bytes));
            for (index, (encoding, bytes)) in base64.into_iter().chain(hex).enumerate() {
                self.readings.feed((index, encoding), &bytes, allowance);
            }
        }
        self.symbols.clear();
    }
}

fn is_symbol(byte: u8) -> bool {
    BASE64[byte as usize] != NO_SYMBOL
}

fn is_text(byte: u8) -> bool {
    matches!(byte, b' '..=b'~' | b'\t' | b'\n' | b'\r')
}

fn end_of_symbols(text: &[u8], mut at: usize) -> usize {
    while at < text.len() && BASE64[text[at] as usize] != NO_SYMBOL {
        at += 1;
    }
    at
}

/// The first symbol from `at` on that may begin a run of `min_len`, or the end of `text`.
fn next_start(text: &[u8], mut at: usize, min_len: usize) -> usize {
    let stride = STRIDE.min(min_len);
    while at < text.len() {
        if !is_text(text[at]) {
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

/// Decodes a run at every alignment at once.
#[derive(Default)]
struct Aligner {
    /// The value of the last symbol.
    last: u8,
    count: usize,
}

impl Aligner {
    /// Reading `n` takes the run's symbol `n` for the first of a group of four.
    fn base64(&mut self, symbols: &[u8]) -> [Vec<u8>; 4] {
        let mut readings = [(); 4].map(|()| Vec::with_capacity(symbols.len()));
        for &symbol in symbols {
            let (last, value, count) = (self.last, BASE64[symbol as usize], self.count);
            if count >= 1 {
                readings[(count - 1) % 4].push(last << 2 | value >> 4);
            }
            if count >= 2 {
                readings[(count - 2) % 4].push(last << 4 | value >> 2);
            }
            if count >= 3 {
                readings[(count - 3) % 4].push(last << 6 | value);
            }
            (self.last, self.count) = (value, count + 1);
        }
        readings
    }

    /// Symbols that are no hex digits are passed over.
    fn hex(&mut self, symbols: &[u8]) -> [Vec<u8>; 2] {
        let mut readings = [Vec::new(), Vec::new()];
        for &symbol in symbols {
            let value = HEX[symbol as usize];
            if value != NO_SYMBOL {
                if self.count >= 1 {
                    readings[(self.count - 1) % 2].push(self.last << 4 | value);
                }
                (self.last, self.count) = (value, self.count + 1);
            }
        }
        readings
    }
}
