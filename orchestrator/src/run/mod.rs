//! Runs scenarios.

pub mod faults;
pub mod forward;
pub mod live;
pub mod standin;
pub mod world;
