//! The `full` action.

use super::StorageAction;
use crate::actions::keys::FILE;
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "full",
    description: "The disk is full, but for `free` bytes.",
    targets: FILE,
    keys: &[&["free"]],
    build: |settings| Ok(Action::Storage(StorageAction::Full { free: settings.free.unwrap_or(0) })),
};
