//! The `nxdomain` action.

use backlot_netns::LookupFault;

use super::{NetworkAction, Target};
use crate::actions::keys::{CHOOSE, PEER};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "nxdomain",
    description: "A look-up says that there is no such name.",
    targets: PEER,
    keys: &[CHOOSE],
    build: |_| Ok(Action::network(Nxdomain)),
};

#[derive(Debug)]
struct Nxdomain;

impl NetworkAction for Nxdomain {
    fn counts_requests(&self) -> bool {
        false
    }

    fn misfit(&self, target: &Target) -> Option<&'static str> {
        target.lacks_names()
    }

    fn look_up(&self, _is_steady: bool) -> Option<LookupFault> {
        Some(LookupFault::NoSuchName)
    }
}
