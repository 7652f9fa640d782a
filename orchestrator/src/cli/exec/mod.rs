//! `backlot exec`: a scenario of one step, written from the command line.

mod advice;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use backlot_fakes::Kind;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use toml::{Table, Value, toml};

use super::{Interrupt, parse_duration, random_seed};
use crate::audit::{Disposition, Status, Verdict};
use crate::exit::{Exit, Failure};
use crate::model::WORKSPACE;
use crate::report::{self, Mode, Reporter, RunInfo};
use crate::run::{CopyOut, Options, Turn, run_natively};
use crate::runtime::block_on;
use crate::scenario::{PRESETS, Scenario, check_programs, literal};

/// A command that somebody is watching has no deadline unless they ask for one.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const STANDING_REPLY: &str = "This is backlot's fake. No model was asked.";

#[derive(clap::Args)]
pub struct Args {
    /// Fake this vendor, such as openai: mint its key, and answer every call
    #[arg(long, value_name = "KIND", value_parser = kinds_that_need_no_settings())]
    fake: Vec<Kind>,
    /// Take settings from a TOML file or a preset, as `use` does
    #[arg(long = "use", value_name = "FILE|PRESET")]
    uses: Vec<String>,
    /// Mint a credential into this variable, and trace where it goes
    #[arg(long, value_name = "VARIABLE")]
    credential: Vec<String>,
    /// Bring in another program that the command starts
    #[arg(long, value_name = "PROGRAM")]
    program: Vec<String>,
    /// Set a variable; with no value, forward the caller's and mask it
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Copy the changed files that match back to the current folder, masked
    #[arg(long, value_name = "GLOB", value_parser = CopyOut::parse_glob)]
    copy_out: Vec<String>,
    #[command(flatten)]
    attached: Attached,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
}

/// What `exec` and `shell` have in common.
#[derive(clap::Args)]
pub struct Attached {
    /// Give up after this long, such as 90s [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Decides which matches a fault with a `probability` hits [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Copy every file that changed into the private results
    #[arg(long, requires = "out")]
    keep: bool,
    #[command(flatten)]
    report: report::Options,
    #[arg(skip)]
    back_to_the_caller: Option<CopyOut>,
}

pub fn run(mut args: Args) -> Result<Exit, Failure> {
    let folder = std::env::current_dir()
        .map_err(|error| Failure::usage(format!("cannot find the current folder: {error}")))?;
    if let Some(program) = args.command.first_mut()
        && let Some(path) = path_inside(program, &folder)
    {
        *program = path.to_string_lossy().into_owned();
    }
    let scenario = Scenario::from_text("exec", &describe(&args, &folder).to_string(), &folder)?;
    advice::name_unused_settings(&scenario);
    args.attached.back_to_the_caller = CopyOut::new(&args.copy_out, WORKSPACE.as_ref(), &folder);
    let (verdict, signal) = args.attached.run(scenario)?;
    advice::explain_not_found(&verdict, &args.command, &args.program, &folder);
    let has_findings = verdict.status == Status::Fixed
        || verdict.findings.iter().any(|finding| finding.disposition == Disposition::Failed);
    Ok(match exit_of(&verdict, signal) {
        Exit::Command(0) if has_findings => Exit::Failed,
        exit => exit,
    })
}

fn describe(args: &Args, folder: &Path) -> Table {
    let texts = |texts: &[String]| texts.iter().map(|text| literal(text)).collect::<Vec<_>>();
    let uses: Vec<_> = args.uses.iter().map(|name| literal(&source_of(name))).collect();
    let programs = texts(
        &args
            .command
            .first()
            .filter(|program| is_outside(program, folder))
            .into_iter()
            .chain(&args.program)
            .cloned()
            .collect::<Vec<_>>(),
    );
    let command = texts(&args.command);
    let (mut env, mut forwarded) = (Table::new(), Vec::new());
    for setting in &args.env {
        match setting.split_once('=') {
            Some((name, value)) => drop(env.insert(name.into(), literal(value).into())),
            None => forwarded.push(setting.clone()),
        }
    }
    let fakes: Table = args
        .fake
        .iter()
        .map(|&kind| (kind.name().to_owned(), always_answering(kind).into()))
        .collect();
    let credentials: Table = args
        .credential
        .iter()
        .map(|name| (name.clone(), Value::from(toml! { env = (name.as_str()) })))
        .collect();
    toml! {
        use = uses
        env = env
        fake = fakes
        credential = credentials

        [sandbox]
        programs = programs
        forward_env = forwarded
        mounts = [{ from = ".", to = WORKSPACE }]

        [[step]]
        name = "command"
        run = command
        exit = "any"
    }
}

/// `http` and `forward` have no hosts of their own, so they come from a file, through `--use`.
fn kinds_that_need_no_settings() -> impl TypedValueParser<Value = Kind> {
    let kinds = Kind::ALL.into_iter().filter(|kind| kind.is_vendor() || kind.is_stand_in());
    PossibleValuesParser::new(kinds.map(Kind::name))
        .try_map(|name| Kind::named(&name).ok_or("no such kind"))
}

fn always_answering(kind: Kind) -> Table {
    match kind.descriptor().takes("replies") {
        false => Table::new(),
        true => toml! { replies = [{ text = STANDING_REPLY, times = "any" }] },
    }
}

/// A bare name means the preset, unless there is a file of that name.
fn source_of(name: &str) -> String {
    let is_preset = PRESETS.iter().any(|(preset, _)| *preset == name) && !Path::new(name).is_file();
    if is_preset { format!("preset:{name}") } else { name.to_owned() }
}

/// Whether the caller has the program. One that only the sandbox has, such as a stand-in, needs no bringing in.
fn is_outside(program: &str, folder: &Path) -> bool {
    let path: PathBuf = if program.contains('/') { folder.join(program) } else { program.into() };
    backlot_images::find_program(&path.to_string_lossy()).is_some()
}

/// Another path for a program whose relative path leads out of `folder`, since the workspace has
/// other neighbours. A program that is brought in has the path that it has on the host.
fn path_inside(program: &str, folder: &Path) -> Option<PathBuf> {
    let written = Path::new(program);
    if written.is_absolute() || !program.contains('/') {
        return None;
    }
    // The last link is not followed: a venv's `python` must keep its own path.
    let in_real_folder =
        |path: &Path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let path = in_real_folder(&folder.join(written))?;
    let relative_link = path.read_link().ok().filter(|target| target.is_relative());
    let linked = relative_link.and_then(|target| in_real_folder(&path.with_file_name(target)));
    if let Some(outside) =
        [Some(&path), linked.as_ref()].into_iter().flatten().find(|path| !path.starts_with(folder))
    {
        return Some(outside.clone());
    }
    let goes_up = written.components().any(|part| part == Component::ParentDir);
    Some(Path::new(".").join(path.strip_prefix(folder).ok().filter(|_| goes_up)?))
}

impl Attached {
    /// Runs a scenario with its last step on the caller's stdio. Also returns the signal that interrupted it.
    pub fn run(&self, scenario: Scenario) -> Result<(Verdict, Option<i32>), Failure> {
        check_programs(std::slice::from_ref(&scenario))?;
        let options = Options {
            run_id: report::new_run_id(),
            seed: self.seed.unwrap_or_else(random_seed),
            timeout: Some(self.timeout.unwrap_or(NO_TIMEOUT)),
            keep: self.keep,
            copy_out: self.back_to_the_caller.clone(),
            describe: self.report.out.is_some(),
            attach_last_step: true,
            ..Options::default()
        };
        let info = RunInfo {
            id: options.run_id.clone(),
            seed: options.seed,
            total: 1,
            mode: Mode::Exec,
            rerun_flags: Vec::new(),
            partition: None,
        };
        let mut reporter = Reporter::begin(&self.report, info)?;
        let turn = Turn { scenario: Arc::new(scenario), options };
        let (record, signal) = block_on(async {
            let interrupt = Interrupt::watch()?;
            // As a task it shares a thread with the tasks that it waits for.
            let running = tokio::spawn(run_natively(turn, interrupt.token.clone()));
            Ok::<_, Failure>((running.await.map_err(Failure::engine)?, interrupt.signal()))
        })??;
        let verdict = record.verdict.clone();
        reporter.finished(record)?;
        reporter.end(signal)?;
        Ok((verdict, signal))
    }
}

/// The status of the last step's process as a shell would give it, unless backlot has its own to give.
pub fn exit_of(verdict: &Verdict, interrupted: Option<i32>) -> Exit {
    let ending = verdict.steps.last().map(|step| &step.exit);
    let status = ending.and_then(|ending| {
        ending.exit.or_else(|| ending.signal_number().map(|number| 128 + number))
    });
    match (interrupted, verdict.status, status) {
        (Some(signal), ..) => Exit::Signal(signal),
        (None, Status::Error, _) => Exit::Engine,
        (None, Status::NotRun, _) => Exit::NotRun,
        (None, _, Some(status)) => Exit::Command(status as u8),
        (None, _, None) => Exit::Failed,
    }
}
