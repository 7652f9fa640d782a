//! The `short-write` action.

use super::{FileOp, StorageAction};
use crate::actions::keys::{CHOOSE, FILE, refuse};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "short-write",
    description: "A write takes only some of its bytes. With `errno`, the next one fails.",
    targets: FILE,
    keys: &[&["op", "errno"], CHOOSE],
    build: |settings| {
        let is_other = settings.ops.iter().any(|op| *op != FileOp::Write);
        refuse("op", is_other, "only a `write` can be short")?;
        settings.ops = vec![FileOp::Write];
        Ok(Action::Storage(StorageAction::ShortWrite { then: settings.errno }))
    },
};
