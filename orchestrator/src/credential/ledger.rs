//! Keeps what reaches the journal free of repeats, and bounded however much a program does.

use std::collections::{HashMap, HashSet};

use crate::journal::credential::{Channel, Sighting};
use crate::journal::{CredentialEvent, Journal};
use crate::scan::Masker;

/// For each credential, channel and verdict; and for what could not be scanned.
const MAX_SUBJECTS: usize = 500;
const MAX_SUBJECT_LEN: usize = 2000;

/// Stands for all subjects past the bound, so that an `allow` of the first ones cannot hide them.
const OVERFLOW: &str = "(more than 500 others)";

/// `None` is what could not be scanned.
type Column = Option<(String, Channel, bool)>;

#[derive(Default)]
pub(super) struct Ledger {
    seen: HashMap<Column, HashSet<(String, Option<usize>)>>,
}

impl Ledger {
    pub(super) fn sighting(&mut self, sighting: Sighting, journal: &Journal) {
        // A file is still there after the next step, which did nothing to it.
        let lasts =
            matches!(sighting.channel, Channel::File | Channel::FileMode | Channel::FileName);
        let step = sighting.step.filter(|_| !lasts && !sighting.permitted);
        let column = Some((sighting.credential.clone(), sighting.channel, sighting.permitted));
        if let Some(subject) =
            self.admit(column, shorten(&sighting.subject, journal.masker()), step)
        {
            let detail = sighting.detail.map(|detail| shorten(&detail, journal.masker()));
            journal.record(CredentialEvent::CredentialSeen(Sighting {
                subject,
                detail,
                ..sighting
            }));
        }
    }

    pub(super) fn unscanned(&mut self, subject: &str, reason: &str, journal: &Journal) {
        if let Some(subject) = self.admit(None, shorten(subject, journal.masker()), None) {
            journal.record(CredentialEvent::Unscanned { subject, reason: reason.into() });
        }
    }

    /// The subject to record, if it is news.
    fn admit(&mut self, column: Column, subject: String, step: Option<usize>) -> Option<String> {
        let seen = self.seen.entry(column).or_default();
        let mut key = (subject, step);
        if seen.len() >= MAX_SUBJECTS && !seen.contains(&key) {
            key.0 = OVERFLOW.into();
        }
        seen.insert(key.clone()).then_some(key.0)
    }
}

/// Masks first, since half a value would no longer be recognised.
fn shorten(text: &str, masker: &Masker) -> String {
    let text = masker.text(text);
    match text.floor_char_boundary(MAX_SUBJECT_LEN) {
        end if end < text.len() => format!("{}…", &text[..end]),
        _ => text.into_owned(),
    }
}
