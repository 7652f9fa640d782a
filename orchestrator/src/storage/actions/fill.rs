//! `fill`: a write uses up the last room, and from then on no file under the layer can grow.

use rustix::io::Errno;

use super::Outcome;
use crate::model::FileOp;
use crate::storage::operation::Operation;

/// The write that fills the disk gets half of the new space that it needs.
pub fn outcome(operation: &Operation) -> Outcome {
    with_room(operation, (operation.length - operation.allocated) / 2).unwrap_or_default()
}

/// What becomes of an operation if `room` bytes are left, unless those are enough.
pub fn with_room(operation: &Operation, room: u64) -> Option<Outcome> {
    let fitting = operation.allocated.saturating_add(room);
    if operation.length <= fitting {
        None
    } else if fitting == 0 || operation.kind != Some(FileOp::Write) {
        Some(Outcome::Fail(Errno::NOSPC))
    } else {
        Some(Outcome::Shorten(fitting))
    }
}
