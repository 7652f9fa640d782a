//! A scenario that has passed without faults, and the trials that it gives.

use std::time::Duration;

use toml::toml;

use super::Settings;
use super::clean::Clean;
use super::fault::Kind;
use super::judge::Faulted;
use super::outcome::Outcome;
use super::points::{self, Point};
use super::runner::Runner;
use super::script::{Script, Step};
use crate::audit::{Status, Verdict};
use crate::run::Record;
use crate::scenario::{Problems, Scenario};

/// Room for the back-off of a retry, and for a busy machine.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_PER_CLEAN_RUN: u32 = 5;
/// The keys of a `requests` step whose values a retry changes.
const COUNTING: [&str; 5] = ["count", "statuses", "methods", "gaps", "same_body_as"];

pub struct Subject {
    pub scenario: Scenario,
    pub points: Vec<Point>,
    /// Of the clean runs.
    pub turnaround: Duration,
    /// A run that takes longer hangs.
    pub patience: Duration,
    /// Why some of its points are not known.
    pub gap: Option<String>,
    pub script: Script,
    fault_name: String,
    /// Of a clean run.
    usual: Verdict,
}

/// One fault at one point.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub subject: &'a Subject,
    pub point: &'a Point,
    pub kind: Kind,
}

impl Subject {
    pub fn new(
        scenario: &Scenario,
        script: Script,
        clean: &Clean,
        settings: &Settings,
    ) -> Result<Self, Problems> {
        let plan = scenario.draft()?;
        let Clean { first, second, .. } = clean;
        let clean_time =
            Duration::from_millis(first.verdict.duration_ms.max(second.verdict.duration_ms));
        let judged =
            Duration::from_secs((LEAST_PATIENCE + clean_time * PATIENCE_PER_CLEAN_RUN).as_secs());
        Ok(Self {
            scenario: scenario.clone(),
            points: points::find(&plan, &first.journal, &second.journal),
            turnaround: clean.turnaround,
            patience: settings.patience.unwrap_or(judged.min(plan.timeout)),
            gap: clean.gap.clone(),
            fault_name: script.unused_fault_name("sweep"),
            usual: first.verdict.clone(),
            script,
        })
    }

    pub fn trials(&self) -> impl Iterator<Item = Trial<'_>> {
        self.points.iter().flat_map(move |point| {
            point.fitting.iter().map(move |&kind| Trial { subject: self, point, kind })
        })
    }
}

impl Trial<'_> {
    pub fn name(&self) -> String {
        format!("{}: {}", self.subject.scenario.name(), self.label())
    }

    pub fn label(&self) -> String {
        format!("{} at {}", self.kind.name(), self.point.label)
    }

    pub fn script(&self) -> Script {
        let Subject { script, fault_name, patience, .. } = self.subject;
        let mut script = script.clone();
        script.set_timeout(*patience);
        script.add_fault(
            fault_name,
            self.kind.keys().into_iter().chain(self.point.aim.clone()).collect(),
        );
        if let Some(last) = self.point.after_step {
            // What later steps expect may rightly be lost, so only the invariants follow.
            let earlier = (last + 1).saturating_sub(script.services().count());
            let steps = script.steps();
            let later = steps.split_off(steps.len().min(earlier));
            let name = fault_name.as_str();
            steps.push(Step { known_as: String::new(), keys: toml! { inject = name } });
            steps.extend(later.into_iter().filter(Step::is_invariant));
        }
        // Retries change what `requests` checks see, but later steps need what they capture.
        script.steps().retain_mut(|step| {
            if !step.keys.contains_key("requests") || step.is_invariant() {
                return true;
            }
            step.keys.retain(|key, _| !COUNTING.contains(&key));
            step.keys.contains_key("capture")
        });
        script
    }

    /// Runs `script`, which is this trial's or was made from it.
    pub async fn run(&self, script: &Script, runner: &Runner) -> (Outcome, Record) {
        let loaded =
            script.load(&self.name()).and_then(|scenario| Ok((scenario.draft()?, scenario)));
        let (plan, scenario) = match loaded {
            Ok(loaded) => loaded,
            Err(problems) => {
                let reason = problems.to_string();
                let record = Record::without_running(
                    &self.subject.scenario,
                    &runner.options,
                    Status::Error,
                    reason.clone(),
                );
                return (Outcome::Error(reason), record);
            }
        };
        let record = runner.run(&scenario).await;
        if runner.is_interrupted() {
            return (Outcome::NotTried, record);
        }
        let usual = &self.subject.usual;
        let usual_exit = |name| {
            let step = usual.steps.iter().find(|step| step.name == name);
            step.map(|step| step.exit.clone()).unwrap_or_default()
        };
        let usual_exits: Vec<_> = script.original_names().map(usual_exit).collect();
        let faulted = Faulted {
            plan: &plan,
            verdict: &record.verdict,
            journal: &record.journal,
            fault: &self.subject.fault_name,
            kind: self.kind,
            usual_exits: &usual_exits,
            usual_findings: &usual.findings,
            is_shortened: self.point.after_step.is_some(),
        };
        (faulted.outcome(), record)
    }
}
