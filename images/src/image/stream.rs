//! Readers: decompression, and the bound on how much an image may expand to.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;

use flate2::bufread::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::contents::{Reader, invalid};

const LIMIT_VARIABLE: &str = "BACKLOT_IMAGE_LIMIT_MIB";
const DEFAULT_LIMIT_MIB: u64 = 64 << 10;
const BUFFER_BYTES: usize = 128 << 10;

enum Compression {
    Gzip,
    Zstd,
}

/// Media types are often wrong, and archives have none, so the first bytes decide.
fn compression(start: &[u8]) -> Option<Compression> {
    match start {
        [0x1f, 0x8b, ..] => Some(Compression::Gzip),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Compression::Zstd),
        _ => None,
    }
}

pub(super) fn is_compressed(file: &File) -> io::Result<bool> {
    let mut start = [0; 4];
    file.read_at(&mut start, 0)?;
    Ok(compression(&start).is_some())
}

/// Expands gzip and zstd, and passes anything else through.
pub fn decompressed(mut reader: Box<dyn Read>) -> io::Result<Box<dyn Read>> {
    let mut start = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut start)?;
    let compression = compression(&start);
    let source = BufReader::with_capacity(BUFFER_BYTES, io::Cursor::new(start).chain(reader));
    Ok(match compression {
        Some(Compression::Gzip) => Box::new(MultiGzDecoder::new(source)) as Reader,
        Some(Compression::Zstd) => Box::new(Zstd { source, frame: FrameDecoder::new() }),
        None => Box::new(source),
    })
}

/// ruzstd's own reader stops after one frame; a `zstd:chunked` layer has one for each file.
struct Zstd<R> {
    source: R,
    frame: FrameDecoder,
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            let step = if !self.frame.is_finished() {
                let block = BlockDecodingStrategy::UptoBlocks(1);
                self.frame.decode_blocks(&mut self.source, block).map(drop)
            } else if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.frame.reset(&mut self.source)
            };
            match step {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => {
                    io::copy(&mut (&mut self.source).take(length.into()), &mut io::sink())?;
                }
                other => other.map_err(|error| invalid(format!("bad zstd data: {error}")))?,
            }
        }
        self.frame.read(buffer)
    }
}

/// How many more bytes may be read or written.
pub(super) struct Budget {
    left: Cell<u64>,
    complaint: String,
}

impl Budget {
    pub fn new(bytes: u64, complaint: impl Into<String>) -> Self {
        Self { left: Cell::new(bytes), complaint: complaint.into() }
    }

    pub fn for_an_image() -> io::Result<Self> {
        let mib = match std::env::var(LIMIT_VARIABLE) {
            Ok(text) => {
                text.parse().map_err(|_| invalid(format!("{LIMIT_VARIABLE} is not a number")))?
            }
            Err(_) => DEFAULT_LIMIT_MIB,
        };
        let complaint =
            format!("it unpacks to more than {mib} MiB; {LIMIT_VARIABLE} raises the limit");
        Ok(Self::new(mib.saturating_mul(1 << 20), complaint))
    }

    pub fn spend(&self, bytes: u64) -> io::Result<()> {
        let left = self.left.get().checked_sub(bytes);
        self.left.set(left.ok_or_else(|| invalid(&self.complaint))?);
        Ok(())
    }

    pub fn refill(&self, bytes: u64) {
        self.left.set(bytes);
    }

    pub fn meter<R: Read>(&self, inner: R) -> Metered<'_, R> {
        Metered { inner, budget: self }
    }
}

pub(super) struct Metered<'a, R> {
    inner: R,
    budget: &'a Budget,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.budget.spend(count as u64)?;
        Ok(count)
    }
}
