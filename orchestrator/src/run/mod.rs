//! Runs scenarios, as a client of the engine.
//!
//! [`prepare`] gathers what a scenario needs from the caller's machine into a [`Job`].
//! [`execute`] takes a job through boot, steps and teardown to a [`Record`], here or in a carrier.
//! [`schedule`] does that for many at once.

mod copy_out;
mod driver;
mod execute;
mod job;
pub mod live;
mod lower;
mod record;
mod schedule;

pub use copy_out::CopyOut;
pub use driver::{Booted, Driver};
pub use execute::execute;
pub use job::{Job, NO_TIMEOUT, Options, prepare};
pub use lower::terms;
pub use record::{InnerRecord, Record};
pub use schedule::{Pace, Progress, Turn, run_driven, run_natively, schedule};
