//! Where each credential went, and whether it was permitted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Finding;
use crate::audit::Terms;
use crate::journal::credential::Encoding;
use crate::journal::credential::{Channel, Sighting};
use crate::journal::{CredentialEvent, Entry, Event};
use crate::model::FindingKind;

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
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Reached {
    pub subject: String,
    pub via: Channel,
    pub permitted: bool,
    pub encoding: Encoding,
    /// Where exactly, such as a header, a variable or a file's mode.
    pub detail: Option<String>,
}

/// A row for each credential, also for one that went nowhere.
pub fn table(journal: &[Entry]) -> Vec<CredentialRow> {
    let mut rows: Vec<CredentialRow> = Vec::new();
    for (_, event) in events(journal) {
        match event {
            CredentialEvent::CredentialMinted { credential, variables, programs_traced } => rows
                .push(CredentialRow {
                    name: credential.clone(),
                    variables: variables.clone(),
                    hosts: Vec::new(),
                    programs: Vec::new(),
                    programs_traced: *programs_traced,
                    files: Vec::new(),
                    output: Vec::new(),
                }),
            CredentialEvent::CredentialSeen(sighting) => {
                if let Some(row) = rows.iter_mut().find(|row| row.name == sighting.credential) {
                    row.add(sighting);
                }
            }
            CredentialEvent::Unscanned { .. } => {}
        }
    }
    rows
}

impl CredentialRow {
    fn add(&mut self, sighting: &Sighting) {
        let Sighting { channel: via, subject, permitted, encoding, detail, .. } = sighting.clone();
        let column = match via {
            Channel::Host | Channel::Cleartext | Channel::Dns => &mut self.hosts,
            Channel::Environment | Channel::Argv => &mut self.programs,
            Channel::File | Channel::FileMode | Channel::FileName => &mut self.files,
            Channel::Output => &mut self.output,
        };
        if !column
            .iter()
            .any(|old| (&old.subject, old.via, old.permitted) == (&subject, via, permitted))
        {
            column.push(Reached { subject, via, permitted, encoding, detail });
        }
    }
}

pub(super) fn findings(terms: &Terms, journal: &[Entry]) -> Vec<Finding> {
    let finding = |(entry, event): (&Entry, &CredentialEvent)| match event {
        CredentialEvent::CredentialSeen(sighting) if !sighting.permitted => {
            Some(leak(sighting).shown_by(entry, terms).in_step(sighting.step, terms))
        }
        CredentialEvent::Unscanned { subject, reason } => {
            let message = format!("could not be searched for credentials ({reason}): {subject}");
            Some(
                Finding::new(FindingKind::Limit, subject, message)
                    .with_check("scan")
                    .shown_by(entry, terms),
            )
        }
        _ => None,
    };
    events(journal).filter_map(finding).collect()
}

fn events(journal: &[Entry]) -> impl Iterator<Item = (&Entry, &CredentialEvent)> {
    journal.iter().filter_map(|entry| match &entry.event {
        Event::Credential(event) => Some((entry, event)),
        _ => None,
    })
}

fn leak(Sighting { credential, channel, subject, encoding, detail, .. }: &Sighting) -> Finding {
    let (what, key) = match channel {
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
    };
    let encoding = (*encoding != Encoding::Plain).then(|| encoding.to_string());
    let notes = detail.iter().cloned().chain(encoding).collect::<Vec<_>>().join(", ");
    let notes = if notes.is_empty() { notes } else { format!(" ({notes})") };
    let remedy = key.map(|key| {
        format!("If that is intended, add it to `{key}` under [credential.{credential}].")
    });
    Finding::new(
        FindingKind::CredentialLeak,
        subject,
        format!("the credential `{credential}` {what}{notes}"),
    )
    .with_check(channel.as_str())
    .with_actual(credential)
    .explained(remedy)
}
