//! DNS over TCP.

use super::{Framing, Leftover};

const STRAY: &str = "bytes that are no DNS query";

pub(in crate::serve) struct Dns {
    leftover: Leftover,
    /// What has been read since the last message that parsed.
    unclaimed: Vec<u8>,
    is_parsed: bool,
}

impl Dns {
    pub fn new(leftover: Leftover) -> Self {
        Self { leftover, unclaimed: Vec::new(), is_parsed: true }
    }

    /// All that has been read so far was a message, and the handler has seen it.
    pub fn claim(&mut self) {
        self.unclaimed.clear();
    }
}

impl Framing for Dns {
    fn follow(&mut self, bytes: &[u8]) {
        match self.is_parsed {
            true => self.unclaimed.extend(bytes),
            false => self.leftover.stray(STRAY, bytes),
        }
    }

    fn parser_stopped(&mut self) {
        self.is_parsed = false;
        self.leftover.stray(STRAY, &std::mem::take(&mut self.unclaimed));
    }
}
