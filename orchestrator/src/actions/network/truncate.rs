//! The `truncate` action.

use std::ops::ControlFlow;
use std::sync::Arc;

use backlot_netns::fault::Cut;
use backlot_netns::{Break, Frames};
use http::HeaderMap;
use http::header::CONTENT_LENGTH;

use super::{FaultedReply, NetworkAction, break_off};
use crate::actions::keys::{CUT, PEER, REQUEST};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "truncate",
    description: "The reply ends early, as if nothing were missing.",
    targets: PEER,
    keys: &[CUT, REQUEST],
    build: |settings| Ok(Action::network(Truncate { at: settings.cut })),
};

#[derive(Debug)]
struct Truncate {
    at: Option<Cut>,
}

impl NetworkAction for Truncate {
    fn counts_requests(&self) -> bool {
        true
    }

    fn cut(&self) -> Option<Cut> {
        self.at
    }

    fn head(&self, headers: &mut HeaderMap, _: &dyn FaultedReply) -> ControlFlow<()> {
        // With a length, a short body would be an error and not a clean end.
        headers.remove(CONTENT_LENGTH);
        ControlFlow::Continue(())
    }

    fn frames(&self, frames: Frames, reply: Arc<dyn FaultedReply>) -> Frames {
        break_off(frames, self.at, Break::Truncate, reply)
    }
}
