//! What the first bytes of a compressed part say. Each reader gives `None` for too few bytes.

use super::zstd;
use crate::scan::form::Encoding;
use crate::scan::signature::{self, Closed, Format};

pub(super) enum Header {
    /// The decoder's input begins after this many bytes.
    Len(usize),
    CutOff,
    Invalid,
    /// A valid header, of something that is not opened for this reason.
    Closed(&'static str),
}

pub(super) fn read(format: Format, data: &[u8]) -> Header {
    let header = match format {
        Format::Readable(Encoding::Gzip) => gzip(data),
        Format::Readable(Encoding::Zip) => zip(data),
        Format::Readable(Encoding::Zstd) => zstd::header(data),
        Format::Readable(Encoding::Bzip2) => bzip2(data),
        Format::Readable(Encoding::Zlib) => Some(Header::Len(2)),
        // HTTP asks for a zlib header, which some clients leave out.
        Format::Readable(Encoding::Deflate) => {
            data.get(..2).map(|start| Header::Len(if signature::is_zlib(start) { 2 } else { 0 }))
        }
        Format::Readable(_) => Some(Header::Len(0)),
        Format::Closed(Closed::SevenZip) => closed(is_seven_zip(data), "it holds a 7z archive"),
        Format::Closed(Closed::Rar) => closed(is_rar(data), "it holds a rar archive"),
        Format::Closed(Closed::Lz4) => closed(is_lz4(data), "it holds lz4 data"),
        Format::Closed(Closed::Other(reason)) => Some(Header::Closed(reason)),
    };
    match header {
        Some(Header::Len(len)) if len > data.len() => Header::CutOff,
        header => header.unwrap_or(Header::CutOff),
    }
}

fn closed(is_valid: Option<bool>, reason: &'static str) -> Option<Header> {
    Some(if is_valid? { Header::Closed(reason) } else { Header::Invalid })
}

fn u16_at(data: &[u8], at: usize) -> Option<usize> {
    Some(u16::from_le_bytes(*data.get(at..)?.first_chunk()?).into())
}

fn u32_at(data: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*data.get(at..)?.first_chunk()?))
}

fn crc32(data: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(data);
    crc.sum()
}

/// RFC 1952, section 2.3.
fn gzip(data: &[u8]) -> Option<Header> {
    const CHECKSUM: u8 = 2;
    const EXTRA: u8 = 4;
    const NAME: u8 = 8;
    const COMMENT: u8 = 16;
    let &[0x1f, 0x8b, 8, flags @ ..32, _, _, _, _, 0 | 2 | 4, _] = data.first_chunk()? else {
        return Some(Header::Invalid);
    };
    let mut len = 10;
    if flags & EXTRA != 0 {
        len += 2 + u16_at(data, len)?;
    }
    for text in [NAME, COMMENT] {
        if flags & text != 0 {
            len += memchr::memchr(0, data.get(len..)?)? + 1;
        }
    }
    Some(Header::Len(len + usize::from(flags & CHECKSUM)))
}

/// The block size, and the signature of the first block.
fn bzip2(data: &[u8]) -> Option<Header> {
    let is_valid = matches!(data.get(3)?, b'1'..=b'9') && data.get(4..10)? == b"1AY&SY";
    Some(if is_valid { Header::Len(0) } else { Header::Invalid })
}

/// A member's local header.
fn zip(data: &[u8]) -> Option<Header> {
    const ENCRYPTED: usize = 1;
    const DEFLATED: usize = 8;
    // Stored, bzip2, zstd and xz members are plain to the layer above, or have their own signature.
    const SEEN_ANYWAY: [usize; 4] = [0, 12, 93, 95];
    let (version, flags, method) = (u16_at(data, 4)?, u16_at(data, 6)?, u16_at(data, 8)?);
    let name_len = u16_at(data, 26)?;
    if method == DEFLATED && flags & ENCRYPTED == 0 {
        return Some(Header::Len(30 + name_len + u16_at(data, 28)?));
    }
    let reason = match method {
        _ if flags & ENCRYPTED != 0 => "it holds an encrypted zip member",
        _ if SEEN_ANYWAY.contains(&method) => return Some(Header::Invalid),
        _ => "it holds a zip member in a compression other than deflate, bzip2, xz or zstd",
    };
    let is_valid = (10..=63).contains(&(version & 0xff))
        && method <= 99
        && (1..=4096).contains(&name_len)
        && !data.get(30..30 + name_len)?.iter().any(u8::is_ascii_control);
    closed(Some(is_valid), reason)
}

fn is_seven_zip(data: &[u8]) -> Option<bool> {
    Some(u32_at(data, 8)? == crc32(data.get(12..32)?))
}

/// The first block has a checksum in version 5, and half of one before that.
fn is_rar(data: &[u8]) -> Option<bool> {
    Some(match data.get(6)? {
        0 => u16_at(data, 7)? == (crc32(data.get(9..20)?) & 0xffff) as usize,
        1 => u32_at(data, 8)? == crc32(data.get(12..13 + usize::from(*data.get(12)?))?),
        _ => false,
    })
}

/// The version, the reserved bits, and a first block that is no larger than the frame permits.
fn is_lz4(data: &[u8]) -> Option<bool> {
    let (flags, block) = (*data.get(4)?, *data.get(5)?);
    if flags & 0xc2 != 0x40 || block & 0xcf != 0x40 {
        return Some(false);
    }
    let first_block = 7 + usize::from(flags & 8) + 4 * usize::from(flags & 1);
    let size = u32_at(data, first_block)? & 0x7fff_ffff;
    Some((1..=1 << (8 + 2 * (block >> 4))).contains(&size))
}
