//! `backlot sweep`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use super::exec::{self, Surroundings};
use super::{Interrupt, parse_duration, random_seed};
use crate::carrier::{self, Backend, Partition};
use crate::exit::{Exit, Failure};
use crate::report::{self, Mode, Reporter, RunInfo};
use crate::run::Options;
use crate::runtime::block_on;
use crate::sandbox::limits::Cgroups;
use crate::scenario::{self, Scenario, Selection};
use crate::sweep::{self, Choice, Runner, Settings, Sweep};

#[derive(clap::Args)]
pub struct Args {
    /// Scenario files that pass, and folders to search for *.scenario.toml
    #[arg(required_unless_present = "command", conflicts_with_all = ["command", "surroundings", "expect"], value_name = "FILE")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Only these kinds or families of faults
    #[arg(long = "fault", value_name = "KIND", value_delimiter = ',')]
    faults: Vec<Choice>,
    /// How many runs are busy at once [default: the number of processors]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Only the Mth of N shares of the faulted runs
    #[arg(long, value_name = "M/N")]
    partition: Option<Partition>,
    /// Try only this many faulted runs, the most promising first
    #[arg(long, value_name = "N")]
    max_runs: Option<NonZeroUsize>,
    /// Start no faulted run after this long, such as 5m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    budget: Option<Duration>,
    /// Decides the order among equally promising runs [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Also a second fault in each recovery; and files must stay valid, and a second run must work
    #[arg(long)]
    deep: bool,
    /// Every point, not only the first, the last and a few of those that are alike
    #[arg(long)]
    all: bool,
    /// Do not skip time when everything waits
    #[arg(long)]
    real_time: bool,
    /// A run that takes longer hangs [default: the clock's limit; in real time, 10s and five times the clean run]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Exit with 0 even if some scenarios or faults could not be tried here
    #[arg(long)]
    allow_not_run: bool,
    /// Write results to DIR, replacing an earlier run there [default: .backlot/runs/ID]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also write the scenario of each defect to DIR, to be committed there
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    #[command(flatten)]
    carrier: carrier::Options,
    /// What it must print when it exits 0 [default: the last line that it prints without faults]
    #[arg(long, value_name = "TEXT", help_heading = "For a command", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    expect: Option<String>,
    #[command(flatten, next_help_heading = "For a command")]
    surroundings: Surroundings,
    /// A command to sweep in place of files, as `exec` would run it
    #[arg(last = true, value_name = "COMMAND", help_heading = None)]
    command: Vec<String>,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let folder = std::env::current_dir()
        .map_err(|error| Failure::usage(format!("cannot find the current folder: {error}")))?;
    if args.surroundings.control && args.carrier.rerun_flag().is_some() {
        return Err(Failure::usage("--control needs the native back end; give `--backend native`"));
    }
    let mut scenarios = match args.command.is_empty() {
        true => scenario::load(&args.paths)?,
        false => vec![exec::to_sweep(
            &args.surroundings,
            args.command.clone(),
            args.expect.as_deref(),
            &folder,
        )?],
    };
    let control = args.surroundings.control.then_some(folder);
    scenarios.retain(|scenario| args.selection.includes(scenario));
    scenario::check_programs(&scenarios)?;
    if scenarios.is_empty() {
        return Err(Failure::rendered(Exit::NotRun, "nothing to sweep: no scenario is selected"));
    }
    Cgroups::remove_stale();
    let jobs = args
        .jobs
        .or_else(|| std::thread::available_parallelism().ok())
        .map_or(1, NonZeroUsize::get);
    block_on(async {
        let backend = Backend::connect(&args.carrier, jobs).await.map_err(Failure::engine)?;
        let outcome = sweep_all(args, scenarios, backend.clone(), jobs, control).await;
        backend.shut_down().await;
        outcome
    })?
}

async fn sweep_all(
    args: Args,
    scenarios: Vec<Scenario>,
    backend: Backend,
    jobs: usize,
    control: Option<PathBuf>,
) -> Result<Exit, Failure> {
    let interrupt = Interrupt::watch()?;
    let settings = Settings {
        jobs,
        seed: args.seed.unwrap_or_else(random_seed),
        faults: args.faults,
        partition: args.partition,
        max_runs: args.max_runs.map(NonZeroUsize::get),
        budget: args.budget,
        patience: args.timeout,
        real_time: args.real_time,
        deep: args.deep,
        takes_all: args.all,
        learns_output: !args.command.is_empty() && args.expect.is_none(),
        save: args.save,
    };
    let options =
        Options { run_id: report::new_run_id(), seed: settings.seed, ..Options::default() };
    let info = RunInfo {
        id: options.run_id.clone(),
        seed: options.seed,
        mode: Mode::Sweep,
        rerun_flags: args.carrier.rerun_flag().into_iter().collect(),
        partition: args.partition.map(Partition::numbers),
        ..RunInfo::default()
    };
    let mut reporter =
        Reporter::begin(&report::Options { out: args.out, ..Default::default() }, info)?;
    let runner = Runner { backend, options, interrupt: interrupt.token.clone(), control };

    Sweep { settings: &settings, runner: &runner, reporter: &mut reporter }.run(&scenarios).await?;
    let folder = reporter.folder().map(|folder| report::text::line(&folder.to_string_lossy()));
    let totals = reporter.end(interrupt.signal())?;
    sweep::print(&format!("results: {}\n", folder.unwrap_or_default()));
    Ok(interrupt.signal().map_or_else(|| totals.exit(args.allow_not_run), Exit::Signal))
}
