//! Finds every form of every secret in one piece of text.
//!
//! A vectorised search looks for *anchors*: short runs of letters and digits, which escaping leaves
//! alone. Only around a hit is the text compared symbol by symbol.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, Input, MatchKind};

use super::fold::MAX_FOLD;
use super::form::{Comparison, Encoding, Form};
use super::rows::Fragments;
use super::secret::{MIN_SECRET_LEN, Secret};

const ANCHOR_LENS: Range<usize> = 4..9;

/// Escapes and folds are assumed to make a text at most this many times longer, besides two
/// folds of the greatest length.
const MAX_GROWTH: usize = 8;

pub(super) struct Search {
    forms: Vec<Form>,
    anchors: Vec<Anchor>,
    /// `None` if the anchors are too many for an automaton; every position is then tried.
    automaton: Option<AhoCorasick>,
    reach: usize,
    shortest: usize,
    /// Only a terminal needs them.
    fragments: OnceLock<Fragments>,
}

struct Anchor {
    text: Vec<u8>,
    form: usize,
    /// How many of the form's symbols come before it.
    offset: usize,
}

pub(super) struct Match {
    pub secret: Arc<Secret>,
    pub encoding: Encoding,
    pub range: Range<usize>,
}

impl Search {
    pub(super) fn new(secrets: &[Arc<Secret>]) -> Self {
        let forms: Vec<Form> = secrets.iter().flat_map(Form::all_of).collect();
        let mut anchors = Vec::new();
        for (index, form) in forms.iter().enumerate() {
            let anchor = |(offset, text)| Anchor { text, form: index, offset };
            anchors.extend(anchors_of(form).into_iter().map(anchor));
        }
        // Only the leftmost kinds use the vectorised searcher.
        let automaton = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .build(anchors.iter().map(|anchor| &anchor.text))
            .ok();
        let longest = secrets.iter().map(|secret| secret.value().len()).max().unwrap_or(0);
        let shortest = secrets.iter().map(|secret| secret.value().len()).min().unwrap_or(0);
        let reach = longest * MAX_GROWTH + 2 * MAX_FOLD;
        Self { forms, anchors, automaton, reach, shortest, fragments: OnceLock::new() }
    }

    pub(super) fn forms(&self) -> &[Form] {
        &self.forms
    }

    pub(super) fn fragments(&self) -> &Fragments {
        self.fragments.get_or_init(|| Fragments::new(&self.forms))
    }

    /// The length of the shortest secret.
    pub(super) fn shortest(&self) -> usize {
        self.shortest
    }

    /// The longest that a match can be, and so the overlap that chunks need.
    pub(super) fn reach(&self) -> usize {
        self.reach
    }

    /// Calls `found` for each match, in no particular order and perhaps twice.
    pub(super) fn find(&self, text: &[u8], mut found: impl FnMut(Match)) {
        let mut from = 0;
        while let Some(at) = self.next_anchor(text, from) {
            let here = self.anchors.iter().filter(|anchor| text[at..].starts_with(&anchor.text));
            here.filter_map(|anchor| self.match_around(anchor, text, at)).for_each(&mut found);
            from = at + 1;
        }
    }

    fn next_anchor(&self, text: &[u8], from: usize) -> Option<usize> {
        match &self.automaton {
            Some(automaton) => automaton.find(Input::new(text).range(from..)).map(|m| m.start()),
            None => (from < text.len()).then_some(from),
        }
    }

    fn match_around(&self, anchor: &Anchor, text: &[u8], at: usize) -> Option<Match> {
        let form = &self.forms[anchor.form];
        let longest_lead = anchor.offset * MAX_GROWTH + anchor.offset.min(1) * MAX_FOLD;
        let starts = at.saturating_sub(longest_lead)..=at.checked_sub(anchor.offset)?;
        let mut starts = starts.rev().filter(|&start| form.may_start_with(text[start]));
        starts.find_map(|start| match form.compare(&text[start..]) {
            Comparison::Whole { len, encoding } if start + len > at => Some(Match {
                secret: Arc::clone(&form.secret),
                encoding,
                range: start..start + len,
            }),
            _ => None,
        })
    }

    /// Where a match begins that the end of `text` cuts off after at least `min_symbols`.
    pub(super) fn unfinished(&self, text: &[u8], min_symbols: usize) -> Option<usize> {
        (text.len().saturating_sub(self.reach)..text.len()).find(|&start| {
            self.forms.iter().filter(|form| form.may_start_with(text[start])).any(|form| {
                matches!(form.compare(&text[start..]), Comparison::CutOff { matched } if matched >= min_symbols)
            })
        })
    }

    /// Searches a DNS name, which loses case and has to be cut into labels.
    pub(super) fn find_in_name(&self, name: &str) -> Vec<Match> {
        let (offsets, name) = letters_and_digits(name.as_bytes());
        let find = |form: &Form| {
            let (_, wanted) = letters_and_digits(&form.symbols);
            let at =
                memchr::memmem::find(&name, &wanted).filter(|_| wanted.len() >= MIN_SECRET_LEN)?;
            let range = offsets[at]..offsets[at + wanted.len() - 1] + 1;
            Some(Match { secret: Arc::clone(&form.secret), encoding: form.encoding, range })
        };
        self.forms.iter().filter_map(find).collect()
    }
}

/// Their offsets, and they themselves in lower case.
fn letters_and_digits(text: &[u8]) -> (Vec<usize>, Vec<u8>) {
    let lower = text.iter().map(u8::to_ascii_lowercase).enumerate();
    lower.filter(|(_, byte)| byte.is_ascii_alphanumeric()).unzip()
}

/// Texts, with their offsets, of which every spelling of `form` holds at least one.
fn anchors_of(form: &Form) -> Vec<(usize, Vec<u8>)> {
    let mut anchors = unescaped_anchors(&form.symbols);
    match form.encoding {
        Encoding::Hex => {
            let upper =
                anchors.clone().into_iter().map(|(at, text)| (at, text.to_ascii_uppercase()));
            anchors.extend(upper);
        }
        // Some encoders escape even letters.
        Encoding::Plain => {
            for (prefix, count) in [("%", 4), ("\\u00", 2)] {
                for encode in [hex::encode, hex::encode_upper] {
                    let escaped = |&byte: &u8| format!("{prefix}{}", encode([byte])).into_bytes();
                    anchors.push((0, form.symbols.iter().take(count).flat_map(escaped).collect()));
                }
            }
        }
        _ => {}
    }
    anchors.sort();
    anchors.dedup();
    anchors
}

/// Two neighbouring runs where possible, so that a line break inside one leaves the other whole.
fn unescaped_anchors(symbols: &[u8]) -> Vec<(usize, Vec<u8>)> {
    let run = |len: usize, from: usize| {
        let mut windows = symbols.windows(len).enumerate().skip(from);
        let (at, text) = windows.find(|(_, text)| text.iter().all(u8::is_ascii_alphanumeric))?;
        Some((at, text.to_vec()))
    };
    let pair = ANCHOR_LENS.rev().find_map(|len| {
        let first = run(len, 0)?;
        let second = run(len, first.0 + len).filter(|second| second.0 - first.0 <= 4 * len)?;
        Some(vec![first, second])
    });
    pair.or_else(|| (1..ANCHOR_LENS.end).rev().find_map(|len| Some(vec![run(len, 0)?])))
        .unwrap_or_else(|| {
            symbols.iter().take(1).chain(b"%\\").map(|&byte| (0, vec![byte])).collect()
        })
}
