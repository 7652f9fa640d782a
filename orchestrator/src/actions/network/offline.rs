//! The `offline` action.

use std::sync::Arc;

use backlot_netns::{Break, Frames, LookupFault};

use super::{Dial, FaultedReply, NetworkAction, Target, break_off};
use crate::actions::keys::{CHOOSE, PEER};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "offline",
    description: "Look-ups fail, and the network is unreachable.",
    targets: PEER,
    keys: &[CHOOSE],
    build: |_| Ok(Action::network(Offline)),
};

#[derive(Debug)]
struct Offline;

impl NetworkAction for Offline {
    fn counts_requests(&self) -> bool {
        false
    }

    fn misfit(&self, target: &Target) -> Option<&'static str> {
        target.lacks_connections()
    }

    fn look_up(&self, is_steady: bool) -> Option<LookupFault> {
        // With `nth` or `probability` it counts connections alone.
        is_steady.then_some(LookupFault::ServerFailure)
    }

    fn dial(&self) -> Option<Dial> {
        Some(Dial::Unreachable)
    }

    fn frames(&self, frames: Frames, reply: Arc<dyn FaultedReply>) -> Frames {
        break_off(frames, None, Break::Reset, reply)
    }
}
