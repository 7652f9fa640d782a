//! The `slice` action.

use std::sync::Arc;
use std::time::Duration;

use backlot_netns::Frames;
use backlot_netns::fault;

use super::{FaultedReply, NetworkAction};
use crate::actions::keys::{PEER, REQUEST, refuse};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "slice",
    description: "The reply arrives in pieces of `size`, with `duration` between them.",
    targets: PEER,
    keys: &[&["size", "duration"], REQUEST],
    build: |settings| {
        let size = settings.size.unwrap_or(1);
        refuse("size", size == 0, "a piece has at least one byte")?;
        Ok(Action::network(Slice { size, pause: settings.duration }))
    },
};

#[derive(Debug)]
struct Slice {
    size: u64,
    pause: Option<Duration>,
}

impl NetworkAction for Slice {
    fn counts_requests(&self) -> bool {
        true
    }

    fn frames(&self, frames: Frames, reply: Arc<dyn FaultedReply>) -> Frames {
        reply.record();
        fault::slice(frames, self.size, self.pause, reply.healed(), reply.clock())
    }
}
