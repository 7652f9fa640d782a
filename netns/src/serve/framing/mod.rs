//! Accounts for each byte of a connection.
//!
//! The libraries that parse a protocol drop whatever they have no use for, and do not say what
//! that was. So beside each runs a [`Framing`], which knows only where messages begin and end.
//! It skips what the parser hands on, and gives all else to a [`Leftover`].

mod dns;
mod http1;
mod http2;
mod tls;
mod websocket;

use std::io;

pub(super) use dns::Dns;
pub(super) use http1::Web;
pub(super) use tls::Records;

use super::leftover::Leftover;

pub(super) trait Framing {
    /// The next bytes that the client sent.
    fn follow(&mut self, bytes: &[u8]);

    /// The parser takes none of the bytes that follow.
    fn parser_stopped(&mut self) {}

    /// The stream could not be read.
    fn failed(&mut self, _: &io::Error) {}

    /// No more bytes will come.
    fn end(&mut self) {}
}

/// Raw TCP, all of which goes to the handler for as long as that listens.
pub(super) struct Relayed {
    leftover: Leftover,
    is_relayed: bool,
}

impl Relayed {
    pub fn new(leftover: Leftover) -> Self {
        Self { leftover, is_relayed: true }
    }
}

impl Framing for Relayed {
    fn follow(&mut self, bytes: &[u8]) {
        if !self.is_relayed {
            self.leftover.search(bytes);
        }
    }

    fn parser_stopped(&mut self) {
        self.is_relayed = false;
    }
}

/// Takes up to `wanted` bytes off the front, and counts them off.
fn take<'a>(bytes: &mut &'a [u8], wanted: &mut u64) -> &'a [u8] {
    let length = usize::try_from(*wanted).map_or(bytes.len(), |wanted| wanted.min(bytes.len()));
    *wanted -= length as u64;
    bytes.split_off(..length).unwrap_or_default()
}

/// Moves bytes to `header` until it has `length`, and says whether it has.
fn fill(header: &mut Vec<u8>, length: usize, bytes: &mut &[u8]) -> bool {
    let mut missing = length.saturating_sub(header.len()) as u64;
    header.extend(take(bytes, &mut missing));
    missing == 0
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}
