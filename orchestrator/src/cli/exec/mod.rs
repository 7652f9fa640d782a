//! `backlot exec`: a scenario of one step, written from the command line.

mod advice;
pub mod review;
mod settings;

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use backlot_fakes::Kind;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use toml::{Table, Value, toml};

use super::{Interrupt, parse_duration, random_seed};
use crate::audit::{Disposition, Status, Verdict};
use crate::control::{self, Inside};
use crate::exit::{Exit, Failure};
use crate::model::WORKSPACE;
use crate::report::{self, Mode, Reporter, RunInfo};
use crate::run::{self, CopyOut, Driver, NO_TIMEOUT, Options, Turn};
use crate::runtime::block_on;
use crate::scenario::{PRESETS, Scenario, check_programs, literal};

const STANDING_REPLY: &str = "This is backlot's fake. No model was asked.";

/// What a command finds around it.
#[derive(clap::Args)]
#[group(id = "surroundings")]
pub struct Surroundings {
    /// Fake this vendor, such as openai: mint its key, and answer every call
    #[arg(long, value_name = "KIND", value_parser = kinds_that_need_no_settings())]
    fake: Vec<Kind>,
    /// Take settings from a TOML file or a preset, as `use` does
    #[arg(long = "use", value_name = "FILE|PRESET")]
    uses: Vec<String>,
    /// Take top-level keys of a scenario from a JSON object
    #[arg(long, value_name = "JSON", value_parser = settings::parse)]
    settings: Option<Table>,
    /// Offer the protocol inside, at $BACKLOT_CONTROL, and show the current folder at its own path
    #[arg(long)]
    pub control: bool,
    /// Mint a credential into this variable, and trace where it goes
    #[arg(long, value_name = "VARIABLE")]
    credential: Vec<String>,
    /// Bring in another program that the command starts
    #[arg(long, value_name = "PROGRAM")]
    program: Vec<String>,
    /// Set a variable; with no value, forward the caller's and mask it
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    surroundings: Surroundings,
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
    /// When everything waits, jump to the next deadline, as `skip = true` under [clock] does
    #[arg(long)]
    skip_time: bool,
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
    let mut scenario = Scenario::from_text(
        "exec",
        &describe(&args.surroundings, &args.command, &folder).to_string(),
        &folder,
    )?;
    if args.surroundings.control {
        scenario = scenario.with_workspace(&folder);
    }
    advice::name_unused_settings(&scenario);
    args.attached.back_to_the_caller =
        CopyOut::new(&args.copy_out, args.surroundings.workspace(&folder), &folder);
    let driver =
        args.surroundings.control.then(|| Arc::new(Inside::new(&folder)) as Arc<dyn Driver>);
    let Ran { verdict, signal, failed_scopes } = args.attached.run_driven(scenario, driver)?;
    advice::explain_not_found(&verdict, &args.command, &args.surroundings.program, &folder);
    let has_findings = verdict.status == Status::Fixed
        || verdict.findings.iter().any(|finding| finding.disposition == Disposition::Failed);
    Ok(match exit_of(&verdict, signal) {
        Exit::Command(0) if has_findings => Exit::Failed,
        Exit::Command(0) if !failed_scopes.is_empty() => {
            advice::name_failed_scopes(&failed_scopes);
            Exit::Failed
        }
        exit => exit,
    })
}

/// The scenario that `sweep` makes of a command, which must exit 0 and print `expected`.
pub fn to_sweep(
    surroundings: &Surroundings,
    mut command: Vec<String>,
    expected: Option<&str>,
    folder: &Path,
) -> Result<Scenario, Failure> {
    if let Some(program) = command.first_mut()
        && let Some(path) = path_inside(program, folder)
    {
        *program = path.to_string_lossy().into_owned();
    }
    let mut scenario = describe(surroundings, &command, folder);
    if let Some(step) = scenario.get_mut("step").and_then(|it| it.get_mut(0)?.as_table_mut()) {
        step.remove("exit");
        step.extend(expected.map(|text| ("stdout".to_owned(), literal(text).into())));
    }
    scenario.retain(|_, value| value.as_table().is_none_or(|table| !table.is_empty()));
    Ok(Scenario::from_text("command", &scenario.to_string(), folder)?)
}

fn describe(args: &Surroundings, command: &[String], folder: &Path) -> Table {
    let texts = |texts: &[String]| texts.iter().map(|text| literal(text)).collect::<Vec<_>>();
    let uses: Vec<_> = args.uses.iter().map(|name| literal(&source_of(name))).collect();
    let programs = texts(
        &command
            .first()
            .filter(|program| is_outside(program, folder))
            .into_iter()
            .chain(&args.program)
            .cloned()
            .collect::<Vec<_>>(),
    );
    let command = texts(command);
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
    if args.control {
        env.insert(control::SOCKET_VARIABLE.into(), control::SOCKET.into());
    }
    let workspace = literal(&args.workspace(folder).to_string_lossy());
    let mut scenario = toml! {
        use = uses
        env = env
        fake = fakes
        credential = credentials

        [sandbox]
        programs = programs
        forward_env = forwarded
        mounts = [{ from = ".", to = (workspace.as_str()) }]

        [[step]]
        name = "command"
        run = command
        cwd = (workspace.as_str())
        exit = "any"
    };
    settings::merge(&mut scenario, args.settings.clone().unwrap_or_default());
    scenario
}

impl Surroundings {
    /// Where the current folder is in the sandbox. A test suite's reports and caches hold its path.
    fn workspace<'a>(&self, folder: &'a Path) -> &'a Path {
        if self.control { folder } else { Path::new(WORKSPACE) }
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

struct Ran {
    verdict: Verdict,
    signal: Option<i32>,
    /// The scopes that the command opened, and that fail the run, by name.
    failed_scopes: Vec<(String, Verdict)>,
}

impl Attached {
    /// Runs a scenario with its last step on the caller's stdio. Also returns the signal that interrupted it.
    pub fn run(&self, scenario: Scenario) -> Result<(Verdict, Option<i32>), Failure> {
        self.run_driven(scenario, None).map(|ran| (ran.verdict, ran.signal))
    }

    fn run_driven(
        &self,
        scenario: Scenario,
        driver: Option<Arc<dyn Driver>>,
    ) -> Result<Ran, Failure> {
        check_programs(std::slice::from_ref(&scenario))?;
        let options = Options {
            run_id: report::new_run_id(),
            seed: self.seed.unwrap_or_else(random_seed),
            timeout: Some(self.timeout.unwrap_or(NO_TIMEOUT)),
            skip_time: self.skip_time,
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
            let interrupt = Interrupt::watch_attached()?;
            // As a task it shares a thread with the tasks that it waits for.
            let running = tokio::spawn(run::run_driven(turn, driver, interrupt.token.clone()));
            Ok::<_, Failure>((running.await.map_err(Failure::engine)?, interrupt.signal()))
        })??;
        let verdict = record.verdict.clone();
        let failed = record.inner.iter().filter(|inner| inner.fails_the_run);
        let failed_scopes =
            failed.map(|it| (it.record.name.clone(), it.record.verdict.clone())).collect();
        reporter.finished(record)?;
        reporter.end(signal)?;
        Ok(Ran { verdict, signal, failed_scopes })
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
