//! Findings and the verdict, as pure functions of a scope's terms and its journal.

mod clock;
pub mod credentials;
mod finding;
pub mod network;
mod processes;
mod steps;
mod terms;
mod tool_calls;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::journal::run::Usage;
use crate::journal::{Entry, Event, RunEvent};
use crate::model::{FindingKind, Location};
pub use clock::ClockResult;
use credentials::CredentialRow;
pub use finding::{Disposition, Finding};
pub use steps::{StepResult, StepStatus, step_failures, stops_the_scenario};
pub use terms::{StepLabel, Terms};

/// Says where the key at a path, such as `["step", "0", "run"]`, was written.
pub type Locate<'a> = &'a dyn Fn(&[&str]) -> Option<Location>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Passed,
    Failed,
    /// Every pinned bug showed, and nothing else went wrong.
    Known,
    /// A pinned bug no longer shows.
    Fixed,
    NotRun,
    /// backlot's own failure.
    Error,
}

/// What a scenario came to.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub status: Status,
    /// Why the status is `not_run` or `error`.
    pub reason: Option<String>,
    pub duration_ms: u64,
    /// Only with the virtual clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clock: Option<ClockResult>,
    pub steps: Vec<StepResult>,
    pub findings: Vec<Finding>,
    /// The `[[known]]` entries that no finding matched.
    pub fixed: Vec<FixedBug>,
    /// Where each credential went, permitted or not.
    pub credentials: Vec<CredentialRow>,
    /// Known only where the scenario sets a limit.
    #[schemars(with = "Option<std::collections::BTreeMap<String, Option<u64>>>")]
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FixedBug {
    pub kind: FindingKind,
    pub issue: Option<String>,
    pub location: Location,
}

impl Verdict {
    /// For a scenario that never began.
    pub fn without_running(status: Status, reason: String) -> Self {
        Self {
            status,
            reason: Some(reason),
            duration_ms: 0,
            clock: None,
            steps: Vec::new(),
            findings: Vec::new(),
            fixed: Vec::new(),
            credentials: Vec::new(),
            usage: None,
        }
    }
}

/// What has gone wrong in a scope that is still open. What is unused may yet be used, and is left out.
pub fn findings_so_far(terms: &Terms, journal: &[Entry]) -> Vec<Finding> {
    collect(terms, journal, true)
}

/// The verdict on a scope that has closed.
pub fn judge(locate: Locate, terms: &Terms, journal: &[Entry]) -> Verdict {
    let cut_short = cut_short(journal);
    let mut findings = collect(terms, journal, cut_short.is_some());
    let counts = |finding: &Finding| finding.disposition != Disposition::Allowed;
    if cut_short.is_none() && !findings.iter().any(counts) {
        findings.extend(
            steps::never_run(terms, journal).into_iter().map(|finding| finding.judged_by(terms)),
        );
    }
    for finding in &mut findings {
        finding.locate(locate, terms);
    }

    let has = |disposition| findings.iter().any(|finding| finding.disposition == disposition);
    let ran_to_the_end = cut_short.is_none() && !findings.iter().any(Finding::is_failed_step);
    let fixed = if ran_to_the_end { fixed_bugs(locate, terms, &findings) } else { Vec::new() };
    let (status, reason) = match cut_short {
        Some((Status::Error, reason)) => (Status::Error, Some(reason)),
        _ if has(Disposition::Failed) => (Status::Failed, None),
        Some((status, reason)) => (status, Some(reason)),
        None if !fixed.is_empty() => (Status::Fixed, None),
        None if has(Disposition::Known) => (Status::Known, None),
        None => (Status::Passed, None),
    };
    let duration_ms = journal.last().map_or(0, |entry| entry.at_us / 1000);
    let usage = run_events(journal).find_map(|(_, event)| {
        if let RunEvent::Usage { usage } = event { Some(*usage) } else { None }
    });
    let steps = steps::results(terms, journal, &findings);
    Verdict {
        status,
        reason,
        duration_ms,
        clock: clock::result(journal),
        steps,
        findings,
        fixed,
        credentials: credentials::table(journal),
        usage,
    }
}

fn run_events(journal: &[Entry]) -> impl Iterator<Item = (&Entry, &RunEvent)> {
    journal.iter().filter_map(|entry| {
        if let Event::Run(event) = &entry.event { Some((entry, event)) } else { None }
    })
}

/// The status and reason of a scenario that backlot did not see through.
fn cut_short(journal: &[Entry]) -> Option<(Status, String)> {
    let events = || run_events(journal).map(|(_, event)| event);
    let errors: Vec<&str> = events()
        .filter_map(|event| {
            if let RunEvent::Error { message } = event { Some(message.as_str()) } else { None }
        })
        .collect();
    if !errors.is_empty() {
        return Some((Status::Error, errors.join("\n")));
    }
    let not_run = events().find_map(|event| match event {
        RunEvent::NotRun { reason } | RunEvent::Interrupted { reason } => {
            Some((Status::NotRun, reason.clone()))
        }
        _ => None,
    });
    let verified = events().any(|event| matches!(event, RunEvent::TornDown));
    not_run.or_else(|| {
        (!verified)
            .then(|| (Status::Error, "the journal ends before the sandbox was torn down".into()))
    })
}

fn collect(terms: &Terms, journal: &[Entry], cut_short: bool) -> Vec<Finding> {
    let sources = [steps::findings, processes::findings, network::findings, credentials::findings];
    let found = sources.iter().flat_map(|source| source(terms, journal));
    let mut findings: Vec<Finding> = found.map(|finding| finding.judged_by(terms)).collect();
    // What goes unused because steps were skipped says nothing new.
    if cut_short || findings.iter().any(Finding::is_failed_step) {
        findings.retain(|finding| finding.kind != FindingKind::Unused);
    }
    tool_calls::name_in(&mut findings, journal);
    findings.sort_by_key(|finding| finding.seq.unwrap_or(u64::MAX));
    findings
}

/// What the fakes never served, even where a failed step keeps that out of the verdict.
pub fn unused(terms: &Terms, journal: &[Entry]) -> Vec<Finding> {
    let found = network::findings(terms, journal).into_iter();
    found.filter(|it| it.kind == FindingKind::Unused).map(|it| it.judged_by(terms)).collect()
}

fn fixed_bugs(locate: Locate, terms: &Terms, findings: &[Finding]) -> Vec<FixedBug> {
    let unmatched = terms
        .known
        .iter()
        .enumerate()
        .filter(|(_, rule)| !findings.iter().any(|finding| finding.is_covered_by(rule)));
    unmatched
        .map(|(index, rule)| FixedBug {
            kind: rule.kind,
            issue: rule.issue.clone(),
            location: locate(&["known", &index.to_string()]).unwrap_or_default(),
        })
        .collect()
}
