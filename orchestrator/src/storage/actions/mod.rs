//! What each storage action does.
//!
//! `crate::actions` has their keys and checks.
//! `errno`, `slow` and `read-only` are no more than their [`Verdict`]; the others have a file each.

pub mod aftermath;
pub mod fill;
pub mod full;
pub mod kill;
pub mod power_loss;
pub mod replace;
pub mod short_write;

use std::time::Duration;

use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

/// What becomes of one operation.
#[derive(Default)]
pub struct Verdict {
    /// They add up, and each counts only until its fault is healed.
    pub delays: Vec<(Duration, CancellationToken)>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Outcome {
    #[default]
    Proceed,
    /// Only this many bytes are written.
    Shorten(u64),
    Fail(Errno),
    /// It never returns.
    PowerOff,
}
