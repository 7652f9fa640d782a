//! The `read-only` action.

use super::StorageAction;
use crate::actions::keys::FILE;
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "read-only",
    description: "Whatever needs write access fails with EROFS.",
    targets: FILE,
    keys: &[],
    build: |_| Ok(Action::Storage(StorageAction::ReadOnly)),
};
