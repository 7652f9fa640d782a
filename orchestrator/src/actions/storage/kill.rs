//! The `kill` action.

use super::StorageAction;
use crate::actions::keys::{CHOOSE, FILE, needed};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "kill",
    description: "The process that attempts the operation is killed.",
    targets: FILE,
    keys: &[&["op"], CHOOSE],
    build: |settings| {
        needed(settings.ops.first(), "op")?;
        Ok(Action::Storage(StorageAction::Kill))
    },
};
