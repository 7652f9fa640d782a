//! The `fill` action.

use super::{FileOp, StorageAction};
use crate::actions::keys::{CHOOSE, FILE, refuse};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "fill",
    description: "The disk fills in the middle of a write, and stays full.",
    targets: FILE,
    keys: &[&["op"], CHOOSE],
    build: |settings| {
        let is_other = settings.ops.iter().any(|op| *op != FileOp::Write);
        refuse("op", is_other, "only a `write` can fill the disk")?;
        settings.ops = vec![FileOp::Write];
        Ok(Action::Storage(StorageAction::Fill))
    },
};
