//! Finds and masks secrets on a terminal's screen.
//!
//! There a value is broken into pieces with anything between them: a border, line numbers, another
//! pane. And a program that redraws a growing line shows each start of the value in turn, so long
//! fragments are masked too, although only a whole value is a finding.

use std::ops::Range;
use std::sync::Arc;

use aho_corasick::AhoCorasick;

use super::form::Form;
use super::mask::Masker;
use super::scanner::Found;
use super::secret::{MIN_SECRET_LEN, Secret};

/// The shortest fragment that is masked.
const MIN_FRAGMENT: usize = 8;
/// The shortest piece between the first and the last. Shorter ones are on any screen by chance.
const MIN_PIECE: usize = 4;
/// How many rows further down a value may go on.
const ROWS_APART: usize = 2;

/// A whole secret on a screen, or a fragment of one.
pub struct Spot {
    pieces: Vec<Range<usize>>,
    /// `None` for a fragment.
    label: Option<String>,
    /// Set if it is a whole credential.
    pub found: Option<Found>,
}

impl Spot {
    /// Each of its bytes, by index, with what stands in for it: the label, and then stars.
    pub fn mask(&self) -> impl Iterator<Item = (usize, u8)> {
        let label = self.label.iter().flat_map(|label| label.bytes()).filter(u8::is_ascii);
        self.pieces.iter().cloned().flatten().zip(label.chain(std::iter::repeat(b'*')))
    }
}

/// Finds each short run of each form.
pub(super) struct Fragments {
    automaton: Option<AhoCorasick>,
    /// For each pattern, whether it is masked without the rest of its value.
    is_telling: Vec<bool>,
}

impl Fragments {
    pub(super) fn new(forms: &[Form]) -> Self {
        // A forwarded variable may be a path or a sentence, whose parts are everywhere.
        let is_key = |secret: &Arc<Secret>| {
            secret.is_credential() || !secret.value().iter().any(|byte| b"/ ".contains(byte))
        };
        let runs = forms.iter().flat_map(|form| {
            let is_telling = is_key(&form.secret);
            form.symbols.windows(MIN_SECRET_LEN).map(move |run| (run, is_telling))
        });
        let (runs, is_telling): (Vec<_>, Vec<_>) = runs.unzip();
        Self { automaton: AhoCorasick::new(runs).ok(), is_telling }
    }

    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let hits = self.automaton.iter().flat_map(|it| it.find_overlapping_iter(text));
        let mut found: Vec<Range<usize>> = Vec::new();
        for hit in hits.filter(|hit| self.is_telling[hit.pattern()]) {
            match found.last_mut() {
                Some(last) if hit.start() < last.end => last.end = hit.end(),
                _ => found.push(hit.range()),
            }
        }
        found.retain(|range| range.len() >= MIN_FRAGMENT);
        found
    }
}

impl Masker {
    /// A quick test: whether `rows` has even a short part of a secret.
    pub fn may_be_in_rows(&self, rows: &str) -> bool {
        let search = self.secrets.search();
        search
            .is_some_and(|it| it.fragments().automaton.as_ref().is_none_or(|it| it.is_match(rows)))
    }

    /// Fragments come first, so that the label of a whole value is written over them.
    pub fn find_in_rows(&self, rows: &str) -> Vec<Spot> {
        let Some(search) = self.secrets.search() else {
            return Vec::new();
        };
        let text = rows.as_bytes();
        let fragment = |range| Spot { pieces: vec![range], label: None, found: None };
        let mut spots: Vec<_> = search.fragments().find(text).into_iter().map(fragment).collect();
        for Form { secret, encoding, symbols } in search.forms() {
            let starts = symbols.iter().take(1).flat_map(|&first| memchr::memchr_iter(first, text));
            let found = || Found { name: secret.name.clone(), encoding: *encoding };
            spots.extend(starts.filter_map(|at| pieces(symbols, text, at)).map(|pieces| Spot {
                pieces,
                label: Some(secret.to_string()),
                found: secret.is_credential().then(found),
            }));
        }
        spots
    }

    /// As `text`, for what a terminal has shown.
    pub fn rows(&self, rows: &str) -> String {
        let rows = self.text(rows);
        let mut masked = rows.as_bytes().to_vec();
        for (index, byte) in self.find_in_rows(&rows).iter().flat_map(Spot::mask) {
            masked[index] = byte;
        }
        String::from_utf8_lossy(&masked).into_owned()
    }

    /// Where `data` holds a secret in one piece.
    pub fn unbroken(&self, data: &[u8]) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        if let Some(search) = self.secrets.search() {
            search.find(data, |found| {
                if data[found.range.clone()] == *found.secret.value() {
                    ranges.push(found.range);
                }
            });
        }
        ranges
    }
}

/// The pieces of `wanted`, if it starts at `start`. No break lies within a word.
fn pieces(wanted: &[u8], text: &[u8], start: usize) -> Option<Vec<Range<usize>>> {
    let in_word = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
    let piece_at = |wanted: &[u8], at: usize| {
        let len = wanted.iter().zip(&text[at..]).take_while(|(a, b)| a == b).count();
        (len == wanted.len() || !in_word(at + len)).then_some(at..at + len)
    };
    let (mut pieces, mut rest) = (Vec::new(), wanted);
    let mut piece = piece_at(wanted, start)?;
    loop {
        let from = piece.end;
        rest = &rest[piece.len()..];
        pieces.push(piece);
        let Some(&next) = rest.first() else {
            return Some(pieces);
        };
        let below = &text[from..];
        let reach = memchr::memchr_iter(b'\n', below).nth(ROWS_APART).unwrap_or(below.len());
        let starts = memchr::memchr_iter(next, &below[..reach]).map(|at| from + at);
        let candidates = starts.filter(|at| !in_word(at - 1)).filter_map(|at| piece_at(rest, at));
        // The last piece ends a word too. Otherwise any word would supply a missing last letter.
        let fits = |it: &Range<usize>| {
            it.len() >= MIN_PIECE || (it.len() == rest.len() && !in_word(it.end))
        };
        piece = candidates.filter(fits).rev().max_by_key(Range::len)?;
    }
}
