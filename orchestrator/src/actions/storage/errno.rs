//! The `errno` action.

use super::StorageAction;
use crate::actions::keys::{CHOOSE, FILE, needed};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "errno",
    description: "The operation fails with `errno`.",
    targets: FILE,
    keys: &[&["op", "errno"], CHOOSE],
    build: |settings| {
        let errno = needed(settings.errno, "errno")?;
        needed(settings.ops.first(), "op")?;
        Ok(Action::Storage(StorageAction::Errno(errno)))
    },
};
