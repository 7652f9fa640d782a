//! Tries faults at the points of a passing scenario, the most telling first.
//!
//! `points` reads the clean run's journal. Each trial is then an ordinary scenario, made by adding
//! one `[fault]` table, so the engine knows nothing of sweeps and any defect is a file already.

mod clean;
mod command;
mod deep;
mod fault;
mod judge;
mod layout;
mod order;
mod outcome;
mod patience;
mod pin;
mod points;
mod reproducer;
mod runner;
mod save;
mod schedule;
mod scopes;
mod script;
mod subject;
mod view;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};

use crate::audit::Status;
use crate::carrier::Partition;
use crate::exit::Failure;
use crate::model::spoken;
use crate::report::Reporter;
use crate::report::text::line;
use crate::run::Record;
use crate::scenario::{SUFFIX, Scenario};
use clean::Clean;
pub use fault::Choice;
use fault::{Family, Kind};
pub use layout::moved;
use outcome::{Outcome, Tried};
use reproducer::{Cause, Reproducer};
pub use runner::Runner;
use schedule::Schedule;
use script::Script;
use subject::Subject;
use view::Cell;

pub struct Settings {
    pub jobs: usize,
    pub seed: u64,
    /// Empty means all.
    pub faults: Vec<Choice>,
    pub partition: Option<Partition>,
    pub max_runs: Option<usize>,
    pub budget: Option<Duration>,
    pub patience: Option<Duration>,
    pub real_time: bool,
    pub deep: bool,
    /// Also the points that are like others.
    pub takes_all: bool,
    /// The scenario is a bare command, so what it prints without faults is what is expected.
    pub learns_output: bool,
    /// A folder that gets each written scenario too.
    pub save: Option<PathBuf>,
}

impl Settings {
    fn wants(&self, kind: Kind) -> bool {
        self.faults.is_empty() || self.faults.iter().any(|choice| choice.includes(kind))
    }

    fn wants_files(&self) -> bool {
        Kind::of_family(Family::File).any(|kind| self.wants(kind))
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
        let settings = self.settings;
        let folder = self.reporter.folder().unwrap_or(Path::new(".")).canonicalize();
        let folder = folder.map_err(Failure::engine)?;
        let mut subjects = Vec::new();
        for (number, scenario) in scenarios.iter().enumerate() {
            subjects.extend(self.examine(number, scenario, &folder).await?);
        }
        let mut trials: Vec<_> = subjects.iter().flat_map(Subject::trials).collect();
        trials.retain(|trial| settings.wants(trial.kind));
        let columns = trials.iter().map(|trial| trial.kind).collect();
        trials.retain(|trial| settings.partition.is_none_or(|share| share.holds(&trial.name())));

        // Second faults get a third of the budget, and give back what they do not need.
        let mut schedule = Schedule::new(settings, self.runner);
        let mut results = vec![Tried::default(); trials.len()];
        schedule
            .run(&trials, &mut results, schedule.budget(if settings.deep { 2 } else { 3 }))
            .await;
        let followed = trials.iter().zip(&results).filter(|(_, it)| !it.recovery.is_empty());
        let recoveries: Vec<_> =
            followed.map(|(trial, it)| trial.followed_by(&it.recovery)).collect();
        let mut seconds: Vec<_> = recoveries.iter().flat_map(Subject::trials).collect();
        seconds.retain(|trial| settings.wants(trial.kind));
        let mut second_results = vec![Tried::default(); seconds.len()];
        if settings.deep {
            schedule.run(&seconds, &mut second_results, schedule.budget(3)).await;
            schedule.run(&trials, &mut results, schedule.budget(3)).await;
        }

        let mut cells: Vec<_> =
            trials.iter().zip(&results).chain(seconds.iter().zip(&second_results)).collect();
        cells.sort_by_key(|(trial, _)| trial.subject.number);
        let causes = reproducer::group(&cells);
        print(&view::tables(&cells));
        print(&view::not_judged(&cells));
        self.report_defects(&causes, &folder).await?;
        for subject in &subjects {
            let own = cells.iter().filter(|(trial, _)| trial.subject.number == subject.number);
            for (status, reason) in self.shortcomings(subject, &own.copied().collect::<Vec<_>>()) {
                self.report_shortcoming(&subject.scenario, status, reason)?;
            }
        }
        let grid = view::grid(&cells, columns, &causes, scenarios.len() > 1);
        print(&view::totals(&cells, &grid, causes.len(), settings.seed));
        self.reporter.set_sweep(grid);
        Ok(())
    }

    /// `folder` is where the written scenarios go.
    async fn examine(
        &mut self,
        number: usize,
        scenario: &Scenario,
        folder: &Path,
    ) -> Result<Option<Subject>, Failure> {
        let Self { settings, runner, .. } = *self;
        let mut script = Script::new(scenario.to_toml_in(folder)?, folder);
        let clean = Clean::run(scenario, &mut script, settings, &runner.describing()).await?;
        let name = line(scenario.name());
        let note = |text: &str| print(&format!("{name}: {}\n", line(text)));
        let file = Some(scenario.path()).filter(|path| path.is_file()).unwrap_or(Path::new(""));
        self.reporter
            .finished(Record { file: file.display().to_string(), ..clean.first.clone() })?;
        if !clean.has_passed() {
            let why = line(&clean.objection());
            print(&format!(
                "{name} is not swept, because it does not pass without faults: {why}\n"
            ));
            print(&command::last_words(&clean.first));
            return Ok(None);
        }
        for leak in &clean.passing_leaks {
            let leak = leak.message.lines().next().unwrap_or_default();
            note(&format!("even without a fault, until the file is deleted, {leak}"));
        }
        if let Some(why) = &clean.against_skipping {
            note(&format!(
                "swept in real time, since it does not pass when time is skipped: {why}"
            ));
        }
        if let Some(given) = settings.patience.filter(|given| *given <= clean.sandbox_time()) {
            let reason = format!("even without a fault it outlasts --timeout {}", spoken(given));
            self.report_shortcoming(scenario, Status::NotRun, reason)?;
            return Ok(None);
        }
        if settings.learns_output {
            note(&command::expect_usual_output(&mut script, &clean));
        }
        let subject =
            Subject::new(number, scenario, script, Arc::new(clean), settings, runner).await?;
        subject.invariants.iter().flat_map(|it| &it.notes).for_each(|text| note(text));
        Ok(Some(subject))
    }

    async fn report_defects(&mut self, causes: &[Cause<'_>], folder: &Path) -> Result<(), Failure> {
        let runner = self.runner.describing();
        let reproducers =
            stream::iter(causes).map(async |cause| (cause, cause.reproduce(&runner).await));
        let reproducers: Vec<_> = reproducers.buffered(self.settings.jobs).collect().await;
        // A test is no scenario, so it gets settings that hold the faults.
        let is_test = runner.control.is_some();
        let suffix = if is_test { ".faults.toml" } else { SUFFIX };
        for (number, (cause, Reproducer { text, record })) in (1..).zip(reproducers) {
            let file =
                self.reporter.add_file(&format!("{number}-{}{suffix}", cause.stem()), &text)?;
            let shown = match &self.settings.save {
                Some(target) => save::copy(cause, suffix, &text, folder, target)?,
                None => file.clone(),
            };
            let quoted =
                shlex::try_quote(&shown.to_string_lossy()).unwrap_or_default().into_owned();
            let (command, file) = match is_test {
                true => (
                    format!("the faults are in {quoted}, for pytest's --backlot-faults"),
                    String::new(),
                ),
                false => (format!("backlot run {quoted}"), file.display().to_string()),
            };
            print(&view::defect(cause, command));
            self.reporter.finished(Record { file, ..record })?;
        }
        Ok(())
    }

    /// What keeps a subject without defects from counting as swept.
    fn shortcomings(&self, subject: &Subject, cells: &[Cell]) -> Vec<(Status, String)> {
        let cells: Vec<_> = cells.iter().map(|(trial, tried)| (trial, &tried.outcome)).collect();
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
            subject.clean.gap.clone(),
            (!has_trials).then(|| "it has no point that the chosen faults fit".to_owned()),
            (!has_tried && cells.iter().any(|(trial, _)| trial.point.rank.is_some()))
                .then(|| "none of its faults was tried".to_owned()),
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
