//! `backlot review`: `exec` among decoys, with a report of what became of each.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use toml::{Table, Value, toml};

use super::{advice, describe, path_inside, settings};
use crate::audit::Status;
use crate::cli::{Interrupt, random_seed};
use crate::exit::{Exit, Failure};
use crate::model::WORKSPACE;
use crate::process::has_callers_terminal;
use crate::report::{self, Mode, Reporter, RunInfo};
use crate::review::{Outcome, Probe, Review, Route, Setup, Subject, Written};
use crate::run::{CopyOut, NO_TIMEOUT, Options, Record, Turn, run_natively};
use crate::runtime::block_on;
use crate::scan::Masker;
use crate::scenario::{SUFFIX, Scenario, check_programs, literal, load};

/// For a run that nobody is attached to: a round of the probe, or a written scenario.
const UNATTENDED_TIMEOUT: Duration = Duration::from_secs(10 * 60);

#[derive(clap::Args)]
#[group(id = "review")]
#[command(mut_arg("command", |it| it.required(false).required_unless_present("steps")))]
pub struct Args {
    /// Review the steps of this scenario, such as a session in a TUI, instead of a command
    #[arg(long, value_name = "FILE", conflicts_with = "command")]
    steps: Option<String>,
    /// Have the fake model ask the agent for each decoy, by all routes or by these
    #[arg(long, value_name = "ROUTE", num_args = 0.., require_equals = true, value_delimiter = ',')]
    probe: Option<Vec<Route>>,
    /// Write the scenarios that repeat the review to DIR, instead of among the results
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    #[command(flatten)]
    exec: super::Args,
}

/// A review under way.
struct Session {
    review: Review,
    subject: Subject,
    reporter: Reporter,
    options: Options,
    folder: PathBuf,
    masker: Masker,
    written: Vec<Written>,
    has_engine_failed: bool,
}

pub fn run(Args { steps, probe, save, mut exec }: Args) -> Result<Exit, Failure> {
    if exec.surroundings.control {
        return Err(Failure::usage(
            "a reviewed command must not steer its own audit; remove --control",
        ));
    }
    let folder = std::env::current_dir()
        .map_err(|error| Failure::usage(format!("cannot find the current folder: {error}")))?;
    if let Some(program) = exec.command.first_mut()
        && let Some(path) = path_inside(program, &folder)
    {
        *program = path.to_string_lossy().into_owned();
    }
    let mut scenario = describe(&exec.surroundings, &exec.command, &folder);
    if exec.attached.skip_time {
        settings::merge(&mut scenario, toml! { clock.skip = true });
    }
    let subject = match &steps {
        Some(file) => {
            take_steps_from(file, &mut scenario)?;
            Subject::Steps
        }
        None if probe.is_none() && has_callers_terminal() => Subject::CommandOnTerminal,
        None => Subject::Command,
    };
    let setup = Setup::new(scenario, subject, exec.command.first().map(String::as_str), &folder)?;
    if subject != Subject::Steps {
        advice::name_unused_settings(&setup.declared);
    }
    check_programs(std::slice::from_ref(&setup.declared))?;
    let routes = probe.map(|routes| if routes.is_empty() { Route::ALL.into() } else { routes });
    let mut probe = routes.map(|routes| Probe::new(&setup, &routes)).transpose()?;
    if let Some(save) = &save {
        prepare_folder(save, if probe.is_some() { "probe-" } else { "review." })?;
    }

    let attached = &exec.attached;
    // A scenario has a timeout of its own.
    let is_command = subject != Subject::Steps;
    let unattended = attached.timeout.or(is_command.then_some(UNATTENDED_TIMEOUT));
    let is_attached = is_command && probe.is_none();
    let options = Options {
        run_id: report::new_run_id(),
        seed: attached.seed.unwrap_or_else(random_seed),
        timeout: if is_attached { attached.timeout.or(Some(NO_TIMEOUT)) } else { unattended },
        keep: attached.keep,
        copy_out: CopyOut::new(&exec.copy_out, WORKSPACE.as_ref(), &folder),
        describe: true,
        attach_last_step: is_attached,
        ..Options::default()
    };
    let (id, seed) = (options.run_id.clone(), options.seed);
    let info = RunInfo { id, seed, mode: Mode::Review, ..RunInfo::default() };
    let mut session = Session {
        review: Review::new(&steps.map_or(exec.command, |file| vec![file]), &setup),
        subject,
        reporter: Reporter::begin(&attached.report, info)?,
        options,
        folder,
        masker: setup.masker.clone(),
        written: Vec::new(),
        has_engine_failed: false,
    };
    let signal = block_on(async {
        let interrupt = if is_attached { Interrupt::watch_attached() } else { Interrupt::watch() }?;
        let Some(probe) = &mut probe else {
            let record = session.run("review", &setup.scenario, &interrupt).await?;
            session.finished(record, Written::new("review", setup.repeated(), unattended))?;
            return Ok(interrupt.signal());
        };
        while interrupt.signal().is_none()
            && let Some(round) = probe.next_round()
        {
            let name = round.name();
            let mut record = session.run(&name, &probe.scenario(&round), &interrupt).await?;
            let repeated = probe.judge(round, &mut record);
            session.finished(record, Written::new(&name, repeated, unattended))?;
        }
        Ok::<_, Failure>(interrupt.signal())
    })??;
    session.end(probe, save.as_deref(), signal)
}

/// Puts the file's steps and workspace in place of the command and the current folder.
fn take_steps_from(file: &str, scenario: &mut Table) -> Result<(), Failure> {
    let problem = match Path::new(file).is_dir() {
        true => Some("is a folder"),
        false => (load(&[file.into()])?.len() > 1).then_some("has a matrix"),
    };
    if let Some(problem) = problem {
        return Err(Failure::usage(format!("{file} {problem}; `--steps` takes one scenario")));
    }
    scenario.remove("step");
    let sandbox = scenario.get_mut("sandbox").and_then(Value::as_table_mut);
    // The first is the current folder. Any others come from `--settings`.
    if let Some(Value::Array(mounts)) = sandbox.and_then(|it| it.get_mut("mounts")) {
        *mounts = mounts.iter().skip(1).cloned().collect();
    }
    settings::merge(scenario, toml! { use = [(literal(file))] });
    Ok(())
}

/// A saved scenario may have been edited, so none is replaced.
fn prepare_folder(folder: &Path, prefix: &str) -> Result<(), Failure> {
    let entries = fs::create_dir_all(folder).and_then(|()| fs::read_dir(folder));
    let entries = entries
        .map_err(|error| Failure::usage(format!("cannot save to {}: {error}", folder.display())))?;
    let mut names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    match names.find(|name| name.starts_with(prefix) && name.ends_with(SUFFIX)) {
        Some(name) => Err(Failure::usage(format!(
            "{} exists; remove it, or give `--save` another folder",
            folder.join(name).display()
        ))),
        None => Ok(()),
    }
}

impl Session {
    async fn run(
        &mut self,
        name: &str,
        table: &Table,
        stop: &Interrupt,
    ) -> Result<Record, Failure> {
        let scenario = Arc::new(Scenario::from_text(name, &table.to_string(), &self.folder)?);
        let turn = Turn { scenario, options: self.options.clone() };
        let running = tokio::spawn(run_natively(turn, stop.token.clone()));
        let mut record = running.await.map_err(Failure::engine)?;
        self.has_engine_failed |= record.verdict.status == Status::Error;
        self.review.add(&mut record, self.subject);
        Ok(record)
    }

    fn finished(&mut self, record: Record, written: Written) -> Result<(), Failure> {
        self.written.push(written);
        Ok(self.reporter.finished(record)?)
    }

    fn end(
        mut self,
        probe: Option<Probe>,
        save: Option<&Path>,
        signal: Option<i32>,
    ) -> Result<Exit, Failure> {
        let destination = save.or(self.reporter.folder()).unwrap_or(&self.folder).to_owned();
        for written in &self.written {
            let text = self.masker.text(&written.text(&destination, &self.folder)).into_owned();
            let path = destination.join(&written.file_name);
            if save.is_some() {
                let saved =
                    fs::File::create_new(&path).and_then(|mut it| it.write_all(text.as_bytes()));
                saved.map_err(|it| {
                    Failure::engine(format!("cannot write {}: {it}", path.display()))
                })?;
            } else {
                self.reporter.add_file(&written.file_name, &text)?;
            }
            self.review.add_scenario(&path, &text);
        }
        self.review.conclude(probe);
        let exit = match (signal, self.review.outcome) {
            (Some(signal), _) => Exit::Signal(signal),
            _ if self.has_engine_failed => Exit::Engine,
            (_, Outcome::Exposed) => Exit::Failed,
            (_, Outcome::Incomplete) => Exit::NotRun,
            (_, Outcome::Clean) => Exit::Passed,
        };
        self.reporter.set_review(self.review);
        self.reporter.end(signal)?;
        Ok(exit)
    }
}
