//! The spellings of one secret, and the comparison that recognises each through escapes and line breaks.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::{Deserialize, Serialize};

use super::escape::{self, Escape};
use super::fold::{self, Context, Fold};
use super::secret::Secret;

/// A shorter value with a space in it could be two ordinary words.
const MIN_LEN_FOR_SPACES: usize = 20;

/// How a secret was written where it was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Encoding {
    Plain,
    UrlEncoded,
    JsonEscaped,
    Hex,
    Base64,
    Gzip,
    Zlib,
    Deflate,
    Zip,
    Zstd,
    Xz,
    Bzip2,
    Brotli,
    HtmlEscaped,
    QuotedPrintable,
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plain => "plain",
            Self::UrlEncoded => "URL-encoded",
            Self::JsonEscaped => "JSON-escaped",
            Self::Hex => "hex",
            Self::Base64 => "base64",
            Self::Gzip => "gzip",
            Self::Zlib => "zlib",
            Self::Deflate => "deflate",
            Self::Zip => "zip",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Bzip2 => "bzip2",
            Self::Brotli => "brotli",
            Self::HtmlEscaped => "HTML-escaped",
            Self::QuotedPrintable => "quoted-printable",
        })
    }
}

/// One spelling of a secret: plain, hex, or base64 at one alignment.
pub(super) struct Form {
    pub secret: Arc<Secret>,
    pub encoding: Encoding,
    pub symbols: Vec<u8>,
}

/// How the start of some text compares with a form.
pub(super) enum Comparison {
    Whole {
        len: usize,
        encoding: Encoding,
    },
    /// The text ended after this many symbols had matched.
    CutOff {
        matched: usize,
    },
    Different,
}

impl Form {
    pub(super) fn all_of(secret: &Arc<Secret>) -> [Self; 5] {
        let value = secret.value();
        [
            (Encoding::Plain, value.to_vec()),
            (Encoding::Hex, hex::encode(value).into_bytes()),
            (Encoding::Base64, base64_after(0, value)),
            (Encoding::Base64, base64_after(1, value)),
            (Encoding::Base64, base64_after(2, value)),
        ]
        .map(|(encoding, symbols)| Self { secret: Arc::clone(secret), encoding, symbols })
    }

    pub(super) fn compare(&self, text: &[u8]) -> Comparison {
        // Also settles a value that itself looks escaped, such as `100%25`.
        if text.starts_with(&self.symbols) {
            return Comparison::Whole { len: self.symbols.len(), encoding: self.encoding };
        }
        match self.compare_unescaping(text) {
            Comparison::Different if self.symbols.starts_with(text) => {
                Comparison::CutOff { matched: text.len() }
            }
            comparison => comparison,
        }
    }

    fn compare_unescaping(&self, text: &[u8]) -> Comparison {
        let (mut at, mut matched) = (0, 0);
        let mut encoding = self.encoding;
        let mut may_fold = false;
        while let wanted @ [next, ..] = &self.symbols[matched..] {
            let rest @ [literal, ..] = &text[at..] else {
                return Comparison::CutOff { matched };
            };
            let is_literal = self.same(*next, *literal);
            match escape::read(rest, *next) {
                Escape::Whole { meaning, len, encoding: escaped }
                    if self.continues_with(wanted, meaning.as_bytes()) =>
                {
                    (at, matched, may_fold) = (at + len, matched + meaning.as_bytes().len(), true);
                    if encoding == Encoding::Plain {
                        encoding = escaped;
                    }
                    continue;
                }
                // A value may end in `=`, and the text with it.
                Escape::CutOff if !(is_literal && matches!(literal, b'=' | b'&')) => {
                    return Comparison::CutOff { matched };
                }
                _ => {}
            }
            if is_literal {
                (at, matched, may_fold) = (at + 1, matched + 1, true);
                continue;
            }
            let spaces_suffice = self.secret.value().len() >= MIN_LEN_FOR_SPACES;
            let context = Context { wanted: Some(*next), spaces_suffice };
            match if may_fold { fold::read(rest, context) } else { Fold::None } {
                Fold::Len(len) => (at, may_fold) = (at + len, false),
                Fold::CutOff => return Comparison::CutOff { matched },
                Fold::None => return Comparison::Different,
            }
        }
        Comparison::Whole { len: at, encoding }
    }

    /// A quick test that spares most calls of `compare`.
    pub(super) fn may_start_with(&self, byte: u8) -> bool {
        matches!(byte, b'%' | b'\\' | b'+')
            || self.symbols.first().is_some_and(|&first| self.same(first, byte))
    }

    fn continues_with(&self, wanted: &[u8], seen: &[u8]) -> bool {
        wanted.len() >= seen.len() && wanted.iter().zip(seen).all(|(&a, &b)| self.same(a, b))
    }

    fn same(&self, wanted: u8, seen: u8) -> bool {
        match (self.encoding, seen) {
            (Encoding::Hex, _) => wanted == seen.to_ascii_lowercase(),
            (Encoding::Base64, b'-') => wanted == b'+',
            (Encoding::Base64, b'_') => wanted == b'/',
            _ => wanted == seen,
        }
    }
}

/// The base64 symbols that `value` alone determines, when `lead` bytes of its group come before it.
fn base64_after(lead: usize, value: &[u8]) -> Vec<u8> {
    let padded = [&[0; 2][..lead], value].concat();
    let mut symbols = STANDARD_NO_PAD.encode(&padded).into_bytes();
    symbols.truncate(padded.len() * 8 / 6);
    symbols.split_off((lead * 8).div_ceil(6))
}
