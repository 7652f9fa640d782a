//! What each step came to: failed checks, timeouts and limits.

use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Disposition, Finding, clock, processes, run_events};
use crate::audit::Terms;
use crate::journal::process::Exit;
use crate::journal::run::{FailedCheck, Timeout};
use crate::journal::{Entry, RunEvent};
use crate::model::FindingKind;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StepResult {
    pub name: String,
    /// The key that holds its verb, such as `run`.
    pub verb: String,
    pub status: StepStatus,
    pub duration_ms: u64,
    /// The same in sandbox time. Only with the virtual clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox_ms: Option<u64>,
    /// Of its own process, or of the one that it waited for or stopped.
    #[serde(flatten)]
    pub exit: Exit,
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    pub facts: IndexMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepStatus {
    Passed,
    Failed,
    /// It failed as a `[[known]]` entry says.
    Known,
    /// It was skipped, or cut off by an interrupt.
    NotRun,
}

/// The entries that may stop a scenario, if no rule covers them.
pub fn step_failures(journal: &[Entry]) -> Vec<Entry> {
    let is_failure =
        |event: &RunEvent| matches!(event, RunEvent::CheckFailed(_) | RunEvent::TimedOut(_));
    run_events(journal).filter(|(_, it)| is_failure(it)).map(|(entry, _)| entry.clone()).collect()
}

/// Whether these entries hold a failure after which only `always` steps run.
pub fn stops_the_scenario(terms: &Terms, journal: &[Entry]) -> bool {
    findings(terms, journal).into_iter().any(|finding| finding.judged_by(terms).is_failed_step())
}

pub(super) fn findings(terms: &Terms, journal: &[Entry]) -> Vec<Finding> {
    let finding = |(entry, event): (&Entry, &RunEvent)| match event {
        RunEvent::CheckFailed(failed) => {
            Some(failed_check(failed).shown_by(entry, terms).in_step(Some(failed.step), terms))
        }
        RunEvent::TimedOut(timeout) => {
            Some(timed_out(timeout).shown_by(entry, terms).in_step(timeout.step, terms))
        }
        RunEvent::LimitHit { limit, message } => Some(
            Finding::new(FindingKind::Limit, limit, message)
                .with_check(limit)
                .shown_by(entry, terms),
        ),
        _ => None,
    };
    run_events(journal).filter_map(finding).collect()
}

fn failed_check(failed: &FailedCheck) -> Finding {
    let FailedCheck { step, check, subject, expected, actual, notes, stuck, screen } = failed;
    let is_brief = |text: &str| text.len() <= 80 && !text.contains('\n');
    let mut message = format!("`{check}` did not hold");
    if is_brief(expected) {
        message += &format!(": expected {expected}");
        if is_brief(actual) && !actual.is_empty() {
            message += &format!(", got {actual}");
        }
    }
    let mut finding = Finding::new(FindingKind::Step, subject, message).with_check(check).at([
        "step",
        &step.to_string(),
        check,
    ]);
    (finding.expected, finding.actual) = (Some(expected.clone()), Some(actual.clone()));
    finding.screen.clone_from(screen);
    finding.explained(notes.lines()).explained(stuck.iter().flat_map(processes::describe_stuck))
}

fn timed_out(timeout: &Timeout) -> Finding {
    let (whose, keys) = match timeout.step.filter(|_| !timeout.whole_scenario) {
        Some(step) => ("step", vec!["step".into(), step.to_string(), "timeout".into()]),
        None => ("scenario", Vec::new()),
    };
    let after = Duration::from_millis(timeout.after_ms);
    let message = match timeout.ran_out {
        // Outside any step, such as in a test's own code, nothing else would say where.
        Some(why) if timeout.step.is_none() => {
            format!("{}, in `{}`", clock::ran_out(whose, why, after), timeout.subject)
        }
        Some(why) => clock::ran_out(whose, why, after),
        None => format!("the {whose} ran out of time after {after:?}"),
    };
    let mut finding = Finding::new(FindingKind::Timeout, &timeout.subject, message);
    (finding.expected, finding.actual) =
        timeout.awaited.clone().map(|awaited| (awaited.expected, awaited.actual)).unzip();
    finding.screen.clone_from(&timeout.screen);
    finding.with_check("timeout").at(keys).explained(processes::describe_stuck(&timeout.stuck))
}

/// An allowed timeout or limit can keep steps and checks from running, and that must not pass.
pub(super) fn never_run(terms: &Terms, journal: &[Entry]) -> Vec<Finding> {
    let started = run_events(journal)
        .filter(|(_, event)| matches!(event, RunEvent::StepStarted { .. }))
        .count();
    let steps = terms.steps.iter().enumerate().skip(started).map(|(index, step)| {
        Finding::new(FindingKind::Unused, &step.name, "this step never ran")
            .in_step(Some(index), terms)
    });
    let checks = run_events(journal).filter_map(|(entry, event)| {
        let RunEvent::ChecksSkipped { step, checks } = event else {
            return None;
        };
        let message =
            format!("the step was cut short, so `{}` went unchecked", checks.join("`, `"));
        let finding = Finding::new(FindingKind::Unused, &terms.steps.get(*step)?.name, message)
            .explained(["Let the step finish, or remove what it cannot check."])
            .with_check("check")
            .at(["step", &step.to_string(), checks.first()?]);
        Some(finding.shown_by(entry, terms).in_step(Some(*step), terms))
    });
    checks.chain(steps).collect()
}

pub(super) fn results(terms: &Terms, journal: &[Entry], findings: &[Finding]) -> Vec<StepResult> {
    let mut results: Vec<StepResult> = terms
        .steps
        .iter()
        .map(|step| StepResult {
            name: step.name.clone(),
            verb: step.verb.into(),
            status: StepStatus::NotRun,
            duration_ms: 0,
            sandbox_ms: None,
            exit: Exit::default(),
            facts: IndexMap::new(),
        })
        .collect();
    let (mut started_us, mut sandbox_started_us, mut has_clock) = (0, 0, false);
    for (entry, event) in run_events(journal) {
        match event {
            RunEvent::ClockStarted { .. } => has_clock = true,
            RunEvent::StepStarted { .. } => {
                (started_us, sandbox_started_us) = (entry.at_us, entry.sandbox_us());
            }
            RunEvent::StepFinished { step } => {
                results.get_mut(*step).into_iter().for_each(|result| {
                    (result.status, result.duration_ms) =
                        (StepStatus::Passed, entry.at_us.saturating_sub(started_us) / 1000);
                    let took_us = entry.sandbox_us().saturating_sub(sandbox_started_us);
                    result.sandbox_ms = has_clock.then_some(took_us / 1000);
                })
            }
            RunEvent::StepExited { step, exit } => {
                results.get_mut(*step).into_iter().for_each(|result| result.exit = exit.clone())
            }
            RunEvent::Fact { step, name, value } => {
                results.get_mut(*step).into_iter().for_each(|result| {
                    result.facts.insert(name.clone(), value.clone());
                })
            }
            _ => {}
        }
    }
    for result in &mut results {
        let own = findings.iter().filter(|finding| {
            matches!(finding.kind, FindingKind::Step | FindingKind::Timeout)
                && finding.step.as_ref() == Some(&result.name)
        });
        for finding in own {
            result.status = match (finding.disposition, result.status) {
                (Disposition::Failed, _) | (_, StepStatus::Failed) => StepStatus::Failed,
                (Disposition::Known, _) => StepStatus::Known,
                (Disposition::Allowed, status) => status,
            };
        }
    }
    results
}
