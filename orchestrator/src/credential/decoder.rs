//! Decompressors that are pushed their input, and keep what they could read of damaged data.

mod zstd;

use flate2::{Decompress, FlushDecompress, Status};

use super::form::Encoding;
use zstd::Zstd;

const OUTPUT_CHUNK: usize = 32 << 10;

/// zip and gzip headers hold names and extra fields of up to 64 KiB each.
const MAX_HEADER: usize = 192 << 10;

/// Takes expanded bytes, or says why it takes no more.
pub(super) type Sink<'a> = dyn FnMut(&[u8]) -> Result<(), &'static str> + 'a;

pub(super) enum Progress {
    WantsMore,
    /// At its proper end, or where it stopped making sense.
    Ended {
        unused: usize,
    },
    GaveUp(&'static str),
}

pub(super) enum Decoder {
    Header { format: Encoding, seen: Vec<u8> },
    Deflate(Box<Decompress>),
    Zstd(Box<Zstd>),
}

/// What the first bytes of a compressed part say.
enum Header {
    Len(usize),
    CutOff,
    Invalid,
}

impl Decoder {
    pub(super) fn new(format: Encoding) -> Self {
        Self::Header { format, seen: Vec::new() }
    }

    pub(super) fn feed(&mut self, data: &[u8], sink: &mut Sink) -> Progress {
        match self {
            Self::Deflate(inflater) => inflate(inflater, data, sink),
            Self::Zstd(zstd) => zstd.feed(data, sink),
            Self::Header { format, seen } => {
                let (format, old) = (*format, seen.len());
                let joined = (old > 0).then(|| [seen, data].concat());
                let all = joined.as_deref().unwrap_or(data);
                match header(format, all) {
                    Header::Len(len) => self.begin(format, all.split_at(len), sink),
                    Header::CutOff if all.len() < MAX_HEADER => {
                        seen.extend_from_slice(data);
                        Progress::WantsMore
                    }
                    Header::CutOff | Header::Invalid => Progress::Ended { unused: data.len() },
                }
            }
        }
    }

    fn begin(
        &mut self,
        format: Encoding,
        (header, body): (&[u8], &[u8]),
        sink: &mut Sink,
    ) -> Progress {
        *self = if format == Encoding::Zstd {
            let Some(zstd) = Zstd::new(header) else {
                return Progress::Ended { unused: body.len() };
            };
            Self::Zstd(Box::new(zstd))
        } else {
            Self::Deflate(Box::new(Decompress::new(false)))
        };
        self.feed(body, sink)
    }

    /// Gives up what is still held back, for a part that was cut off.
    pub(super) fn flush(&mut self, sink: &mut Sink) -> Result<(), &'static str> {
        match self {
            Self::Zstd(zstd) => zstd.flush(sink),
            Self::Header { .. } | Self::Deflate(_) => Ok(()),
        }
    }
}

fn header(format: Encoding, data: &[u8]) -> Header {
    let header = match format {
        Encoding::Gzip => gzip_header(data),
        Encoding::Zip => zip_header(data),
        Encoding::Zstd => zstd::header(data),
        Encoding::Zlib => Some(Header::Len(2)),
        _ => Some(Header::Len(0)),
    };
    match header {
        Some(Header::Len(len)) if len > data.len() => Header::CutOff,
        header => header.unwrap_or(Header::CutOff),
    }
}

fn little_endian(data: &[u8], at: usize) -> Option<usize> {
    Some(u16::from_le_bytes(*data.get(at..)?.first_chunk()?).into())
}

/// RFC 1952, section 2.3.
fn gzip_header(data: &[u8]) -> Option<Header> {
    const CHECKSUM: u8 = 2;
    const EXTRA: u8 = 4;
    const NAME: u8 = 8;
    const COMMENT: u8 = 16;
    let flags = *data.get(3)?;
    if flags >= 32 {
        return Some(Header::Invalid);
    }
    let mut len = 10;
    if flags & EXTRA != 0 {
        len += 2 + little_endian(data, len)?;
    }
    for text in [NAME, COMMENT] {
        if flags & text != 0 {
            len += memchr::memchr(0, data.get(len..)?)? + 1;
        }
    }
    Some(Header::Len(len + usize::from(flags & CHECKSUM)))
}

/// A member's local header. Stored members are plain text to the layer above.
fn zip_header(data: &[u8]) -> Option<Header> {
    const DEFLATED: usize = 8;
    if little_endian(data, 8)? != DEFLATED {
        return Some(Header::Invalid);
    }
    Some(Header::Len(30 + little_endian(data, 26)? + little_endian(data, 28)?))
}

fn inflate(inflater: &mut Decompress, mut data: &[u8], sink: &mut Sink) -> Progress {
    let mut output = [0; OUTPUT_CHUNK];
    loop {
        let before = (inflater.total_in(), inflater.total_out());
        let status = inflater.decompress(data, &mut output, FlushDecompress::None);
        let read = (inflater.total_in() - before.0) as usize;
        let written = (inflater.total_out() - before.1) as usize;
        data = &data[read..];
        if written > 0
            && let Err(reason) = sink(&output[..written])
        {
            return Progress::GaveUp(reason);
        }
        match status {
            Ok(Status::StreamEnd) | Err(_) => return Progress::Ended { unused: data.len() },
            Ok(_) if read == 0 && written == 0 => return Progress::WantsMore,
            Ok(_) => {}
        }
    }
}
