//! The `latency` action.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{FaultedReply, NetworkAction};
use crate::actions::keys::{PEER, REQUEST, needed};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "latency",
    description: "The reply begins `duration` late.",
    targets: PEER,
    keys: &[&["duration"], REQUEST],
    build: |settings| {
        Ok(Action::network(Latency { duration: needed(settings.duration, "duration")? }))
    },
};

#[derive(Debug)]
struct Latency {
    duration: Duration,
}

impl NetworkAction for Latency {
    fn counts_requests(&self) -> bool {
        true
    }

    fn before_reply<'a>(&self, reply: &'a dyn FaultedReply) -> BoxFuture<'a, ()> {
        reply.record();
        reply.wait(Some(self.duration))
    }

    fn delays_every_turn(&self) -> bool {
        true
    }
}
