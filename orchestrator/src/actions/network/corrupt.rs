//! The `corrupt` action.

use std::sync::Arc;

use backlot_netns::Frames;
use backlot_netns::fault::{self, Cut};

use super::{FaultedReply, NetworkAction, START};
use crate::actions::keys::{CUT, PEER, REQUEST};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "corrupt",
    description: "The body of the reply is damaged.",
    targets: PEER,
    keys: &[CUT, REQUEST],
    build: |settings| Ok(Action::network(Corrupt { at: settings.cut })),
};

#[derive(Debug)]
struct Corrupt {
    at: Option<Cut>,
}

impl NetworkAction for Corrupt {
    fn counts_requests(&self) -> bool {
        true
    }

    fn cut(&self) -> Option<Cut> {
        self.at
    }

    fn frames(&self, frames: Frames, reply: Arc<dyn FaultedReply>) -> Frames {
        fault::corrupt(frames, self.at.unwrap_or(START), reply.healed(), move || {
            reply.record_loss()
        })
    }
}
