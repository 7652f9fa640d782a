//! An emulated terminal: what it shows, what it answers, and what its keys send.
//!
//! `avt` keeps the screen. This crate adds what a test needs: the origin of each character in the
//! output, a transcript of rows that are gone, and answers to queries.

mod key;
mod queries;
mod screen;
mod text;

pub use key::Key;
pub use screen::{Lookout, Screen};
pub use text::Text;

use std::ops::RangeInclusive;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub cols: u16,
    pub rows: u16,
}

impl Size {
    /// Two columns hold the widest character.
    pub const COLS: RangeInclusive<u16> = 2..=1000;
    pub const ROWS: RangeInclusive<u16> = 1..=500;

    /// The nearest size that can be emulated. A terminal that knows no size reports zeros.
    fn usable(self) -> (usize, usize) {
        let Self { cols, rows } =
            if self.cols == 0 || self.rows == 0 { Self::default() } else { self };
        let fit = |value: u16, range: RangeInclusive<u16>| {
            usize::from(value.clamp(*range.start(), *range.end()))
        };
        (fit(cols, Self::COLS), fit(rows, Self::ROWS))
    }
}

impl Default for Size {
    fn default() -> Self {
        Self { cols: 80, rows: 24 }
    }
}
