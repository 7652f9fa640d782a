//! The `blackhole` action.

use std::sync::Arc;

use backlot_netns::Frames;
use backlot_netns::fault;

use super::{Dial, FaultedReply, NetworkAction, START, Target};
use crate::actions::keys::{CHOOSE, PEER};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "blackhole",
    description: "Connections get no answer at all.",
    targets: PEER,
    keys: &[CHOOSE],
    build: |_| Ok(Action::network(Blackhole)),
};

#[derive(Debug)]
struct Blackhole;

impl NetworkAction for Blackhole {
    fn counts_requests(&self) -> bool {
        false
    }

    fn misfit(&self, target: &Target) -> Option<&'static str> {
        target.lacks_connections()
    }

    fn dial(&self) -> Option<Dial> {
        Some(Dial::Unanswered)
    }

    fn frames(&self, frames: Frames, reply: Arc<dyn FaultedReply>) -> Frames {
        fault::stall(frames, START, reply.healed(), async move { reply.block(None).await })
    }
}
