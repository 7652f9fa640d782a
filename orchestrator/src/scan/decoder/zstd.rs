//! zstd frames (RFC 8878), fed to the decoder one block at a time.

use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::{Header, Progress, Sink};

const MAX_BLOCK: usize = 128 << 10;
const BLOCK_HEADER: usize = 3;
const SINGLE_SEGMENT: u8 = 0x20;

/// 32 MiB. The strongest ordinary level looks back 8 MiB.
const MAX_WINDOW_LOG: u32 = 25;

pub(super) fn header(data: &[u8]) -> Option<Header> {
    const RESERVED: u8 = 0x18;
    let &[0x28, 0xb5, 0x2f, 0xfd, descriptor] = data.first_chunk()? else {
        return Some(Header::Invalid);
    };
    if descriptor & RESERVED != 0 {
        return Some(Header::Invalid);
    }
    let single = usize::from(descriptor & SINGLE_SEGMENT != 0);
    // A frame that needs its dictionary then reads as damaged.
    let dictionary = [0, 1, 2, 4][usize::from(descriptor & 3)];
    let size = [single, 2, 4, 8][usize::from(descriptor >> 6)];
    Some(Header::Len(5 + (1 - single) + dictionary + size))
}

/// The power of two that holds the frame's window.
fn window_log(header: &[u8]) -> u32 {
    match header {
        [_, _, _, _, descriptor, size @ ..] if descriptor & SINGLE_SEGMENT != 0 => {
            let size = size.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
            u64::BITS - size.leading_zeros()
        }
        [_, _, _, _, _, window, ..] => 10 + u32::from(window >> 3) + u32::from(window & 7 != 0),
        _ => 0,
    }
}

/// The length of the block that `data` starts with.
fn block(data: &[u8]) -> Header {
    let Some(&[low, middle, high]) = data.first_chunk() else {
        return Header::CutOff;
    };
    let size = usize::from(low) >> 3 | usize::from(middle) << 5 | usize::from(high) << 13;
    match (low >> 1) & 3 {
        _ if size > MAX_BLOCK => Header::Invalid,
        0 | 2 => Header::Len(BLOCK_HEADER + size),
        1 => Header::Len(BLOCK_HEADER + 1),
        _ => Header::Invalid,
    }
}

pub(in crate::scan) struct Zstd {
    frame: FrameDecoder,
    /// The next block, until it is whole.
    block: Vec<u8>,
    /// The frame may look back further than the decoder does.
    narrowed: bool,
    has_forgotten: bool,
}

impl Zstd {
    /// The decoder gets a header of our own, with a bounded window and no checksum to wait for.
    pub(super) fn new(header: &[u8]) -> Option<Self> {
        let wanted = window_log(header);
        let window = (wanted.clamp(MAX_BLOCK.ilog2() + 1, MAX_WINDOW_LOG) as u8 - 10) << 3;
        let mut frame = FrameDecoder::new();
        frame.init(&[0x28, 0xb5, 0x2f, 0xfd, 0, window][..]).ok()?;
        Some(Self {
            frame,
            block: Vec::new(),
            narrowed: wanted > MAX_WINDOW_LOG,
            has_forgotten: false,
        })
    }

    pub(super) fn feed(&mut self, mut data: &[u8], sink: &mut Sink) -> Progress {
        while !self.frame.is_finished() {
            let missing = match block(&self.block) {
                Header::Len(len) => len - self.block.len(),
                Header::CutOff => BLOCK_HEADER - self.block.len(),
                Header::Invalid | Header::Closed(_) => {
                    return Progress::Damaged { unused: data.len() };
                }
            };
            if missing > 0 {
                if data.is_empty() {
                    return Progress::WantsMore;
                }
                let (head, rest) = data.split_at(data.len().min(missing));
                self.block.extend_from_slice(head);
                data = rest;
                continue;
            }
            match self.decode_block(sink) {
                Ok(true) => {}
                Ok(false) if self.narrowed && self.has_forgotten => {
                    return Progress::GaveUp("its zstd data looks back more than 32 MiB");
                }
                Ok(false) => return Progress::Damaged { unused: data.len() },
                Err(reason) => return Progress::GaveUp(reason),
            }
        }
        Progress::Ended { unused: data.len() }
    }

    /// Returns whether the block was valid.
    fn decode_block(&mut self, sink: &mut Sink) -> Result<bool, &'static str> {
        let decoded =
            self.frame.decode_blocks(&self.block[..], BlockDecodingStrategy::UptoBlocks(1));
        self.block.clear();
        if let Some(output) = self.frame.collect().filter(|output| !output.is_empty()) {
            self.has_forgotten = true;
            output.chunks(MAX_BLOCK).try_for_each(sink)?;
        }
        Ok(decoded.is_ok())
    }

    /// The decoder holds a window's worth of output back until it sees a last block.
    pub(super) fn flush(&mut self, sink: &mut Sink) -> Result<(), &'static str> {
        const EMPTY_LAST_BLOCK: [u8; BLOCK_HEADER] = [1, 0, 0];
        if !self.frame.is_finished() {
            self.block = EMPTY_LAST_BLOCK.to_vec();
            self.decode_block(sink)?;
        }
        Ok(())
    }
}
