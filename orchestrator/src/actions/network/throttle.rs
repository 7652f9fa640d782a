//! The `throttle` action.

use std::sync::Arc;

use backlot_netns::Frames;
use backlot_netns::fault;

use super::{FaultedReply, NetworkAction};
use crate::actions::keys::{PEER, REQUEST, needed};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "throttle",
    description: "The reply arrives no faster than `rate`.",
    targets: PEER,
    keys: &[&["rate"], REQUEST],
    build: |settings| {
        Ok(Action::network(Throttle { bytes_per_second: needed(settings.rate, "rate")? }))
    },
};

#[derive(Debug)]
struct Throttle {
    bytes_per_second: u64,
}

impl NetworkAction for Throttle {
    fn counts_requests(&self) -> bool {
        true
    }

    fn frames(&self, frames: Frames, reply: Arc<dyn FaultedReply>) -> Frames {
        reply.record();
        fault::throttle(frames, self.bytes_per_second, reply.healed(), reply.clock())
    }
}
