//! The `reset` action.

use std::ops::ControlFlow;
use std::sync::Arc;

use backlot_netns::fault::Cut;
use backlot_netns::{Break, Frames};
use http::HeaderMap;

use super::{FaultedReply, NetworkAction, break_off};
use crate::actions::keys::{CUT, PEER, REQUEST};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "reset",
    description: "The connection is reset, before the reply or partway through it.",
    targets: PEER,
    keys: &[CUT, REQUEST],
    build: |settings| Ok(Action::network(Reset { at: settings.cut })),
};

#[derive(Debug)]
struct Reset {
    at: Option<Cut>,
}

impl NetworkAction for Reset {
    fn counts_requests(&self) -> bool {
        true
    }

    fn cut(&self) -> Option<Cut> {
        self.at
    }

    fn head(&self, _: &mut HeaderMap, reply: &dyn FaultedReply) -> ControlFlow<()> {
        if self.at.is_some() || reply.healed().is_cancelled() {
            return ControlFlow::Continue(());
        }
        reply.record_loss();
        ControlFlow::Break(())
    }

    fn frames(&self, frames: Frames, reply: Arc<dyn FaultedReply>) -> Frames {
        break_off(frames, self.at, Break::Reset, reply)
    }
}
