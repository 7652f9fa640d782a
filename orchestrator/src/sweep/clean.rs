//! The runs without a fault, from which a sweep starts.

use std::time::{Duration, Instant};

use toml::{Table, toml};

use super::Settings;
use super::points::Names;
use super::runner::Runner;
use super::script::Script;
use crate::audit::{Disposition, Finding, Status};
use crate::journal::{Event, StorageEvent};
use crate::model::FindingKind;
use crate::run::Record;
use crate::scenario::{Problems, Scenario, literal};

/// Two runs of one scenario. The second shows which names change.
pub struct Clean {
    /// The one that did not pass, if either did not.
    pub first: Record,
    pub second: Record,
    /// How long they took, with the start of a carrier.
    pub turnaround: Duration,
    /// Why some of the points are not in the journals.
    pub gap: Option<String>,
    /// Credentials that only the file layer sees, since their files are soon deleted.
    pub passing_leaks: Vec<Finding>,
    /// It was on in these runs.
    pub has_file_layer: bool,
    /// Why time is not skipped, although that was wanted.
    pub against_skipping: Option<String>,
}

impl Clean {
    /// Adds to `script` what its trials need: the clock, if it passes with that, and what to allow.
    pub async fn run(
        scenario: &Scenario,
        script: &mut Script,
        settings: &Settings,
        runner: &Runner,
    ) -> Result<Self, Problems> {
        let with_files = settings.wants_files();
        if settings.real_time || script.skips_time().is_some() {
            return Self::as_it_is(scenario, script, with_files, runner).await;
        }
        let mut skipping = script.clone();
        skipping.set_clock("skip", true);
        let objection = match skipping.load(scenario.name()) {
            Ok(loaded) => {
                let skipped = Self::as_it_is(&loaded, &mut skipping, with_files, runner).await?;
                if skipped.has_passed() || runner.is_interrupted() {
                    *script = skipping;
                    return Ok(skipped);
                }
                skipped.objection()
            }
            Err(_) => "the scenario's settings rule the clock out".to_owned(),
        };
        let real = Self::as_it_is(scenario, script, with_files, runner).await?;
        Ok(Self { against_skipping: Some(objection), ..real })
    }

    async fn as_it_is(
        scenario: &Scenario,
        script: &mut Script,
        with_files: bool,
        runner: &Runner,
    ) -> Result<Self, Problems> {
        if !with_files {
            return Ok(Self::twice(scenario, runner).await);
        }
        let watched = Self::watching(scenario, script, runner).await?;
        if watched.has_passed() {
            return Ok(watched);
        }
        let plain = Self::twice(scenario, runner).await;
        if !plain.has_passed() {
            return Ok(plain);
        }
        // The scenario passes, so it is the layer that makes the difference.
        let mut obstacle = watched.objection();
        if let Some(rules) = watched.rules_for_passing_leaks() {
            rules.into_iter().for_each(|rule| script.allow(rule));
            let excused = Self::watching(scenario, script, runner).await?;
            if excused.has_passed() {
                return Ok(Self {
                    passing_leaks: failures(&watched.first).cloned().collect(),
                    ..excused
                });
            }
            obstacle = excused.objection();
        }
        let gap = format!(
            "no file faults were tried, as it does not pass with the file layer on: {obstacle}"
        );
        Ok(Self { gap: Some(gap), ..plain })
    }

    async fn watching(
        scenario: &Scenario,
        script: &Script,
        runner: &Runner,
    ) -> Result<Self, Problems> {
        let mut script = script.clone();
        script.watch_every_file();
        Ok(Self {
            has_file_layer: true,
            ..Self::twice(&script.load(scenario.name())?, runner).await
        })
    }

    async fn twice(scenario: &Scenario, runner: &Runner) -> Self {
        let began = Instant::now();
        let (mut first, mut second) = tokio::join!(runner.run(scenario), runner.run(scenario));
        if has_passed(&first) && !has_passed(&second) {
            std::mem::swap(&mut first, &mut second);
        }
        let gap = first.journal.iter().find_map(|entry| match entry.event {
            Event::Storage(StorageEvent::FileChangesOmitted { after }) => {
                Some(format!("only the first {after} file changes are points"))
            }
            _ => None,
        });
        Self {
            first,
            second,
            turnaround: began.elapsed(),
            gap,
            passing_leaks: Vec::new(),
            has_file_layer: false,
            against_skipping: None,
        }
    }

    pub fn has_passed(&self) -> bool {
        has_passed(&self.first)
    }

    pub fn sandbox_time(&self) -> Duration {
        let verdict = &self.first.verdict;
        Duration::from_millis(
            verdict.clock.as_ref().map_or(verdict.duration_ms, |it| it.sandbox_ms),
        )
    }

    /// Why it has not passed.
    pub fn objection(&self) -> String {
        objection(&self.first)
    }

    /// No fault causes these leaks, so they must not make a defect of every trial.
    fn rules_for_passing_leaks(&self) -> Option<Vec<Table>> {
        let [first, second] = [&self.first, &self.second]
            .map(|run| failures(run).map(|finding| finding.subject.as_str()));
        let names = Names::new(first, second);
        let rule = |finding: &Finding| {
            let path = literal(&names.regex(&finding.subject));
            (finding.kind == FindingKind::CredentialLeak).then(|| {
                toml! {
                    kind = "credential-leak"
                    matches = path
                    reason = "it is written and deleted again without any fault too"
                }
            })
        };
        failures(&self.first)
            .map(rule)
            .collect::<Option<Vec<_>>>()
            .filter(|rules| !rules.is_empty())
    }
}

pub fn has_passed(record: &Record) -> bool {
    matches!(record.verdict.status, Status::Passed | Status::Known)
}

pub fn objection(record: &Record) -> String {
    let failure = failures(record).next().and_then(|finding| finding.message.lines().next());
    let reason = record.verdict.reason.as_deref().or(failure);
    reason.unwrap_or("a known bug no longer shows").to_owned()
}

fn failures(record: &Record) -> impl Iterator<Item = &Finding> {
    record.verdict.findings.iter().filter(|finding| finding.disposition == Disposition::Failed)
}
