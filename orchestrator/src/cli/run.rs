//! `backlot run`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::{Interrupt, parse_duration, random_seed};
use crate::audit::Status;
use crate::carrier::{self, Backend, Partition};
use crate::exit::{Exit, Failure};
use crate::report::{self, Mode, Reporter, RunInfo, Totals};
use crate::run::{self, Options, Pace, Progress, Turn};
use crate::runtime::block_on;
use crate::sandbox::limits::Cgroups;
use crate::scenario::{self, Scenario, Selection};

#[derive(clap::Args)]
pub struct Args {
    /// Scenario files, and folders to search for *.scenario.toml
    #[arg(default_value = ".")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Run only the M-th of N shares of the selection; `merge` joins their results
    #[arg(long, value_name = "M/N")]
    partition: Option<Partition>,
    /// How many scenarios run at once [default: the number of processors]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Run each scenario this many times, each in a fresh world
    #[arg(long, value_name = "N")]
    repeat: Option<NonZeroU32>,
    /// Decides which matches a fault with a `probability` hits [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Start no more scenarios once one has failed
    #[arg(long)]
    fail_fast: bool,
    /// Use this in place of each scenario's own `timeout`, such as 90s
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// When everything waits, jump to the next deadline, as `skip = true` under [clock] does
    #[arg(long)]
    skip_time: bool,
    /// Copy every file that changed into the private results
    #[arg(long)]
    keep: bool,
    /// Exit with 0 even if some scenarios could not run here
    #[arg(long)]
    allow_not_run: bool,
    #[command(flatten)]
    live: run::live::Options,
    #[command(flatten)]
    report: report::Options,
    #[command(flatten)]
    carrier: carrier::Options,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let mut scenarios = scenario::load(&args.paths)?;
    let found = scenarios.len();
    scenarios.retain(|scenario| args.selection.includes(scenario));
    if scenarios.is_empty() {
        let why = if found == 0 {
            "no *.scenario.toml file was found".into()
        } else {
            format!("none of the {found} scenarios is selected")
        };
        return Err(Failure::rendered(Exit::NotRun, format!("nothing to run: {why}")));
    }
    // A partition that gets none of them still has results, which `merge` asks for.
    scenarios.retain(|scenario| args.partition.is_none_or(|share| share.holds(scenario.name())));
    scenario::check_programs(&scenarios)?;
    args.carrier.allow(&args.live).map_err(Failure::usage)?;
    Cgroups::remove_stale();
    block_on(async {
        let processors = || std::thread::available_parallelism().ok();
        let at_once = args.jobs.or_else(processors).map_or(1, NonZeroUsize::get);
        let repetitions = args.repeat.map_or(1, NonZeroU32::get) as usize;
        let total = scenarios.len().saturating_mul(repetitions);
        let backend = Backend::connect(&args.carrier, at_once.min(total)).await;
        let backend = backend.map_err(Failure::engine)?;
        let outcome = run_all(args, scenarios, backend.clone(), at_once, total).await;
        backend.shut_down().await;
        outcome
    })?
}

async fn run_all(
    args: Args,
    scenarios: Vec<Scenario>,
    backend: Backend,
    at_once: usize,
    total: usize,
) -> Result<Exit, Failure> {
    let interrupt = Interrupt::watch()?;
    let options = Options {
        run_id: report::new_run_id(),
        seed: args.seed.unwrap_or_else(random_seed),
        timeout: args.timeout,
        skip_time: args.skip_time,
        keep: args.keep,
        describe: true,
        live: args.live.clone(),
        ..Options::default()
    };
    let rerun_flags = args
        .timeout
        .map(|timeout| format!("--timeout={}ms", timeout.as_millis()))
        .into_iter()
        .chain(args.skip_time.then(|| "--skip-time".into()))
        .chain(args.carrier.rerun_flag())
        .chain(args.live.live.then(|| "--live".into()))
        .collect();
    let info = RunInfo {
        id: options.run_id.clone(),
        seed: options.seed,
        total,
        mode: Mode::Run,
        rerun_flags,
        partition: args.partition.map(Partition::numbers),
    };
    let reporter = Reporter::begin(&args.report, info)?;

    let stop = interrupt.token.child_token();
    let (sender, progress) = mpsc::channel(at_once.min(64));
    let (token, stop_on_failure) = (interrupt.token.clone(), args.fail_fast.then(|| stop.clone()));
    let run_one = move |turn| {
        let (backend, token, stop) = (backend.clone(), token.clone(), stop_on_failure.clone());
        async move {
            let record = backend.run(turn, token).await;
            let has_failed =
                matches!(record.verdict.status, Status::Failed | Status::Fixed | Status::Error);
            stop.iter().filter(|_| has_failed).for_each(|stop| stop.cancel());
            record
        }
    };
    // One job gives its results in order, and `--fail-fast` needs each verdict before it goes on.
    let pace = Pace { at_once, overlaps: at_once > 1 && !args.fail_fast };
    let running =
        run::schedule(turns(scenarios, args.repeat, options), pace, stop, sender, run_one);
    // Reporting blocks on files and the terminal, so it has a thread of its own.
    let reporting = tokio::task::spawn_blocking({
        let interrupt = interrupt.clone();
        move || report_all(reporter, progress, &interrupt)
    });
    running.await;
    let totals = reporting.await.map_err(Failure::engine)??;
    Ok(interrupt.signal().map_or_else(|| totals.exit(args.allow_not_run), Exit::Signal))
}

/// Each repetition has the next seed, so that `--seed` alone replays any one of them.
fn turns(
    scenarios: Vec<Scenario>,
    repeat: Option<NonZeroU32>,
    options: Options,
) -> impl Iterator<Item = Turn> {
    scenarios.into_iter().map(Arc::new).flat_map(move |scenario| {
        let options = options.clone();
        (0..repeat.map_or(1, NonZeroU32::get)).map(move |index| Turn {
            scenario: scenario.clone(),
            options: Options {
                seed: options.seed.wrapping_add(index.into()),
                repetition: repeat.map(|_| index + 1),
                ..options.clone()
            },
        })
    })
}

fn report_all(
    mut reporter: Reporter,
    mut progress: mpsc::Receiver<Progress>,
    interrupt: &Interrupt,
) -> Result<Totals, report::Error> {
    let reported =
        std::iter::from_fn(|| progress.blocking_recv()).try_for_each(|progress| match progress {
            Progress::Started(name) => {
                reporter.started(&name);
                Ok(())
            }
            Progress::Finished(record) => reporter.finished(*record),
        });
    // Results that cannot be stored are not worth waiting for, but a summary may still fit.
    if reported.is_err() {
        interrupt.token.cancel();
    }
    let totals = reporter.end(interrupt.signal());
    reported.and(totals)
}
