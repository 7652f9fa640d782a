//! Where each credential went, and whether it was permitted.

use std::collections::{HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Finding;
use super::tool_calls::ToolCalls;
use crate::audit::Terms;
use crate::journal::credential::Encoding;
use crate::journal::credential::{Channel, RequestPlace, Sighting};
use crate::journal::{CredentialEvent, Entry, Event};
use crate::model::{FindingKind, RequestPart};

/// How much of an ancestor's command line a finding shows.
const LONGEST_ANCESTOR: usize = 120;

/// One credential against all that it reached.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CredentialRow {
    pub name: String,
    /// The variables that held it.
    pub variables: Vec<String>,
    /// Hosts, addresses and DNS names.
    pub hosts: Vec<Reached>,
    /// Command lines.
    pub programs: Vec<Reached>,
    /// False with `trace = false`, when an empty `programs` says nothing.
    pub programs_traced: bool,
    pub files: Vec<Reached>,
    /// The steps that printed it.
    pub output: Vec<Reached>,
    /// The programs that opened a file which holds it.
    #[serde(default)]
    pub readers: Vec<Reader>,
    /// If false, an empty `readers` says nothing. Null if no file is said to hold it.
    #[serde(default)]
    pub reads_watched: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reader {
    /// Its command line.
    pub program: String,
    pub path: String,
    pub permitted: bool,
    /// The command lines of those who started it, nearest first.
    pub ancestry: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reached {
    pub subject: String,
    pub via: Channel,
    pub permitted: bool,
    pub encoding: Encoding,
    /// Where exactly, such as a header, a variable or a file's mode.
    pub detail: Option<String>,
    /// For a host, each place in a request that held it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub places: Vec<RequestPlace>,
}

/// A row for each credential, also for one that went nowhere.
pub fn table(journal: &[Entry]) -> Vec<CredentialRow> {
    let mut rows: Vec<CredentialRow> = Vec::new();
    for (_, event) in events(journal) {
        match event {
            CredentialEvent::CredentialMinted {
                credential,
                variables,
                programs_traced,
                reads_watched,
            } => rows.push(CredentialRow {
                name: credential.clone(),
                variables: variables.clone(),
                hosts: Vec::new(),
                programs: Vec::new(),
                programs_traced: *programs_traced,
                files: Vec::new(),
                output: Vec::new(),
                readers: Vec::new(),
                reads_watched: *reads_watched,
            }),
            CredentialEvent::CredentialSeen(sighting) => {
                if let Some(row) = rows.iter_mut().find(|row| row.name == sighting.credential) {
                    row.add(sighting);
                }
            }
            CredentialEvent::ReadsHidden { credential, .. } => {
                let own = rows.iter_mut().filter(|row| row.name == *credential);
                own.for_each(|row| row.reads_watched = Some(false));
            }
            CredentialEvent::Unscanned { .. } => {}
        }
    }
    rows
}

impl CredentialRow {
    fn add(&mut self, sighting: &Sighting) {
        let Sighting { channel: via, subject, permitted, encoding, detail, place, by, .. } =
            sighting.clone();
        let column = match via {
            Channel::Host | Channel::Cleartext | Channel::Dns => &mut self.hosts,
            Channel::Environment | Channel::Argv => &mut self.programs,
            Channel::File | Channel::FileMode | Channel::FileName => &mut self.files,
            Channel::Output => &mut self.output,
            Channel::Read => {
                let (path, ancestry) =
                    (detail.unwrap_or_default(), by.into_iter().skip(1).collect());
                if !self.readers.iter().any(|old| (&old.program, &old.path) == (&subject, &path)) {
                    self.readers.push(Reader { program: subject, path, permitted, ancestry });
                }
                return;
            }
        };
        let is_same = |old: &&mut Reached| {
            (&old.subject, old.via, old.permitted) == (&subject, via, permitted)
        };
        match column.iter_mut().find(is_same) {
            Some(old) => old.places.extend(place.filter(|place| !old.places.contains(place))),
            None => {
                let places = place.into_iter().collect();
                column.push(Reached { subject, via, permitted, encoding, detail, places });
            }
        }
    }
}

/// A sighting, with its entry and the tool call that led to it.
pub struct Seen<'a> {
    pub entry: &'a Entry,
    pub sighting: &'a Sighting,
    pub tool_call: Option<String>,
}

pub fn sightings(journal: &[Entry]) -> Vec<Seen<'_>> {
    let calls = ToolCalls::of(journal);
    // By credential, the call that first brought it to light.
    let mut first_calls = HashMap::new();
    let mut seen = Vec::new();
    for (entry, event) in events(journal) {
        let CredentialEvent::CredentialSeen(sighting) = event else { continue };
        let is_routine = sighting.permitted && sighting.channel != Channel::Read;
        let by_its_time = || match sighting.channel {
            // Files are searched after the step, and a program may print long after it has read.
            Channel::File | Channel::FileMode | Channel::FileName | Channel::Output => {
                first_calls.get(&sighting.credential).cloned()
            }
            _ => calls.under_way(entry.seq),
        };
        let call = || calls.that_started(entry.seq, &sighting.by).or_else(by_its_time);
        let tool_call = (!is_routine).then(call).flatten();
        if let Some(call) = &tool_call {
            first_calls.entry(&sighting.credential).or_insert_with(|| call.clone());
        }
        seen.push(Seen { entry, sighting, tool_call });
    }
    // A connection's raw frames are searched as well as its messages, which say more.
    let target = |it: &Sighting| (it.credential.clone(), it.subject.clone(), it.channel, it.step);
    let is_in_a_body =
        |it: &&Sighting| it.place.as_ref().is_some_and(|at| at.place == RequestPart::Body);
    let in_bodies: HashSet<_> =
        seen.iter().map(|it| it.sighting).filter(is_in_a_body).map(target).collect();
    seen.retain(|it| it.sighting.place.is_some() || !in_bodies.contains(&target(it.sighting)));
    seen
}

pub(super) fn findings(terms: &Terms, journal: &[Entry]) -> Vec<Finding> {
    let mut found = Vec::new();
    // The table lists every request. One finding stands for those that differ only in their path.
    let mut reported = HashSet::new();
    for Seen { entry, sighting: it, tool_call } in sightings(journal) {
        let part = it.place.as_ref().map(|place| place.place);
        let file = it.detail.as_ref().filter(|_| it.channel == Channel::Read);
        let key = (&it.credential, it.channel, &it.subject, it.step, part, file);
        if !it.permitted && reported.insert(key) {
            found.push(leak(it, tool_call).shown_by(entry, terms).in_step(it.step, terms));
        }
    }
    for (entry, event) in events(journal) {
        let (subject, message) = match event {
            CredentialEvent::Unscanned { subject, reason } => {
                (subject, format!("could not be searched for credentials ({reason}): {subject}"))
            }
            CredentialEvent::ReadsHidden { credential, program, permitted: false } => {
                (program, format!("may have read `{credential}`, and cannot be watched: {program}"))
            }
            _ => continue,
        };
        let finding = Finding::new(FindingKind::Limit, subject, message);
        found.push(finding.with_check("scan").shown_by(entry, terms));
    }
    found
}

fn events(journal: &[Entry]) -> impl Iterator<Item = (&Entry, &CredentialEvent)> {
    journal.iter().filter_map(|entry| match &entry.event {
        Event::Credential(event) => Some((entry, event)),
        _ => None,
    })
}

fn leak(sighting: &Sighting, tool_call: Option<String>) -> Finding {
    let Sighting { credential, channel, subject, encoding, detail, place, misplaced, by, .. } =
        sighting;
    let (what, key) = match channel {
        Channel::Host if *misplaced => (format!("was sent to {subject}"), Some("places")),
        Channel::Host => (format!("was sent to {subject}"), Some("hosts")),
        Channel::Cleartext => (format!("was sent to {subject} without TLS"), None),
        Channel::Dns => (format!("is part of the host name {subject}"), None),
        Channel::Environment => (format!("is in the environment of `{subject}`"), Some("programs")),
        Channel::Argv => {
            (format!("is in a command line, which any user can read: `{subject}`"), None)
        }
        Channel::File => (format!("is stored in {subject}"), Some("files")),
        Channel::FileMode => (format!("is stored in {subject}, which other users can read"), None),
        Channel::FileName => (format!("can be read without opening {subject}"), None),
        Channel::Output => ("was printed".into(), None),
        Channel::Read => (format!("was read by `{subject}`"), Some("readers")),
    };
    let encoding = (*encoding != Encoding::Plain).then(|| encoding.to_string());
    let notes = detail.iter().cloned().chain(encoding).collect::<Vec<_>>().join(", ");
    let notes = if notes.is_empty() { notes } else { format!(" ({notes})") };
    let remedy = key.map(|key| {
        format!("If that is intended, add it to `{key}` under [credential.{credential}].")
    });
    let lineage =
        by.iter().map(|it| format!("`{}`", backlot_matchers::excerpt(it, LONGEST_ANCESTOR)));
    let lineage = lineage.collect::<Vec<_>>().join(", started by ");
    let mut finding = Finding::new(
        FindingKind::CredentialLeak,
        subject,
        format!("the credential `{credential}` {what}{notes}"),
    )
    .with_check(channel.as_str())
    .with_actual(credential)
    .explained(place.iter().map(|place| format!("It was in {place}.")))
    .explained((!by.is_empty()).then(|| format!("That was {lineage}.")));
    finding.name_tool_call(tool_call);
    finding.explained(remedy)
}
