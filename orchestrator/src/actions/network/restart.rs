//! The `restart` action.

use backlot_fakes::Fake;

use super::{NetworkAction, Target};
use crate::actions::keys::{FAKE, REQUEST};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "restart",
    description: "The fake forgets its sessions.",
    targets: FAKE,
    keys: &[REQUEST],
    build: |settings| {
        settings.refuse_forgetting_at_once()?;
        Ok(Action::network(Restart))
    },
};

#[derive(Debug)]
struct Restart;

impl NetworkAction for Restart {
    fn counts_requests(&self) -> bool {
        false
    }

    fn misfit(&self, target: &Target) -> Option<&'static str> {
        target.kind.descriptor().cannot_restart
    }

    fn forget(&self) -> Option<fn(&dyn Fake)> {
        Some(|fake| fake.restart())
    }
}
