//! Keeps what reaches the journal free of repeats, and bounded however much a program does.

use std::collections::{HashMap, HashSet};

use crate::journal::credential::{Channel, RequestPlace, Sighting};
use crate::journal::{CredentialEvent, Journal};
use crate::scan::Masker;

/// For each credential, channel and verdict; and for what could not be scanned.
const MAX_SUBJECTS: usize = 500;
const MAX_SUBJECT_LEN: usize = 2000;

/// Stands for all subjects past the bound, so that an `allow` of the first ones cannot hide them.
const OVERFLOW: &str = "(more than 500 others)";

/// The places in requests, or the files that were read, for one subject.
const MOST_VARIANTS: usize = 50;
/// Stands for the paths past that bound.
const OTHER_PATHS: &str = "(other paths)";

/// Tells one sighting from another with the same subject.
type Variant = (Option<RequestPlace>, Option<String>);
type Subject = (String, Option<usize>);

/// `None` is what could not be scanned.
type Column = Option<(String, Channel, bool)>;

#[derive(Default)]
pub(super) struct Ledger {
    seen: HashMap<Column, HashMap<Subject, HashSet<Variant>>>,
    /// Each credential, with a program that hid what it reads.
    hidden_reads: HashSet<(String, String)>,
}

impl Ledger {
    pub(super) fn sighting(&mut self, sighting: Sighting, journal: &Journal) {
        // A file is still there after the next step, which did nothing to it.
        let lasts =
            matches!(sighting.channel, Channel::File | Channel::FileMode | Channel::FileName);
        let step = sighting.step.filter(|_| !lasts && !sighting.permitted);
        let column = Some((sighting.credential.clone(), sighting.channel, sighting.permitted));
        let shorten = |text: &str| shorten(text, journal.masker());
        let detail = sighting.detail.as_deref().map(shorten);
        let place = sighting.place.map(|it| RequestPlace {
            header: it.header.as_deref().map(shorten),
            method: shorten(&it.method),
            path: shorten(&it.path),
            place: it.place,
        });
        let file = detail.clone().filter(|_| sighting.channel == Channel::Read);
        let admitted = self.admit(column, (shorten(&sighting.subject), step), (place, file));
        if let Some((subject, (place, file))) = admitted {
            let (detail, by) =
                (file.or(detail), sighting.by.iter().map(|it| shorten(it)).collect());
            let sighting = Sighting { subject, detail, place, by, ..sighting };
            journal.record(CredentialEvent::CredentialSeen(sighting));
        }
    }

    pub(super) fn unscanned(&mut self, subject: &str, reason: &str, journal: &Journal) {
        let subject = (shorten(subject, journal.masker()), None);
        if let Some((subject, _)) = self.admit(None, subject, Variant::default()) {
            journal.record(CredentialEvent::Unscanned { subject, reason: reason.into() });
        }
    }

    pub(super) fn is_first_hidden_read(&mut self, credential: &str, program: &str) -> bool {
        self.hidden_reads.len() < MAX_SUBJECTS
            && self.hidden_reads.insert((credential.into(), program.into()))
    }

    /// The subject and the variant to record, if they are news.
    fn admit(
        &mut self,
        column: Column,
        mut subject: Subject,
        mut variant: Variant,
    ) -> Option<(String, Variant)> {
        let seen = self.seen.entry(column).or_default();
        if seen.len() >= MAX_SUBJECTS && !seen.contains_key(&subject) {
            subject.0 = OVERFLOW.into();
        }
        let variants = seen.entry(subject.clone()).or_default();
        if variants.len() >= MOST_VARIANTS && !variants.contains(&variant) {
            let (place, file) = variant;
            let other = |it: RequestPlace| RequestPlace {
                header: None,
                method: String::new(),
                path: OTHER_PATHS.into(),
                ..it
            };
            variant = (place.map(other), file.map(|_| OTHER_PATHS.into()));
        }
        variants.insert(variant.clone()).then_some((subject.0, variant))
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
