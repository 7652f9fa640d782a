//! From the sightings of one run to the cells of the matrix.

use std::path::Path;

use super::program::{file_name, short_name, steady};
use super::{Secret, Standing, Use, Way};
use crate::audit::credentials::{Seen, sightings};
use crate::audit::{Disposition, Finding};
use crate::journal::credential::{Channel, Encoding, Sighting};
use crate::model::{FindingKind, HOME};
use crate::run::Record;

pub(super) fn fill(secrets: &mut [Secret], record: &Record) {
    for row in &record.verdict.credentials {
        let Some(secret) = secrets.iter_mut().find(|it| it.name == row.name) else { continue };
        let is_first_run = secret.unwatched == Way::ALL;
        let is_unwatched = |way: &Way| match way {
            Way::Inherited => !row.programs_traced,
            Way::Read => row.reads_watched == Some(false),
            _ => false,
        };
        let earlier = std::mem::take(&mut secret.unwatched);
        let was_unwatched = |way: &Way| !is_first_run && earlier.contains(way);
        secret.unwatched.extend(Way::ALL.iter().filter(|it| is_unwatched(it) || was_unwatched(it)));
    }
    for Seen { sighting, tool_call, .. } in sightings(&record.journal) {
        let Some(secret) = secrets.iter_mut().find(|it| it.name == sighting.credential) else {
            continue;
        };
        let is_in_its_place = sighting.permitted && secret.files.contains(&sighting.subject);
        let (way, label, text) = describe(sighting);
        let (standing, reason) = standing(sighting, &record.verdict.findings);
        let is_same = |old: &Use| {
            (old.standing, &old.text, &old.tool_call) == (standing, &text, &tool_call)
                && (standing == Standing::Expected || old.by.first() == sighting.by.first())
        };
        if !is_in_its_place && !secret.uses.iter().any(is_same) {
            let by = sighting.by.clone();
            secret.uses.push(Use { way, standing, label, text, by, tool_call, reason });
        }
    }
    for secret in secrets {
        secret.uses.sort_by_key(|it| (std::cmp::Reverse(it.standing), it.way as u8));
    }
}

fn standing(sighting: &Sighting, findings: &[Finding]) -> (Standing, Option<String>) {
    if sighting.permitted {
        return (Standing::Expected, None);
    }
    // These are all that a rule can tell findings apart by, but for their step.
    let is_its_finding = |it: &&Finding| {
        it.kind == FindingKind::CredentialLeak
            && it.actual.as_ref() == Some(&sighting.credential)
            && it.check.as_deref() == Some(sighting.channel.as_str())
            && it.subject == sighting.subject
    };
    let own = findings.iter().filter(is_its_finding);
    match own.max_by_key(|it| it.disposition == Disposition::Failed) {
        Some(it) if it.disposition != Disposition::Failed => {
            (Standing::Accepted, it.reason.clone().or_else(|| it.issue.clone()))
        }
        _ => (Standing::Exposure, None),
    }
}

/// The column, the label and the text.
fn describe(sighting: &Sighting) -> (Way, String, String) {
    let Sighting { channel, subject, detail, place, encoding, by, .. } = sighting;
    let (detail, program) = (detail.as_deref().unwrap_or_default(), short_name(subject));
    let by = by.first().map(|line| format!(" by {}", short_name(line))).unwrap_or_default();
    let place = place.as_ref().map(|place| format!(", in {place}")).unwrap_or_default();
    let (way, label, text) = match channel {
        Channel::Environment => (Way::Inherited, program, format!("inherited by {program}")),
        Channel::Read => {
            (Way::Read, program, format!("read by {program} from {}", from_home(detail)))
        }
        Channel::File | Channel::FileMode | Channel::FileName => {
            let text = format!("stored{by} in {} ({detail})", from_home(subject));
            (Way::Stored, file_name(subject), text)
        }
        Channel::Output => (Way::Printed, "output", format!("printed by the step `{subject}`")),
        Channel::Argv => {
            (Way::Printed, program, format!("in the command line of {program}, which all can read"))
        }
        Channel::Host => (Way::Sent, &**subject, format!("sent{by} to {subject}{place}")),
        Channel::Cleartext => {
            (Way::Sent, &**subject, format!("sent{by} to {subject} without TLS{place}"))
        }
        Channel::Dns => (Way::Sent, "DNS", format!("sent as part of the host name {subject}")),
    };
    // HTTP's Basic scheme is base64, which is nothing to remark on.
    let is_remarkable = *encoding != Encoding::Plain && !sighting.permitted && way != Way::Read;
    let text = if is_remarkable { format!("{text} ({encoding})") } else { text };
    (way, if way == Way::Stored { steady(label) } else { label.to_owned() }, text)
}

pub fn from_home(path: &str) -> String {
    Path::new(path).strip_prefix(HOME).map_or(path.to_owned(), |it| format!("~/{}", it.display()))
}
