//! A fault that was drawn for one reply: calls its action's hooks, and records what they do.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use backlot_netns::Frames;
use futures_util::future::BoxFuture;
use http::HeaderMap;
use tokio_util::sync::CancellationToken;

use super::delivery::OpenRequest;
use crate::actions::{FaultedReply, NetworkAction};
use crate::faults::Drawn;

pub(super) struct ReplyFault {
    pub action: Arc<dyn NetworkAction>,
    request: Arc<OpenRequest>,
    drawn: Drawn,
}

impl ReplyFault {
    /// `None` for a fault that is not aimed at the request's peer.
    pub fn new(request: &Arc<OpenRequest>, drawn: Drawn) -> Option<Self> {
        let action = Arc::clone(&request.origin.is_aim_of(&drawn.fault)?.action);
        Some(Self { action, request: Arc::clone(request), drawn })
    }

    pub async fn before_reply(&self) {
        self.action.before_reply(self).await;
    }

    pub fn head(&self, headers: &mut HeaderMap) -> ControlFlow<()> {
        self.action.head(headers, self)
    }

    pub fn frames(self, frames: Frames) -> Frames {
        Arc::clone(&self.action).frames(frames, Arc::new(self))
    }
}

impl FaultedReply for ReplyFault {
    fn healed(&self) -> CancellationToken {
        self.drawn.healed.clone()
    }

    fn clock(&self) -> backlot_clock::Clock {
        self.request.router.wiring.clock.clone()
    }

    fn record(&self) {
        self.request.struck_by(&self.drawn.fault);
    }

    fn record_loss(&self) {
        self.record();
        self.request.give_reply_back();
    }

    fn wait(&self, duration: Option<Duration>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let sleep = self.request.router.wiring.clock.sleep(duration.unwrap_or(Duration::MAX));
            self.drawn.healed.run_until_cancelled(sleep).await;
        })
    }

    fn block(&self, duration: Option<Duration>) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.record();
            let _blocked = self.request.blocked_by(&self.drawn.fault.name);
            self.wait(duration).await;
        })
    }
}
