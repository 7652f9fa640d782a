//! `short-write`: half of the bytes are written, and `write` says so.

use super::Outcome;
use crate::storage::operation::Operation;

/// A write of one byte cannot be short: a result of 0 is no symptom of any real disk.
pub fn outcome(operation: &Operation) -> Option<Outcome> {
    (operation.length > 1).then_some(Outcome::Shorten(operation.length / 2))
}
