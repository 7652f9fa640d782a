//! The `offset` action, which the engine carries out.

use super::keys::{needed, refuse};
use super::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "offset",
    description: "The program's wall clock is ahead of the fakes' `by` this much, or behind it.",
    targets: &["clock"],
    keys: &[&["by"]],
    build: |settings| {
        let by = needed(settings.by, "by")?;
        refuse("by", by.is_zero(), "an offset of zero changes nothing")?;
        Ok(Action::ClockOffset(by))
    },
};
