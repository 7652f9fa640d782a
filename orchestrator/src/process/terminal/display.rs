//! What a terminal shows, and the secrets that were on it.

use std::ops::Range;

use backlot_matchers::{Matcher, Mismatch, Subject, excerpt};
use backlot_terminal::{Lookout, Screen, Size, Text};

use super::cast::Recording;
use crate::process::Budget;
use crate::scan::{Found, Masker};

/// How much of the rendered output a failed check shows.
const ACTUAL_BYTES: usize = 2000;

pub struct Display {
    pub(in crate::process) screen: Screen,
    secrets: SecretsShown,
    recording: Recording,
}

struct SecretsShown {
    masker: Masker,
    /// The credentials that were shown whole, and have not been reported.
    found: Vec<Found>,
    /// By offset in the output: what stands in for a byte that drew part of a secret, or 0.
    overlay: Vec<u8>,
}

impl Lookout for SecretsShown {
    fn is_watching(&self) -> bool {
        !self.masker.is_empty()
    }

    fn suspects(&self, rows: &str) -> bool {
        self.masker.may_be_in_rows(rows)
    }

    fn inspect(&mut self, rows: &Text) {
        for spot in self.masker.find_in_rows(rows.as_str()) {
            for (index, byte) in spot.mask() {
                // Nothing past the budget is stored.
                if let Some(offset) = rows.origin(index).filter(|offset| *offset < Budget::BYTES) {
                    self.overlay.resize(self.overlay.len().max(offset + 1), 0);
                    // A value that is partly erased keeps its label.
                    if byte != b'*' || self.overlay[offset] == 0 {
                        self.overlay[offset] = byte;
                    }
                }
            }
            let news = spot.found.filter(|found| !self.found.contains(found));
            self.found.extend(news);
        }
    }
}

impl Display {
    pub(in crate::process) fn new(size: Size, masker: &Masker, is_checked: bool) -> Option<Self> {
        Some(Self {
            screen: Screen::new(size, is_checked)?,
            secrets: SecretsShown {
                masker: masker.clone(),
                found: Vec::new(),
                overlay: Vec::new(),
            },
            recording: Recording::new(size),
        })
    }

    /// Returns the terminal's answers, and the credentials that it has shown.
    pub(in crate::process) fn feed(&mut self, chunk: &[u8]) -> (String, Vec<Found>) {
        self.recording.output(chunk);
        let answers = self.screen.feed(chunk, &mut self.secrets);
        (answers, std::mem::take(&mut self.secrets.found))
    }

    pub(in crate::process) fn resize(&mut self, size: Size) {
        self.recording.resize(size);
        self.screen.resize(size, &mut self.secrets);
    }

    /// What is visible now, unmasked, with the lines that the terminal wrapped joined again.
    pub fn visible(&self) -> String {
        self.screen.visible_unwrapped().as_str().to_owned()
    }

    /// What is visible now, masked.
    pub fn picture(&self) -> String {
        self.secrets.masker.rows(self.screen.visible().as_str())
    }

    /// What a part of the output drew, unmasked: what is still on the screen or in the scrollback,
    /// and each state of each row.
    pub fn rendered(&self, part: &Range<usize>) -> [String; 2] {
        [self.screen.page(), self.screen.transcript()].map(|text| text.drawn_by(part))
    }

    pub fn check_screen(&self, matcher: &Matcher) -> Result<(), Mismatch> {
        let (rows, lines) = (self.screen.visible(), self.visible());
        let checked = matcher.check_subject(&Subject::terminal(rows.as_str(), &lines, ""));
        checked.map_err(|mismatch| Mismatch { actual: self.picture(), ..mismatch })
    }

    /// `raw` is the text of that part of the output.
    pub(in crate::process) fn check_output(
        &self,
        matcher: &Matcher,
        raw: &str,
        part: &Range<usize>,
    ) -> Result<(), Mismatch> {
        if matcher.only_looks_for_text() && matcher.check(raw).is_ok() {
            return Ok(());
        }
        let [page, transcript] = self.rendered(part);
        matcher.check_subject(&Subject::terminal(raw, &page, &transcript)).map_err(|mismatch| {
            let shown = if page.is_empty() { &transcript } else { &page };
            Mismatch { actual: excerpt(&self.secrets.masker.rows(shown), ACTUAL_BYTES), ..mismatch }
        })
    }

    /// Masks the output, from its start, so that no replay of it shows a secret.
    pub(in crate::process) fn masked(&self, output: &[u8]) -> Vec<u8> {
        let mut overlaid = self.overlaid(output);
        // These get their plain label, as they do without a terminal.
        for range in self.secrets.masker.unbroken(output) {
            overlaid[range.clone()].copy_from_slice(&output[range]);
        }
        self.secrets.masker.bytes(&overlaid).into_owned()
    }

    pub(in crate::process) fn asciicast(&self) -> String {
        // The masker finds what drew nothing, such as a window's title.
        let masked = self.secrets.masker.keeping_offsets(&self.overlaid(&self.recording.bytes));
        self.recording.write(&masked, &self.picture())
    }

    fn overlaid(&self, output: &[u8]) -> Vec<u8> {
        let mut overlaid = output.to_vec();
        let pairs = overlaid.iter_mut().zip(&self.secrets.overlay);
        pairs.filter(|(_, mask)| **mask != 0).for_each(|(byte, mask)| *byte = *mask);
        overlaid
    }
}
