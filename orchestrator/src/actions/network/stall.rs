//! The `stall` action.

use std::sync::Arc;
use std::time::Duration;

use backlot_netns::Frames;
use backlot_netns::fault::{self, Cut};

use super::{FaultedReply, NetworkAction, START};
use crate::actions::keys::{CUT, PEER, REQUEST};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "stall",
    description: "The reply pauses for `duration`, or until the fault is healed.",
    targets: PEER,
    keys: &[CUT, &["duration"], REQUEST],
    build: |settings| Ok(Action::network(Stall { at: settings.cut, duration: settings.duration })),
};

#[derive(Debug)]
struct Stall {
    at: Option<Cut>,
    /// Without one, until healed.
    duration: Option<Duration>,
}

impl NetworkAction for Stall {
    fn counts_requests(&self) -> bool {
        true
    }

    fn cut(&self) -> Option<Cut> {
        self.at
    }

    fn frames(&self, frames: Frames, reply: Arc<dyn FaultedReply>) -> Frames {
        let (at, duration) = (self.at.unwrap_or(START), self.duration);
        fault::stall(frames, at, reply.healed(), async move { reply.block(duration).await })
    }
}
