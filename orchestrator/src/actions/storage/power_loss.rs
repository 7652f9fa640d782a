//! The `power-loss` action.

use super::StorageAction;
use crate::actions::keys::{CHOOSE, FILE, refuse};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "power-loss",
    description: "Every process dies, and what was not synced is lost.",
    targets: FILE,
    keys: &[&["op", "keep"], CHOOSE],
    build: |settings| {
        if settings.ops.is_empty() {
            let message = "say when the power goes: with `op`, `after` or an `inject` step";
            refuse("action", settings.is_armed_from_start, message)?;
            if let Some(&key) = settings.narrowed_by.first() {
                refuse(key, true, "without `op` there is nothing to choose among")?;
            }
        }
        Ok(Action::Storage(StorageAction::PowerLoss { keep_names: settings.keep_names }))
    },
};
