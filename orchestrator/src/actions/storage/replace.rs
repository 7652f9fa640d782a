//! The `replace` action.

use super::StorageAction;
use crate::actions::keys::FILE;
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "replace",
    description: "Something else takes the place of the file until the fault is healed.",
    targets: FILE,
    keys: &[],
    build: |_| Ok(Action::Storage(StorageAction::Replace)),
};
