//! The first bytes by which compressed data and archives are known.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::form::Encoding;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Readable(Encoding),
    /// Recognised, and not opened.
    Closed(Closed),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Closed {
    SevenZip,
    Rar,
    Lz4,
    /// Its signature alone is the evidence, so it counts only where a file begins.
    Other(&'static str),
}

const fn other(reason: &'static str) -> Format {
    Format::Closed(Closed::Other(reason))
}

const URL: Format = Format::Readable(Encoding::UrlEncoded);
const BACKSLASHES: Format = Format::Readable(Encoding::JsonEscaped);

const SIGNATURES: &[(&[u8], Format)] = &[
    (b"\x1f\x8b\x08", Format::Readable(Encoding::Gzip)),
    (b"\x28\xb5\x2f\xfd", Format::Readable(Encoding::Zstd)),
    (b"PK\x03\x04", Format::Readable(Encoding::Zip)),
    (b"\x78\x01", Format::Readable(Encoding::Zlib)),
    (b"\x78\x9c", Format::Readable(Encoding::Zlib)),
    (b"\x78\xda", Format::Readable(Encoding::Zlib)),
    (b"\xfd7zXZ\0", Format::Readable(Encoding::Xz)),
    (b"BZh91AY%", URL),
    (b"BZh", Format::Readable(Encoding::Bzip2)),
    // Compressed data in a URL or a form.
    (b"%1F%8B%08", URL),
    (b"%1f%8b%08", URL),
    (b"%28%B5", URL),
    (b"(%B5", URL),
    (b"PK%03%04", URL),
    (b"x%01", URL),
    (b"x%9C", URL),
    (b"x%9c", URL),
    (b"x%DA", URL),
    (b"x%da", URL),
    (b"%FD7zXZ", URL),
    (b"%fd7zXZ", URL),
    // Compressed data as Python and Rust print bytes.
    (br"\x1f\x8b\x08", BACKSLASHES),
    (br"(\xb5/\xfd", BACKSLASHES),
    (br"PK\x03\x04", BACKSLASHES),
    (br"x\x9c", BACKSLASHES),
    (br"x\xda", BACKSLASHES),
    (br"\xfd7zXZ", BACKSLASHES),
    (b"7z\xbc\xaf\x27\x1c", Format::Closed(Closed::SevenZip)),
    (b"Rar!\x1a\x07", Format::Closed(Closed::Rar)),
    (b"\x04\x22\x4d\x18", Format::Closed(Closed::Lz4)),
    (b"\x02\x21\x4c\x18", other("it holds lz4 data")),
    (b"LZIP\x01", other("it holds lzip data")),
    (b"\x89LZO\0\r\n\x1a\n", other("it holds lzop data")),
    (b"\xff\x06\0\0sNaPpY", other("it holds snappy data")),
    (b"MSCF\0\0\0\0", other("it holds a cabinet archive")),
];

/// One less than the longest signature.
pub(super) const OVERLAP: usize = 11;

static FINDER: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let signatures = SIGNATURES.iter().map(|(signature, _)| signature);
    AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(signatures).ok()
});

/// For a process whose children would otherwise each build the finder.
pub(super) fn prepare() {
    LazyLock::force(&FINDER);
}

pub(super) fn find(data: &[u8]) -> impl Iterator<Item = (Range<usize>, Format)> {
    let hits = FINDER.iter().flat_map(move |finder| finder.find_iter(data));
    hits.map(|hit| (hit.range(), SIGNATURES[hit.pattern().as_usize()].1))
}

/// The format, with the length of its signature, if that is too common in other data to be tried
/// anywhere but at the start of a stream.
pub(super) fn at_start(data: &[u8]) -> Option<(usize, Format)> {
    match data {
        [0x78, 0x01 | 0x9c | 0xda, ..] => None,
        _ if is_zlib(data) => Some((2, Format::Readable(Encoding::Zlib))),
        // The usual properties, a window that is a multiple of 64 KiB, and an unknown size.
        [0x5d, 0, 0, _, _, 0xff, 0xff, 0xff, 0xff, ..] => Some((9, other("it holds lzma data"))),
        [0x1f, 0x9d, 0x90, second, third, ..] if second.is_ascii() && third & 1 == 0 => {
            Some((5, other("it holds compress (.Z) data")))
        }
        [b'h', b's', b'q', b's', _, _, _, 0, ..] => Some((8, other("it holds a squashfs image"))),
        _ => None,
    }
}

pub(super) fn is_zlib(data: &[u8]) -> bool {
    matches!(*data, [method, flags, ..]
        if method & 0x8f == 0x08 && u16::from_be_bytes([method, flags]).is_multiple_of(31))
}
