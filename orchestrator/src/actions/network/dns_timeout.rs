//! The `dns-timeout` action.

use backlot_netns::LookupFault;

use super::{NetworkAction, Target};
use crate::actions::keys::{CHOOSE, PEER};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "dns-timeout",
    description: "A look-up gets no answer.",
    targets: PEER,
    keys: &[CHOOSE],
    build: |_| Ok(Action::network(DnsTimeout)),
};

#[derive(Debug)]
struct DnsTimeout;

impl NetworkAction for DnsTimeout {
    fn counts_requests(&self) -> bool {
        false
    }

    fn misfit(&self, target: &Target) -> Option<&'static str> {
        target.lacks_names()
    }

    fn look_up(&self, _is_steady: bool) -> Option<LookupFault> {
        Some(LookupFault::Silence)
    }
}
