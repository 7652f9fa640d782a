//! Chooses the trials that there is a budget for, and runs them side by side.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

use super::Settings;
use super::outcome::Outcome;
use super::runner::Runner;
use super::subject::Trial;

/// A run that is slow to end is most likely waiting, so it makes room for another. This many
/// times `-j` may be under way.
const WAITING_ROOM: usize = 4;
/// To confirm a defect.
const MOST_RERUNS: usize = 2;
const SLOW_AFTER: Duration = Duration::from_millis(250);
/// How often progress is printed where there is no terminal to draw it on.
const LOG_EVERY: Duration = Duration::from_secs(15);

/// The outcome of each trial, in their order.
pub async fn run(trials: &[Trial<'_>], settings: &Settings, runner: &Runner) -> Vec<Outcome> {
    let mut chosen: Vec<_> = trials.iter().enumerate().collect();
    // Shuffled even without a budget: that makes the estimate good, and an interrupted sweep fair.
    chosen.sort_by_cached_key(|(_, trial)| {
        Sha256::digest(format!("{} {}", settings.seed, trial.name())).to_vec()
    });
    chosen.truncate(settings.max_runs.unwrap_or(usize::MAX));

    let mut progress = Progress::new(chosen.len());
    let began = Instant::now();
    let is_over = || {
        runner.is_interrupted() || settings.budget.is_some_and(|budget| began.elapsed() >= budget)
    };
    let slots = Semaphore::new(settings.jobs);
    let attempts = stream::iter(chosen)
        .map(async |(index, trial)| (index, attempt(trial, &slots, is_over, runner).await));
    let mut attempts = attempts.buffer_unordered(settings.jobs.saturating_mul(WAITING_ROOM));

    let mut outcomes = vec![Outcome::NotTried; trials.len()];
    while let Some((index, outcome)) = attempts.next().await {
        progress.advance();
        outcomes[index] = outcome;
    }
    progress.bar.finish_and_clear();
    outcomes
}

async fn attempt(
    trial: &Trial<'_>,
    slots: &Semaphore,
    is_over: impl Fn() -> bool,
    runner: &Runner,
) -> Outcome {
    let once = async |is_rerun: bool| {
        let slot = slots.acquire().await;
        if !is_rerun && is_over() {
            return Outcome::NotTried;
        }
        let script = trial.script();
        let mut run = std::pin::pin!(trial.run(&script, runner));
        let prompt =
            tokio::time::timeout(trial.subject.turnaround * 2 + SLOW_AFTER, &mut run).await;
        drop(slot);
        match prompt {
            Ok((outcome, _)) => outcome,
            Err(_) => run.await.0,
        }
    };
    let first = match once(false).await {
        // The point may depend on a race, which can go the other way next time.
        Outcome::Missed => once(true).await,
        outcome => outcome,
    };
    // One defect can show in two ways: a loop that prints ends at the output's limit or at the timeout.
    let mut shown: Vec<Outcome> = Vec::new();
    let mut latest = first;
    while latest.defect().is_some() && shown.len() < MOST_RERUNS {
        shown.push(latest);
        latest = once(true).await;
        let is_repeated = |it: &&Outcome| it.defect().is_some_and(|it| it.is_repeated_by(&latest));
        if let Some(confirmed) = shown.iter().find(is_repeated) {
            return confirmed.clone();
        }
    }
    match latest {
        Outcome::NotTried | Outcome::Error(_) => latest,
        _ if shown.is_empty() => latest,
        _ => Outcome::Unconfirmed,
    }
}

struct Progress {
    bar: ProgressBar,
    logged: Instant,
}

impl Progress {
    fn new(total: usize) -> Self {
        let style =
            ProgressStyle::with_template("{bar:30} {pos} of {len} faulted runs, about {eta} left");
        let bar = ProgressBar::new(total as u64)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.tick();
        Self { bar, logged: Instant::now() }
    }

    fn advance(&mut self) {
        self.bar.inc(1);
        if !std::io::stderr().is_terminal() && self.logged.elapsed() >= LOG_EVERY {
            self.logged = Instant::now();
            let (done, total) = (self.bar.position(), self.bar.length().unwrap_or(0));
            anstream::eprintln!(
                "{done} of {total} faulted runs, about {}s left",
                self.bar.eta().as_secs()
            );
        }
    }
}
