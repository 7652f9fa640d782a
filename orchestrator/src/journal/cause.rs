//! Whose doing an event is. That need not be the step under way: others run in the background.

use futures_util::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};

tokio::task_local! {
    static CURRENT: Cause;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    #[default]
    StepUnderWay,
    /// A process of the step with this index.
    Step(usize),
    /// Several steps were running and none could be singled out, so no rule for one step covers it.
    Unknown,
}

impl Cause {
    /// The cause that the running code works for.
    pub fn current() -> Self {
        CURRENT.try_with(|cause| *cause).unwrap_or_default()
    }

    pub fn is_step_under_way(&self) -> bool {
        *self == Self::StepUnderWay
    }

    pub fn step(self, under_way: Option<usize>) -> Option<usize> {
        match self {
            Self::StepUnderWay => under_way,
            Self::Step(step) => Some(step),
            Self::Unknown => None,
        }
    }

    /// Puts all that `work` records down to this cause.
    pub fn of<T>(self, work: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self, work)
    }

    /// As [`Self::of`], for each time that the future is polled, and for its drop.
    pub fn of_future<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }

    /// As [`Self::of`], for each time that the stream is polled.
    pub fn of_stream<S: Stream + Unpin>(self, items: S) -> impl Stream<Item = S::Item> {
        stream::unfold(items, move |mut items| {
            self.of_future(async move { Some((items.next().await?, items)) })
        })
    }
}
