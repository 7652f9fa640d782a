//! Tries every fault at every point of a passing scenario.
//!
//! `points` reads the clean run's journal. Each trial is then an ordinary scenario, made by adding
//! one `[fault]` table, so the engine knows nothing of sweeps and any defect is a file already.

mod clean;
mod fault;
mod judge;
mod layout;
mod outcome;
mod pin;
mod points;
mod reproducer;
mod runner;
mod schedule;
mod script;
mod subject;
mod view;

use std::io::Write;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use crate::audit::Status;
use crate::carrier::Partition;
use crate::exit::Failure;
use crate::report::Reporter;
use crate::report::text::line;
use crate::run::Record;
use crate::scenario::Scenario;
use clean::Clean;
pub use fault::Choice;
use fault::{Family, Kind};
use outcome::Outcome;
use reproducer::Cause;
pub use runner::Runner;
use script::Script;
use subject::{Subject, Trial};

pub struct Settings {
    pub jobs: usize,
    pub seed: u64,
    /// Empty means all.
    pub faults: Vec<Choice>,
    pub partition: Option<Partition>,
    pub max_runs: Option<usize>,
    pub budget: Option<Duration>,
    pub patience: Option<Duration>,
}

impl Settings {
    fn wants(&self, kind: Kind) -> bool {
        self.faults.is_empty() || self.faults.iter().any(|choice| choice.includes(kind))
    }
}

/// The reporter gets the clean runs, one failed record for each distinct defect, and one that is
/// `not_run` or `error` for whatever was not swept as asked.
pub struct Sweep<'a> {
    pub settings: &'a Settings,
    pub runner: &'a Runner,
    pub reporter: &'a mut Reporter,
}

impl Sweep<'_> {
    pub async fn run(mut self, scenarios: &[Scenario]) -> Result<(), Failure> {
        let mut subjects = Vec::new();
        for scenario in scenarios {
            subjects.extend(self.examine(scenario).await?);
        }
        let mut trials: Vec<_> = subjects.iter().flat_map(Subject::trials).collect();
        trials.retain(|trial| self.settings.wants(trial.kind));
        trials.retain(|trial| {
            self.settings.partition.is_none_or(|partition| partition.holds(&trial.name()))
        });
        let outcomes = schedule::run(&trials, self.settings, self.runner).await;

        let cells: Vec<_> = trials.iter().zip(&outcomes).collect();
        let causes = reproducer::group(&trials, &outcomes);
        print(&view::tables(&cells));
        print(&view::not_judged(&cells));
        self.report_defects(&causes).await?;
        for subject in &subjects {
            let own: Vec<_> = cells
                .iter()
                .copied()
                .filter(|(trial, _)| std::ptr::eq(trial.subject, subject))
                .collect();
            for (status, reason) in self.shortcomings(subject, &own) {
                self.report_shortcoming(&subject.scenario, status, reason)?;
            }
        }
        self.reporter.set_sweep(view::grid(&cells, &causes, scenarios.len() > 1));
        print(&view::totals(&cells, causes.len(), self.settings.seed));
        Ok(())
    }

    async fn examine(&mut self, scenario: &Scenario) -> Result<Option<Subject>, Failure> {
        let mut script = Script::new(scenario.to_toml()?);
        let with_files = Kind::of_family(Family::File).any(|kind| self.settings.wants(kind));
        let clean =
            Clean::run(scenario, &mut script, with_files, &self.runner.describing()).await?;
        let name = line(scenario.name());
        for leak in &clean.passing_leaks {
            let leak = line(leak.message.lines().next().unwrap_or_default());
            print(&format!("{name}: even without a fault, until the file is deleted, {leak}\n"));
        }
        let subject = if clean.has_passed() {
            Some(Subject::new(scenario, script, &clean, self.settings)?)
        } else {
            let why = line(&clean.objection());
            print(&format!(
                "{name} is not swept, because it does not pass without faults: {why}\n"
            ));
            None
        };
        self.reporter
            .finished(Record { file: scenario.path().display().to_string(), ..clean.first })?;
        Ok(subject)
    }

    async fn report_defects(&mut self, causes: &[Cause<'_>]) -> Result<(), Failure> {
        let runner = self.runner.describing();
        let reproducers =
            stream::iter(causes).map(async |cause| (cause, cause.reproduce(&runner).await));
        let reproducers: Vec<_> = reproducers.buffered(self.settings.jobs).collect().await;
        for (number, (cause, reproducer)) in (1..).zip(reproducers) {
            let file = self.reporter.add_file(&cause.file_name(number), reproducer.text)?;
            print(&view::defect(cause, &file));
            self.reporter
                .finished(Record { file: file.display().to_string(), ..reproducer.record })?;
        }
        Ok(())
    }

    /// What keeps a subject without defects from counting as swept.
    fn shortcomings(
        &self,
        subject: &Subject,
        cells: &[(&Trial, &Outcome)],
    ) -> Vec<(Status, String)> {
        let error = cells.iter().find_map(|(trial, outcome)| match outcome {
            Outcome::Error(reason) => Some((Status::Error, format!("{}: {reason}", trial.label()))),
            _ => None,
        });
        let has_trials = subject.trials().any(|trial| self.settings.wants(trial.kind));
        let tried = || cells.iter().filter(|(_, outcome)| !matches!(outcome, Outcome::NotTried));
        let has_tried = tried().next().is_some();
        let all_missed =
            has_tried && tried().all(|(_, outcome)| matches!(outcome, Outcome::Missed));
        let none_judged = has_tried
            && !all_missed
            && error.is_none()
            && !tried().any(|(_, outcome)| outcome.is_judged());
        let gaps = [
            subject.gap.clone(),
            (!has_trials).then(|| "it has no point that the chosen faults fit".to_owned()),
            (!has_tried && !cells.is_empty()).then(|| "none of its faults was tried".to_owned()),
            all_missed.then(|| "none of its points came again, so nothing was tested".to_owned()),
            none_judged.then(|| "none of its faulted runs could be judged".to_owned()),
        ];
        gaps.into_iter().flatten().map(|gap| (Status::NotRun, gap)).chain(error).collect()
    }

    fn report_shortcoming(
        &mut self,
        scenario: &Scenario,
        status: Status,
        reason: String,
    ) -> Result<(), Failure> {
        print(&format!("{}: {}\n", line(scenario.name()), line(&reason)));
        let record = Record::without_running(scenario, &self.runner.options, status, reason);
        let name = format!("{}: sweep", scenario.name());
        Ok(self.reporter.finished(Record { name, file: String::new(), ..record })?)
    }
}

pub fn print(text: &str) {
    // A reader that has left still gets the files and the exit code.
    let _ = anstream::stdout().write_all(text.as_bytes());
}
