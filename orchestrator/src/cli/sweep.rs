//! `backlot sweep`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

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
    #[arg(required = true, value_name = "FILE")]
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
    /// Try only a sample of this many faulted runs
    #[arg(long, value_name = "N")]
    max_runs: Option<NonZeroUsize>,
    /// Start no faulted run after this long, such as 5m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    budget: Option<Duration>,
    /// Decides the order of the runs, and so the sample [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A run that takes longer hangs [default: 10s and five times the clean run]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Exit with 0 even if some scenarios or faults could not be tried here
    #[arg(long)]
    allow_not_run: bool,
    /// Write results to DIR, replacing an earlier run there [default: .backlot/runs/ID]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    carrier: carrier::Options,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let mut scenarios = scenario::load(&args.paths)?;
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
        let outcome = sweep_all(args, scenarios, backend.clone(), jobs).await;
        backend.shut_down().await;
        outcome
    })?
}

async fn sweep_all(
    args: Args,
    scenarios: Vec<Scenario>,
    backend: Backend,
    jobs: usize,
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
    };
    let options =
        Options { run_id: report::new_run_id(), seed: settings.seed, ..Options::default() };
    let info = RunInfo {
        id: options.run_id.clone(),
        seed: options.seed,
        mode: Mode::Sweep,
        rerun_flags: args.carrier.rerun_flag().into_iter().collect(),
        ..RunInfo::default()
    };
    let mut reporter =
        Reporter::begin(&report::Options { out: args.out, ..Default::default() }, info)?;
    let runner = Runner { backend, options, interrupt: interrupt.token.clone() };

    Sweep { settings: &settings, runner: &runner, reporter: &mut reporter }.run(&scenarios).await?;
    let folder = reporter.folder().map(|folder| report::text::line(&folder.to_string_lossy()));
    let totals = reporter.end(interrupt.signal())?;
    sweep::print(&format!("results: {}\n", folder.unwrap_or_default()));
    Ok(interrupt.signal().map_or_else(|| totals.exit(args.allow_not_run), Exit::Signal))
}
