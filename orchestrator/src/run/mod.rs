//! Runs scenarios.
//!
//! [`prepare`] gathers what a scenario needs from the caller's machine into a [`Job`].
//! [`execute`] takes a job through boot, steps and teardown to a [`Record`], here or in a carrier.
//! [`schedule`] does that for many at once.

mod boot;
mod engine;
pub mod faults;
pub mod forward;
mod job;
pub mod live;
pub mod process;
mod record;
mod schedule;
mod stage;
pub mod standin;
mod steps;
mod watchers;
pub mod world;

pub use engine::execute;
pub use job::{Job, Options, prepare};
pub use record::{KeptFile, Record};
pub use schedule::{Progress, Turn, run_natively, schedule};
pub use stage::Stage;
