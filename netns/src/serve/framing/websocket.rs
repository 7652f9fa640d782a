//! The frames of a WebSocket. Every payload is searched, because the parser hands on only whole
//! messages, and neither pings nor the reason for a close.

use super::{Leftover, big_endian, fill, take};

const IS_MASKED: u8 = 0x80;
const MASK_BYTES: usize = 4;
const STRAY: &str = "bytes that are no WebSocket frame";

#[derive(Default)]
pub(super) struct Frames {
    header: Vec<u8>,
    /// Of the current frame.
    left: u64,
    /// Turned so that it starts at the next byte of the payload.
    mask: [u8; MASK_BYTES],
    is_lost: bool,
}

impl Frames {
    pub fn follow(&mut self, mut bytes: &[u8], leftover: &mut Leftover) {
        while !bytes.is_empty() {
            if self.is_lost {
                return leftover.stray(STRAY, bytes);
            } else if self.left > 0 {
                let masked = take(&mut bytes, &mut self.left);
                let unmask = |(at, byte): (usize, &u8)| byte ^ self.mask[at % MASK_BYTES];
                leftover.search(&masked.iter().enumerate().map(unmask).collect::<Vec<_>>());
                self.mask.rotate_left(masked.len() % MASK_BYTES);
            } else if fill(&mut self.header, 2, &mut bytes) {
                self.read_header(&mut bytes, leftover);
            }
        }
    }

    fn read_header(&mut self, bytes: &mut &[u8], leftover: &mut Leftover) {
        let (opcode, length) = (self.header[0] & 0x7f, self.header[1] & !IS_MASKED);
        self.is_lost = !matches!(opcode, 0..=2 | 8..=10) || self.header[1] & IS_MASKED == 0;
        let mask_at = match length {
            126 => 4,
            127 => 10,
            _ => 2,
        };
        if self.is_lost {
            leftover.stray(STRAY, &self.header);
        } else if fill(&mut self.header, mask_at + MASK_BYTES, bytes) {
            let longer = &self.header[2..mask_at];
            self.left = if longer.is_empty() { length.into() } else { big_endian(longer) };
            self.mask.copy_from_slice(&self.header[mask_at..]);
            self.header.clear();
        }
    }
}
