//! A step's terminal: what it shows, and what is done to it.

mod cast;
mod display;
mod keyboard;

pub use display::Display;
pub use keyboard::Console;
pub(super) use keyboard::Keyboard;
