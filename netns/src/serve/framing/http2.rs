//! The frames of HTTP/2, after the preface.

use std::collections::HashSet;

use super::{Leftover, big_endian, fill, take};
use crate::Limit;

const HEADER: usize = 9;
/// The default of `SETTINGS_MAX_FRAME_SIZE`, which the server keeps.
const LONGEST_FRAME: u64 = 1 << 14;
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const CONTINUATION: u8 = 9;
const PRIORITY_UPDATE: u8 = 0x10;
const END_STREAM: u8 = 0x1;
const PADDED: u8 = 0x8;
const STRAY: &str = "bytes that are not HTTP/2";

#[derive(Default)]
pub(super) struct Frames {
    header: Vec<u8>,
    /// Of the current frame.
    left: u64,
    payload: Payload,
    /// The streams on which a request's body may still come.
    open: HashSet<u64>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Payload {
    /// The parser hands it on as part of a request.
    #[default]
    Taken,
    Dropped,
    Stray,
    /// The frame makes no sense, so nothing says where the next one begins.
    Lost,
}

impl Frames {
    pub fn follow(&mut self, mut bytes: &[u8], is_parsed: bool, leftover: &mut Leftover) {
        while !bytes.is_empty() {
            if self.payload == Payload::Lost {
                return leftover.stray(STRAY, bytes);
            } else if self.left > 0 {
                let payload = take(&mut bytes, &mut self.left);
                match self.payload {
                    Payload::Taken if is_parsed => {}
                    Payload::Taken | Payload::Dropped => leftover.search(payload),
                    Payload::Stray | Payload::Lost => leftover.stray(STRAY, payload),
                }
            } else if fill(&mut self.header, HEADER, &mut bytes) {
                self.left = big_endian(&self.header[..3]);
                self.payload = self.begin_frame();
                if self.payload == Payload::Lost {
                    leftover.stray(STRAY, &self.header);
                }
                self.header.clear();
            }
        }
    }

    fn begin_frame(&mut self) -> Payload {
        let (kind, flags, stream) = (self.header[3], self.header[4], big_endian(&self.header[5..]));
        let was_open = self.open.contains(&stream);
        if kind == RST_STREAM || matches!(kind, DATA | HEADERS) && flags & END_STREAM != 0 {
            self.open.remove(&stream);
        } else if kind == HEADERS && self.open.len() < Limit::REQUESTS {
            self.open.insert(stream);
        }
        match kind {
            _ if self.left > LONGEST_FRAME => Payload::Lost,
            DATA if was_open && flags & PADDED == 0 => Payload::Taken,
            HEADERS if flags & PADDED == 0 => Payload::Taken,
            CONTINUATION => Payload::Taken,
            ..CONTINUATION | PRIORITY_UPDATE => Payload::Dropped,
            _ => Payload::Stray,
        }
    }

    pub fn end(&self, leftover: &mut Leftover) {
        // The length of a real frame starts with a zero.
        if self.header.first() != Some(&0) {
            leftover.stray(STRAY, &self.header);
        }
    }
}
