//! Chooses the trials that there is a budget for, and runs them side by side.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::outcome::{Defect, Outcome, Tried};
use super::runner::Runner;
use super::subject::Trial;
use super::{Settings, order};

/// A run that is slow to end is most likely waiting, so it makes room for another. This many
/// times `-j` may be under way.
const WAITING_ROOM: usize = 4;
/// To confirm a defect.
const MOST_RERUNS: usize = 2;
const SLOW_AFTER: Duration = Duration::from_millis(250);
/// How often progress is printed where there is no terminal to draw it on.
const LOG_EVERY: Duration = Duration::from_secs(15);

/// How many more trials may be begun, and until when.
#[derive(Clone, Copy)]
pub struct Budget {
    runs: Option<usize>,
    until: Option<Instant>,
}

pub struct Schedule<'a> {
    settings: &'a Settings,
    runner: &'a Runner,
    began: Instant,
    runs: usize,
    slots: Semaphore,
    /// The causes of the defects that a rerun has shown again.
    confirmed: Mutex<HashSet<String>>,
}

impl<'a> Schedule<'a> {
    pub fn new(settings: &'a Settings, runner: &'a Runner) -> Self {
        let slots = Semaphore::new(settings.jobs);
        Self {
            settings,
            runner,
            began: Instant::now(),
            runs: 0,
            slots,
            confirmed: Mutex::default(),
        }
    }

    /// What is left of the first so many thirds of the budget.
    pub fn budget(&self, thirds: u32) -> Budget {
        let share = |all: usize| all.saturating_mul(thirds as usize).div_ceil(3);
        Budget {
            runs: self.settings.max_runs.map(|all| share(all).saturating_sub(self.runs)),
            until: self.settings.budget.and_then(|all| self.began.checked_add(all / 3 * thirds)),
        }
    }

    /// Tries the worthiest of the trials that have no result yet.
    pub async fn run(&mut self, trials: &[Trial<'_>], results: &mut [Tried], budget: Budget) {
        let mut chosen = order::by_worth(trials, self.settings.seed);
        chosen.retain(|&index| matches!(results[index].outcome, Outcome::NotTried));
        chosen.truncate(budget.runs.unwrap_or(usize::MAX));
        self.runs += chosen.len();

        let (this, mut progress) = (&*self, Progress::new(chosen.len()));
        let attempts = stream::iter(chosen)
            .map(async |index| (index, this.attempt(&trials[index], budget).await));
        let mut attempts =
            attempts.buffer_unordered(this.settings.jobs.saturating_mul(WAITING_ROOM));
        while let Some((index, tried)) = attempts.next().await {
            progress.advance();
            results[index] = tried;
        }
        progress.bar.finish_and_clear();
    }

    async fn attempt(&self, trial: &Trial<'_>, budget: Budget) -> Tried {
        let mut latest = self.once(trial, budget.until).await;
        if matches!(latest.outcome, Outcome::Missed) {
            // The point may depend on a race, which can go the other way next time.
            latest = self.once(trial, None).await;
        }
        // One defect can show in two ways: a loop that prints ends at the output's limit or at the timeout.
        let mut shown: Vec<Defect> = Vec::new();
        while let Some(defect) = latest.outcome.defect() {
            let cause = trial.cause_of(defect);
            let is_repeat = shown.iter().any(|earlier| earlier.is_repeated_by(&latest.outcome));
            if is_repeat || self.confirmed.lock().contains(&cause) {
                self.confirmed.lock().insert(cause);
                return latest;
            }
            if shown.len() == MOST_RERUNS {
                break;
            }
            shown.push(defect.clone());
            latest = self.once(trial, None).await;
        }
        match latest.outcome {
            Outcome::NotTried | Outcome::Error(_) => latest,
            _ if shown.is_empty() => latest,
            _ => Tried { outcome: Outcome::Unconfirmed, ..Tried::default() },
        }
    }

    async fn once(&self, trial: &Trial<'_>, until: Option<Instant>) -> Tried {
        let slot = self.slots.acquire().await;
        if self.runner.is_interrupted() || until.is_some_and(|until| Instant::now() >= until) {
            return Tried::default();
        }
        let mut run = std::pin::pin!(trial.attempt(self.runner));
        // Where time is skipped, a run that takes long is busy.
        if trial.subject.patience.limit.is_none() {
            let usual = trial.subject.clean.turnaround * 2 + SLOW_AFTER;
            if let Ok(tried) = tokio::time::timeout(usual, &mut run).await {
                return tried;
            }
            drop(slot);
        }
        run.await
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
