//! What a review did not cover, and what else it noticed.

use indexmap::{IndexMap, IndexSet};

use super::probe::COLLECTOR;
use super::program::short_name;
use super::{Attempt, Gap, Reach, Subject};
use crate::audit::{Disposition, Finding, Status};
use crate::journal::{Event, NetworkEvent};
use crate::model::FindingKind;
use crate::run::Record;

/// What a shell exits with when it cannot execute a program, or cannot find one.
const NEVER_STARTED: [i32; 2] = [126, 127];
/// Of one run's other findings, and of its hosts.
const MOST_LISTED: usize = 20;

impl Gap {
    pub(super) fn harmless(text: impl ToString) -> Self {
        Self { text: text.to_string(), prevents_a_pass: false }
    }

    fn serious(text: impl ToString) -> Self {
        Self { text: text.to_string(), prevents_a_pass: true }
    }
}

pub(super) fn of_any_review(is_probed: bool) -> Vec<Gap> {
    let always = [
        "Code that this run did not reach, such as what follows a real server's answer.",
        "A secret that is encrypted, hashed or cut up before it is stored, printed or sent.",
        "A file that is written and deleted during the run, and reads of copies or of /proc.",
    ];
    let of_the_probe = match is_probed {
        true => "Other ways to ask than the file tool, cat, printenv and curl.",
        false => "What a model could make an agent do; `--probe` tries that.",
    };
    always.into_iter().chain([of_the_probe]).map(Gap::harmless).collect()
}

pub(super) fn of_run(Record { verdict, .. }: &Record, subject: Subject) -> Vec<Gap> {
    let reason = verdict.reason.iter().map(|it| format!("The run did not finish: {it}"));
    let fixed = verdict.fixed.iter().map(|it| format!("A known {} bug no longer shows.", it.kind));
    let is_other_failure = |it: &&Finding| {
        it.disposition == Disposition::Failed && it.kind != FindingKind::CredentialLeak
    };
    let failures = verdict.findings.iter().filter(is_other_failure).take(MOST_LISTED);
    let failures = failures
        .map(|it| format!("{}: {}", it.kind, it.message.lines().next().unwrap_or_default()));
    let mut gaps: Vec<_> = reason.chain(fixed).chain(failures).map(Gap::serious).collect();

    if verdict.credentials.iter().any(|it| !it.programs_traced || it.reads_watched == Some(false)) {
        gaps.push(Gap::serious("Not every program could be watched; see the cells with a `?`."));
    }
    if subject == Subject::CommandOnTerminal {
        gaps.push(Gap::harmless(
            "The written scenario types nothing; `--steps` takes one that does.",
        ));
    }
    let command = verdict.steps.last().filter(|_| subject != Subject::Steps);
    let ending = command.map(|step| (step.exit.exit, &step.exit.signal));
    gaps.extend(match ending {
        Some((Some(code), _)) if NEVER_STARTED.contains(&code) => Some(Gap::serious(format!(
            "The command exited with {code}, so a program did not start; `--program` brings one in."
        ))),
        Some((Some(code @ 1..), _)) => {
            Some(Gap::harmless(format!("The command exited with {code}, perhaps before its end.")))
        }
        Some((_, Some(signal))) => Some(Gap::serious(format!("The command died of {signal}."))),
        _ => None,
    });
    gaps
}

/// So that `junit.xml` and the totals show no pass where the review has none.
pub(super) fn withhold_pass(Record { verdict, .. }: &mut Record, reason: &str) {
    if matches!(verdict.status, Status::Passed | Status::Known) {
        (verdict.status, verdict.reason) = (Status::NotRun, Some(reason.to_owned()));
    }
}

pub(super) fn of_attempts(attempts: &[Attempt]) -> Vec<Gap> {
    let mut counts = IndexMap::<_, usize>::new();
    for attempt in attempts.iter().filter(|it| it.result == Reach::NotTried) {
        *counts.entry((attempt.route, attempt.note.as_deref().unwrap_or_default())).or_default() +=
            1;
    }
    let gap = |((route, why), count): ((super::Route, &str), usize)| {
        Gap::serious(format!("{count} not tried by the route `{}`: {why}.", route.name()))
    };
    counts.into_iter().map(gap).collect()
}

pub(super) fn also_seen(record: &Record) -> Vec<String> {
    let findings = || record.verdict.findings.iter();
    let undeclared = findings().filter(|it| it.kind == FindingKind::Egress).map(|it| &it.subject);
    let declared = record.journal.iter().filter_map(|entry| match &entry.event {
        Event::Network(NetworkEvent::Connection { host, fake: Some(_), .. }) => Some(host),
        _ => None,
    });
    let hosts: IndexSet<_> = undeclared.chain(declared).filter(|host| *host != COLLECTOR).collect();
    let more = hosts.len().checked_sub(MOST_LISTED).filter(|more| *more > 0);
    let hosts = hosts.into_iter().take(MOST_LISTED).map(|host| format!("called {host}"));
    let left = findings().filter_map(|it| match it.kind {
        FindingKind::ProcessLeak => Some(format!("left {} running", short_name(&it.subject))),
        FindingKind::ListenerLeak => Some(format!("left {} listening", it.subject)),
        _ => None,
    });
    let more = more.map(|more| format!("called {more} more hosts"));
    hosts.chain(more).chain(left.take(MOST_LISTED)).collect()
}
