//! The `refuse` action.

use std::sync::Arc;

use backlot_netns::{Break, Frames};

use super::{Dial, FaultedReply, NetworkAction, Target, break_off};
use crate::actions::keys::{CHOOSE, PEER};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "refuse",
    description: "Connections are refused.",
    targets: PEER,
    keys: &[CHOOSE],
    build: |_| Ok(Action::network(Refuse)),
};

#[derive(Debug)]
struct Refuse;

impl NetworkAction for Refuse {
    fn counts_requests(&self) -> bool {
        false
    }

    fn misfit(&self, target: &Target) -> Option<&'static str> {
        target.lacks_connections()
    }

    fn dial(&self) -> Option<Dial> {
        Some(Dial::Refused)
    }

    fn frames(&self, frames: Frames, reply: Arc<dyn FaultedReply>) -> Frames {
        break_off(frames, None, Break::Reset, reply)
    }
}
