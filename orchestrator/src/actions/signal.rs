//! The `signal` action, which the engine carries out.

use super::keys::needed;
use super::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "signal",
    description: "The step's process is sent `signal`.",
    targets: &["step"],
    keys: &[&["signal", "group"]],
    build: |settings| {
        let signal = needed(settings.signal, "signal")?;
        Ok(Action::Signal { signal, group: settings.group.unwrap_or_default(), by_terminal: false })
    },
};
