//! Runs many scenarios, a fixed number at a time.

use std::future::Future;
use std::sync::Arc;

use futures_util::StreamExt;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::{Driver, Job, Options, Record, execute, prepare};
use crate::audit::Status;
use crate::sandbox::{Starting, make_sandboxes_ahead};
use crate::scenario::Scenario;

/// Sandboxes in teardown, beside those that run. Each still holds its files and namespaces.
const MOST_ENDING: usize = 4;

/// One run of one scenario.
#[derive(Clone)]
pub struct Turn {
    pub scenario: Arc<Scenario>,
    pub options: Options,
}

pub enum Progress {
    Started(String),
    Finished(Box<Record>),
}

impl Turn {
    /// An image may have to be pulled first, and Ctrl-C does not wait for that.
    pub async fn prepare(&self, interrupt: &CancellationToken) -> Result<Job, Box<Record>> {
        let Self { scenario, options } = self.clone();
        let preparing = tokio::task::spawn_blocking(|| prepare(scenario, options));
        let (status, reason) = match interrupt.run_until_cancelled(preparing).await {
            Some(Ok(prepared)) => return prepared,
            Some(Err(error)) => (Status::Error, format!("this is a bug in backlot: {error}")),
            None => (Status::NotRun, "backlot was interrupted".to_owned()),
        };
        Err(Box::new(self.without_running(status, reason)))
    }

    pub fn without_running(&self, status: Status, reason: impl Into<String>) -> Record {
        Record::without_running(&self.scenario, &self.options, status, reason.into())
    }
}

/// How many scenarios run at once.
#[derive(Clone, Copy)]
pub struct Pace {
    pub at_once: usize,
    /// Whether the next one may boot while another is still being torn down and judged.
    pub overlaps: bool,
}

/// Gives each turn to `run`, until `stop` is cancelled. Every turn ends in one record.
pub async fn schedule<F>(
    turns: impl IntoIterator<Item = Turn>,
    Pace { at_once, overlaps }: Pace,
    stop: CancellationToken,
    progress: mpsc::Sender<Progress>,
    run: impl Fn(Turn) -> F,
) where
    F: Future<Output = Record> + Send + 'static,
{
    let at_once = at_once.clamp(1, Semaphore::MAX_PERMITS);
    let places = Semaphore::new(at_once);
    let take = async |mut turn: Turn| {
        let place = places.acquire().await;
        // If nobody listens any more, the records are of no use to anybody.
        let record = if stop.is_cancelled() {
            turn.without_running(Status::NotRun, "the run was stopped before its turn")
        } else {
            let _ = progress.send(Progress::Started(turn.scenario.name().to_owned())).await;
            turn.options.tearing_down = CancellationToken::new();
            let mut running = tokio::spawn(run(turn.clone()));
            let finished = tokio::select! {
                finished = &mut running => finished,
                () = turn.options.tearing_down.cancelled() => {
                    drop(place);
                    running.await
                }
            };
            finished.unwrap_or_else(|error| {
                turn.without_running(Status::Error, format!("this is a bug in backlot: {error}"))
            })
        };
        let _ = progress.send(Progress::Finished(Box::new(record))).await;
    };
    let mut turns = turns.into_iter();
    let turns = std::iter::from_fn(|| {
        let turn = turns.next();
        let most_to_come = turns.size_hint().1.unwrap_or(usize::MAX);
        make_sandboxes_ahead(at_once.min(most_to_come));
        turn
    });
    let ending = if overlaps { at_once.min(MOST_ENDING) } else { 0 };
    futures_util::stream::iter(turns).for_each_concurrent(at_once + ending, take).await;
}

pub async fn run_natively(turn: Turn, interrupt: CancellationToken) -> Record {
    run_driven(turn, None, interrupt).await
}

pub async fn run_driven(
    turn: Turn,
    driver: Option<Arc<dyn Driver>>,
    interrupt: CancellationToken,
) -> Record {
    let starting = Starting::now();
    match turn.prepare(&interrupt).await {
        Ok(job) => execute(starting, job, driver, interrupt).await,
        Err(record) => *record,
    }
}
