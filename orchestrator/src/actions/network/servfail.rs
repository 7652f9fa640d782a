//! The `servfail` action.

use backlot_netns::LookupFault;

use super::{NetworkAction, Target};
use crate::actions::keys::{CHOOSE, PEER};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "servfail",
    description: "A look-up says that the name server has failed.",
    targets: PEER,
    keys: &[CHOOSE],
    build: |_| Ok(Action::network(Servfail)),
};

#[derive(Debug)]
struct Servfail;

impl NetworkAction for Servfail {
    fn counts_requests(&self) -> bool {
        false
    }

    fn misfit(&self, target: &Target) -> Option<&'static str> {
        target.lacks_names()
    }

    fn look_up(&self, _is_steady: bool) -> Option<LookupFault> {
        Some(LookupFault::ServerFailure)
    }
}
