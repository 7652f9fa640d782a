//! Faults on a reply in flight. Each takes [`Frames`](crate::Frames) and gives them back damaged.
//!
//! The faults that strike before there is a reply are in [`LookupFault`](crate::LookupFault),
//! [`DialFault`](crate::DialFault) and [`Flaw`](crate::trust::Flaw).

mod corrupt;
mod cut;
mod slice;
mod stall;
mod stop;
mod throttle;

pub use corrupt::corrupt;
pub use cut::Cut;
pub use slice::slice;
pub use stall::stall;
pub use stop::stop;
pub use throttle::throttle;

#[cfg(test)]
mod tests;
