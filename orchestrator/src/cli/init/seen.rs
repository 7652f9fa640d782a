//! What the command did in its first run.

use indexmap::{IndexMap, IndexSet};

use super::draft::REPLY;
use crate::audit::{Disposition, Finding};
use crate::journal::fake::Class;
use crate::journal::run::Stream;
use crate::journal::{Event, NetworkEvent, RunEvent};
use crate::model::FindingKind;
use crate::run::Record;

const MOST_ROUTES: usize = 20;
const LAST_LINES: usize = 5;

#[derive(Default)]
pub struct Seen {
    /// For each fake that got any request, how many were model calls.
    pub calls: IndexMap<String, usize>,
    /// For each undeclared host that nothing allows, the methods and paths that it was asked for.
    pub hosts: IndexMap<String, IndexSet<(String, String)>>,
    /// The findings that would fail a scenario, besides those about `hosts`.
    pub findings: Vec<Finding>,
    /// The value of `exit`, unless that is 0.
    pub exit: Option<toml::Value>,
    pub printed_reply: bool,
    /// The end of stderr.
    pub last_words: Vec<String>,
    pub seconds: u64,
}

impl Seen {
    pub fn in_record(record: &Record) -> Self {
        let verdict = &record.verdict;
        let failed =
            verdict.findings.iter().filter(|finding| finding.disposition == Disposition::Failed);
        let exit = verdict.steps.first().and_then(|step| match step.exit.exit {
            Some(code) => (code != 0).then(|| code.into()),
            None => step.exit.signal.clone().map(toml::Value::from),
        });
        let mut seen = Self {
            findings: failed.cloned().collect(),
            exit,
            seconds: verdict.duration_ms / 1000,
            ..Self::default()
        };
        for entry in &record.journal {
            seen.note(&entry.event);
        }
        let Self { hosts, findings, .. } = &mut seen;
        findings.retain(|finding| {
            finding.kind != FindingKind::Egress || !hosts.contains_key(&finding.subject)
        });
        seen
    }

    fn note(&mut self, event: &Event) {
        match event {
            Event::Network(NetworkEvent::Request(request)) => match &request.fake {
                Some(fake) => {
                    *self.calls.entry(fake.clone()).or_default() +=
                        usize::from(request.class == Class::Model)
                }
                None if self.is_egress(&request.host) => {
                    let routes = self.hosts.entry(request.host.clone()).or_default();
                    let path = request.path.split('?').next().unwrap_or_default();
                    if routes.len() < MOST_ROUTES && path.starts_with('/') {
                        routes.insert((request.method.clone(), path.to_owned()));
                    }
                }
                None => {}
            },
            Event::Run(RunEvent::Output { stream: Stream::Stdout, text, .. }) => {
                self.printed_reply = text.contains(REPLY)
            }
            Event::Run(RunEvent::Output { text, .. }) => {
                self.last_words = text.lines().rev().take(LAST_LINES).map(str::to_owned).collect();
                self.last_words.reverse();
            }
            _ => {}
        }
    }

    fn is_egress(&self, host: &str) -> bool {
        (self.findings.iter())
            .any(|finding| finding.kind == FindingKind::Egress && finding.subject == host)
    }

    /// For the terminal.
    pub fn summary(&self) -> Vec<String> {
        let calls = self.calls.iter().map(|(fake, count)| match count {
            1 => format!("it made 1 model call to {fake}"),
            _ => format!("it made {count} model calls to {fake}"),
        });
        let hosts = self
            .hosts
            .keys()
            .map(|host| format!("it asked {host}, which answers 404 until you fill in its routes"));
        let findings = self.findings.iter().map(|finding| {
            format!("{}: {}", finding.kind, finding.message.lines().next().unwrap_or_default())
        });
        let mut lines: Vec<_> = calls.chain(hosts).chain(findings).collect();
        if let Some(exit) = &self.exit {
            lines.push(format!(
                "warning: it ended with {exit}, and the scenario expects that until you edit `exit`"
            ));
            lines.extend(self.last_words.iter().map(|line| format!("  {line}")));
        }
        lines
    }
}
