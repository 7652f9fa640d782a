//! Whose doing an event is. That need not be the step under way: others run in the background.

use futures_util::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::model::{ScopeId, StepId};

tokio::task_local! {
    static CURRENT: Attribution;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    #[default]
    StepUnderWay,
    /// A process of the step with this index.
    Step(usize),
    /// No step started the process, or none could be singled out. No rule for one step covers it.
    Unknown,
}

impl Cause {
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
}

/// A cause, and the scope that is answerable for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attribution {
    pub scope: ScopeId,
    pub cause: Cause,
}

impl From<Option<StepId>> for Attribution {
    fn from(step: Option<StepId>) -> Self {
        match step {
            Some(step) => Self {
                scope: step.scope,
                cause: step.position().map_or(Cause::Unknown, Cause::Step),
            },
            None => Self { scope: ScopeId::ROOT, cause: Cause::Unknown },
        }
    }
}

impl Attribution {
    /// What the running code works for, if that has been said.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(|attribution| *attribution).ok()
    }

    /// Whichever step of `scope` is under way.
    pub fn to_scope(scope: ScopeId) -> Self {
        Self { scope, cause: Cause::StepUnderWay }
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
