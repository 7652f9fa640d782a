//! Replaces secrets, in every form that the scanner knows, by their names.

use std::borrow::Cow;
use std::ops::Range;

use super::layer::{Allowance, Depth, Part, Parts};
use super::scanner::Scan;
use super::search::Search;
use super::secret::{Secret, Secrets};

/// How much of an encoded part is held back until it is known to be free of secrets.
const MAX_HELD: u64 = 8 << 20;

/// A live stream lets this many leading symbols through, so that a typed `s` is echoed at once.
const LIVE_SYMBOLS: usize = 3;

/// Masks by value. Clones share their secrets, also those that are added later.
#[derive(Clone, Debug, Default)]
pub struct Masker {
    pub(super) secrets: Secrets,
}

impl Masker {
    pub fn add(&self, secret: Secret) {
        self.secrets.add(secret);
    }

    pub fn remove_credential(&self, name: &str) {
        self.secrets.remove_credential(name);
    }

    pub fn len(&self) -> usize {
        self.secrets.len()
    }

    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty()
    }

    pub fn bytes<'a>(&self, data: &'a [u8]) -> Cow<'a, [u8]> {
        if self.secrets.scan(data).is_clean() {
            return Cow::Borrowed(data);
        }
        Cow::Owned(self.stream().whole(data))
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.bytes(text.as_bytes()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(masked) => Cow::Owned(String::from_utf8_lossy(&masked).into_owned()),
        }
    }

    /// As `bytes`, but every byte keeps its offset.
    pub fn keeping_offsets(&self, data: &[u8]) -> Vec<u8> {
        self.same_length_stream().whole(data)
    }

    /// For a stream that is stored: the result does not depend on how it is cut into chunks.
    pub fn stream(&self) -> MaskedStream {
        MaskedStream::new(&self.secrets, Style::Stored)
    }

    /// For a stream that someone is watching: it holds back as little as it can.
    pub fn live_stream(&self) -> MaskedStream {
        MaskedStream::new(&self.secrets, Style::Live)
    }

    /// As `stream`, but every byte keeps its offset, so that a database or archive still opens.
    pub(super) fn same_length_stream(&self) -> MaskedStream {
        MaskedStream::new(&self.secrets, Style::SameLength)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Stored,
    Live,
    SameLength,
}

/// Masks a stream, holding back an end that may turn out to be the start of a secret.
pub struct MaskedStream {
    secrets: Secrets,
    style: Style,
    /// The input from offset `base` on: some that was given out, for context, then all that was not.
    window: Vec<u8>,
    base: u64,
    given_out: u64,
    /// Where the last mask ended.
    masked_to: u64,
    /// Masks that reach beyond what was given out.
    masks: Vec<Mask>,
    /// Where the last match of the search ended.
    matched_to: u64,
    parts: Parts,
    allowance: Allowance,
}

struct Mask {
    range: Range<u64>,
    label: String,
}

/// What stands in for an encoded part.
pub(super) fn label(scan: &Scan) -> String {
    match scan.found.first() {
        Some(found) => format!("[{} data that holds {}]", found.encoding, found.name),
        None => "[compressed data that could not be scanned]".into(),
    }
}

impl MaskedStream {
    fn new(secrets: &Secrets, style: Style) -> Self {
        Self {
            secrets: secrets.clone(),
            style,
            window: Vec::new(),
            base: 0,
            given_out: 0,
            masked_to: 0,
            masks: Vec::new(),
            matched_to: 0,
            parts: Parts::new(secrets, Depth::default()),
            allowance: Allowance::default(),
        }
    }

    /// In chunks, which bounds how many matches are pending at once.
    pub(super) fn whole(mut self, data: &[u8]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(data.len());
        data.chunks(64 << 10).for_each(|chunk| masked.append(&mut self.push(chunk)));
        masked.append(&mut self.finish());
        masked
    }

    /// Takes a chunk, and returns what can be shown now.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        let Some(search) = self.secrets.search() else {
            return chunk.to_vec();
        };
        let from = self.window.len().saturating_sub(search.reach());
        self.window.extend_from_slice(chunk);
        let offset = self.base + from as u64;
        search.find(&self.window[from..], |found| {
            let range = offset + found.range.start as u64..offset + found.range.end as u64;
            self.matched_to = self.matched_to.max(range.end);
            self.masks.push(Mask { range, label: found.secret.to_string() });
        });
        self.allowance.earn(chunk.len());
        let parts = self.parts.feed(&search, chunk, &mut self.allowance);
        self.mask_parts(parts);

        let output = self.give_out(self.settled(&search));
        let keep_from = self.given_out.saturating_sub(search.reach() as u64).max(self.base);
        self.window.drain(..(keep_from - self.base) as usize);
        self.base = keep_from;
        output
    }

    /// Ends the stream, and returns what was held back.
    pub fn finish(&mut self) -> Vec<u8> {
        let parts = self.parts.finish(&mut self.allowance);
        self.mask_parts(parts);
        let output = self.give_out(self.end());
        *self = Self::new(&self.secrets, self.style);
        output
    }

    fn mask_parts(&mut self, parts: Vec<Part>) {
        for Part { range, scan, is_searchable } in parts {
            // The search masks the secret alone, and spares the text around it.
            let is_masked = is_searchable && self.matched_to > range.start;
            // An archive that is piped through a command has to arrive whole.
            let is_passed_on = self.style == Style::Live && scan.found.is_empty();
            if !is_masked && !is_passed_on {
                self.masks.push(Mask { range, label: label(&scan) });
            }
        }
    }

    fn end(&self) -> u64 {
        self.base + self.window.len() as u64
    }

    /// The offset up to which no later input can change the output.
    fn settled(&self, search: &Search) -> u64 {
        let live = self.style == Style::Live;
        let unfinished = search.unfinished(&self.window, if live { LIVE_SYMBOLS + 1 } else { 0 });
        let settled = unfinished.map_or(self.end(), |start| self.base + start as u64);
        match self.parts.open_since() {
            Some(start) if !live && self.end() - start <= MAX_HELD => settled.min(start),
            _ => settled,
        }
    }

    fn give_out(&mut self, to: u64) -> Vec<u8> {
        let mut output = Vec::new();
        let mut masks = std::mem::take(&mut self.masks);
        masks.sort_by_key(|mask| (mask.range.start, std::cmp::Reverse(mask.range.end)));
        self.masks = masks.split_off(masks.partition_point(|mask| mask.range.start < to));
        for Mask { range, label } in masks {
            if range.end <= self.given_out {
                continue;
            }
            self.copy(range.start, &mut output);
            let label = if range.start < self.masked_to { "" } else { &label };
            let start = output.len();
            output.extend_from_slice(label.as_bytes());
            if self.style == Style::SameLength {
                output.resize(start + (range.end - self.given_out) as usize, b'*');
            }
            (self.given_out, self.masked_to) = (range.end, range.end);
        }
        self.copy(to, &mut output);
        output
    }

    fn copy(&mut self, to: u64, output: &mut Vec<u8>) {
        if to > self.given_out {
            let range = (self.given_out - self.base) as usize..(to - self.base) as usize;
            output.extend_from_slice(&self.window[range]);
            self.given_out = to;
        }
    }
}
