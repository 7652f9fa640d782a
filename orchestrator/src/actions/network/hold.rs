//! The `hold` action.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{FaultedReply, NetworkAction};
use crate::actions::keys::{PEER, REQUEST};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "hold",
    description: "The reply is held back for `duration`, or until the fault is healed.",
    targets: PEER,
    keys: &[&["duration"], REQUEST],
    build: |settings| Ok(Action::network(Hold { duration: settings.duration })),
};

#[derive(Debug)]
struct Hold {
    /// Without one, until healed.
    duration: Option<Duration>,
}

impl NetworkAction for Hold {
    fn counts_requests(&self) -> bool {
        true
    }

    fn before_reply<'a>(&self, reply: &'a dyn FaultedReply) -> BoxFuture<'a, ()> {
        reply.block(self.duration)
    }
}
