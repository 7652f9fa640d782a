//! Decompressors that are pushed their input, and keep what they could read of damaged data.

mod header;
mod stream;
mod zstd;

use super::form::Encoding;
use super::signature::Format;
use header::Header;
use stream::Stream;
use zstd::Zstd;

/// zip and gzip headers hold names and extra fields of up to 64 KiB each.
const MAX_HEADER: usize = 192 << 10;

/// What is masked of a part that is not opened, and whose end is unknown.
const CLOSED_LEN: usize = 32;

/// Takes expanded bytes, or says why it takes no more.
pub(super) type Sink<'a> = dyn FnMut(&[u8]) -> Result<(), &'static str> + 'a;

/// `unused` counts the bytes at the end of the input that are no part of the compressed data.
pub(super) enum Progress {
    WantsMore,
    Ended {
        unused: usize,
    },
    /// What follows the signature is no header.
    Mistaken,
    /// It stopped making sense after a valid header.
    Damaged {
        unused: usize,
    },
    /// It has the valid header of something that is not opened.
    Closed {
        reason: &'static str,
        unused: usize,
    },
    GaveUp(&'static str),
}

pub(super) enum Decoder {
    Header { format: Format, seen: Vec<u8> },
    Stream(Stream),
    Zstd(Box<Zstd>),
    Closed(&'static str),
}

impl Decoder {
    pub(super) fn new(format: Format) -> Self {
        Self::Header { format, seen: Vec::new() }
    }

    pub(super) fn feed(&mut self, data: &[u8], sink: &mut Sink) -> Progress {
        match self {
            Self::Stream(stream) => stream.feed(data, sink),
            Self::Zstd(zstd) => zstd.feed(data, sink),
            Self::Closed(reason) => {
                Progress::Closed { reason, unused: data.len().saturating_sub(CLOSED_LEN) }
            }
            Self::Header { format, seen } => {
                let (format, old) = (*format, seen.len());
                let joined = (old > 0).then(|| [seen, data].concat());
                let all = joined.as_deref().unwrap_or(data);
                match (header::read(format, all), format) {
                    (Header::Len(len), Format::Readable(encoding)) => {
                        self.begin(encoding, all.split_at(len), sink)
                    }
                    (Header::Closed(reason), _) => {
                        *self = Self::Closed(reason);
                        self.feed(data, sink)
                    }
                    (Header::CutOff, _) if all.len() < MAX_HEADER => {
                        seen.extend_from_slice(data);
                        Progress::WantsMore
                    }
                    _ => Progress::Mistaken,
                }
            }
        }
    }

    fn begin(
        &mut self,
        encoding: Encoding,
        (header, body): (&[u8], &[u8]),
        sink: &mut Sink,
    ) -> Progress {
        *self = if encoding == Encoding::Zstd {
            let Some(zstd) = Zstd::new(header) else {
                return Progress::Mistaken;
            };
            Self::Zstd(Box::new(zstd))
        } else {
            Self::Stream(Stream::new(encoding))
        };
        self.feed(body, sink)
    }

    /// Gives up what is still held back, for a part that was cut off.
    pub(super) fn flush(&mut self, sink: &mut Sink) -> Result<(), &'static str> {
        match self {
            Self::Zstd(zstd) => zstd.flush(sink),
            Self::Header { .. } | Self::Stream(_) | Self::Closed(_) => Ok(()),
        }
    }
}
