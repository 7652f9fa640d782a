//! A scenario that has passed without faults, and the trials that it gives.

use std::time::{Duration, Instant};

use toml::toml;

use super::Settings;
use super::engine::Engine;
use super::fault::{Family, Kind};
use super::judge::{Faulted, Outcome};
use super::points::{self, Point};
use super::script::{Script, Step};
use crate::audit::{Disposition, Status};
use crate::journal::{Event, StorageEvent};
use crate::run::Record;
use crate::scenario::{Problems, Scenario};

/// Room for the back-off of a retry, and for a busy machine.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_PER_CLEAN_RUN: u32 = 5;

pub struct Subject {
    pub scenario: Scenario,
    pub points: Vec<Point>,
    /// How long the clean runs took, with the start of a carrier.
    pub turnaround: Duration,
    /// A run that takes longer hangs.
    pub patience: Duration,
    /// Why some of its points are not known.
    pub gap: Option<String>,
    pub script: Script,
    fault_name: String,
}

/// One fault at one point.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub subject: &'a Subject,
    pub point: &'a Point,
    pub kind: Kind,
}

impl Subject {
    /// Returns the clean run's record, and a subject unless that did not pass.
    pub async fn examine(
        scenario: &Scenario,
        settings: &Settings,
        engine: &Engine,
    ) -> Result<(Record, Option<Self>), Problems> {
        let script = Script::new(scenario.to_toml()?);
        let wants_files = Kind::of_family(Family::File).any(|kind| settings.wants(kind));
        let mut watched = script.clone();
        if wants_files {
            watched.watch_every_file();
        }
        let twice =
            async |scenario: &Scenario| tokio::join!(engine.run(scenario), engine.run(scenario));
        let began = Instant::now();
        let (mut clean, mut again) = twice(&watched.load(scenario.name())?).await;
        let mut gap = None;
        if wants_files && clean.verdict.status == Status::NotRun {
            gap = clean
                .verdict
                .reason
                .take()
                .map(|reason| format!("no file faults were tried: {reason}"));
            (clean, again) = twice(scenario).await;
        }
        let passed =
            |record: &Record| matches!(record.verdict.status, Status::Passed | Status::Known);
        if passed(&clean) && !passed(&again) {
            std::mem::swap(&mut clean, &mut again);
        }
        clean.file = scenario.path().display().to_string();
        if !passed(&clean) {
            return Ok((clean, None));
        }

        let plan = scenario.draft()?;
        let clean_time =
            Duration::from_millis(clean.verdict.duration_ms.max(again.verdict.duration_ms));
        let judged =
            Duration::from_secs((LEAST_PATIENCE + clean_time * PATIENCE_PER_CLEAN_RUN).as_secs());
        let omitted = clean.journal.iter().find_map(|entry| match entry.event {
            Event::Storage(StorageEvent::FileChangesOmitted { after }) => {
                Some(format!("only the first {after} file changes are points"))
            }
            _ => None,
        });
        let subject = Self {
            scenario: scenario.clone(),
            points: points::find(&plan, &clean.journal, &again.journal),
            turnaround: began.elapsed(),
            patience: settings.patience.unwrap_or(judged.min(plan.timeout)),
            gap: gap.or(omitted),
            fault_name: script.unused_fault_name("sweep"),
            script,
        };
        Ok((clean, Some(subject)))
    }

    pub fn trials(&self) -> impl Iterator<Item = Trial<'_>> {
        self.points.iter().flat_map(move |point| {
            point.fitting.iter().map(move |&kind| Trial {
                subject: self,
                point,
                kind,
            })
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
        let Subject {
            script,
            fault_name,
            patience,
            ..
        } = self.subject;
        let mut script = script.clone();
        script.set_timeout(*patience);
        script.add_fault(
            fault_name,
            self.kind
                .keys()
                .into_iter()
                .chain(self.point.aim.clone())
                .collect(),
        );
        if let Some(last) = self.point.after_step {
            // What later steps expect may rightly be lost, so only the invariants follow.
            let steps = script.steps();
            let later = steps.split_off(steps.len().min(last + 1));
            let name = fault_name.as_str();
            steps.push(Step {
                known_as: String::new(),
                keys: toml! { inject = name },
            });
            steps.extend(later.into_iter().filter(Step::is_invariant));
        }
        // Retries change what these count.
        script
            .steps()
            .retain(|step| !step.keys.contains_key("requests"));
        script
    }

    /// Runs `script`, which is this trial's or was made from it.
    pub async fn run(&self, script: &Script, engine: &Engine) -> (Outcome, Record) {
        let loaded = script
            .load(&self.name())
            .and_then(|scenario| Ok((scenario.draft()?, scenario)));
        let (plan, scenario) = match loaded {
            Ok(loaded) => loaded,
            Err(problems) => {
                let reason = problems.to_string();
                let record = Record::without_running(
                    &self.subject.scenario,
                    &engine.options,
                    Status::Error,
                    reason.clone(),
                );
                return (Outcome::Error(reason), record);
            }
        };
        let record = engine.run(&scenario).await;
        if engine.is_interrupted() {
            return (Outcome::NotTried, record);
        }
        let faulted = Faulted {
            plan: &plan,
            verdict: &record.verdict,
            journal: &record.journal,
            fault: &self.subject.fault_name,
            kind: self.kind,
        };
        (faulted.outcome(), record)
    }
}

/// Why a clean run cannot be swept.
pub fn objection(clean: &Record) -> String {
    let mut failures = clean
        .verdict
        .findings
        .iter()
        .filter(|finding| finding.disposition == Disposition::Failed);
    let failure = failures
        .next()
        .and_then(|finding| finding.message.lines().next());
    let reason = clean.verdict.reason.as_deref().or(failure);
    reason.unwrap_or("a known bug no longer shows").to_owned()
}
