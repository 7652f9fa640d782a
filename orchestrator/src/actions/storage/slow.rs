//! The `slow` action.

use super::StorageAction;
use crate::actions::keys::{CHOOSE, FILE, needed};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "slow",
    description: "The operation takes `duration` longer.",
    targets: FILE,
    keys: &[&["op", "duration"], CHOOSE],
    build: |settings| {
        let delay = needed(settings.duration, "duration")?;
        needed(settings.ops.first(), "op")?;
        Ok(Action::Storage(StorageAction::Slow(delay)))
    },
};
