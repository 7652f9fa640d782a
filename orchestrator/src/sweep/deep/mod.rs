//! What `--deep` adds: two invariants that nobody has to write, and a fault in the recovery.

mod invariants;
mod recovery;

pub use invariants::{AGAIN, Invariants};
pub use recovery::recovery_points;
