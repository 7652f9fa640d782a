//! The `expire` action.

use backlot_fakes::Fake;

use super::{NetworkAction, Target};
use crate::actions::keys::{FAKE, REQUEST};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "expire",
    description: "The tokens that the fake has issued expire.",
    targets: FAKE,
    keys: &[REQUEST],
    build: |settings| {
        settings.refuse_forgetting_at_once()?;
        Ok(Action::network(Expire))
    },
};

#[derive(Debug)]
struct Expire;

impl NetworkAction for Expire {
    fn counts_requests(&self) -> bool {
        false
    }

    fn misfit(&self, target: &Target) -> Option<&'static str> {
        (!target.kind.descriptor().issues_tokens)
            .then_some("only `vertex` and `oauth` issue tokens")
    }

    fn forget(&self) -> Option<fn(&dyn Fake)> {
        Some(|fake| fake.expire())
    }
}
