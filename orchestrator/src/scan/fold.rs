//! Reads what a format puts between two pieces of a long line that it has wrapped.
//!
//! One grammar covers PEM and MIME, YAML, LDIF, iCalendar and mail headers, quoted-printable,
//! backslash continuation, joined string literals, comments, quoted mail and a terminal's boxes.

use super::escape::{self, Escape};

/// Deep indentation, or the padding of a wide box.
pub(super) const MAX_FOLD: usize = 200;

pub(super) enum Fold {
    Len(usize),
    /// The text ends inside what may be a fold.
    CutOff,
    None,
}

/// What the caller knows about the text around a fold.
#[derive(Clone, Copy)]
pub(super) struct Context {
    /// The symbol that follows the fold, which settles whether a `#` or `>` is part of it.
    pub wanted: Option<u8>,
    /// Whether spaces alone are a fold, as they are once YAML or a header has been unfolded.
    pub spaces_suffice: bool,
}

/// Reads the fold at the start of `text`.
pub(super) fn read(text: &[u8], context: Context) -> Fold {
    measure(text, context).unwrap_or(Fold::CutOff)
}

/// `None` when the text runs out.
fn measure(text: &[u8], context: Context) -> Option<Fold> {
    let (mut at, mut has_break, mut quotes) = (0, false, 0);
    while at <= MAX_FOLD {
        let between_literals = quotes % 2 == 1;
        let is_whole =
            at > 0 && !between_literals && (has_break || quotes > 0 || context.spaces_suffice);
        let (byte, len) = unescaped(&text[at..])?;
        let rest = &text[at + len..];
        let next = || Some(unescaped(rest)?.0);
        let more = match byte {
            // A comment's mark. Without the space, these would be base64 symbols.
            b'/' | b'-' if has_break && *rest.first()? == byte && *rest.get(1)? == b' ' => Some(1),
            _ if is_whole && context.wanted == Some(byte) => None,
            b'\n' | b'\r' => {
                has_break = true;
                Some(0)
            }
            b' ' | b'\t' => Some(0),
            b'"' | b'\'' | b'`' => {
                quotes += 1;
                Some(0)
            }
            b'+' | b'.' | b',' | b'&' | b'|' | b'(' | b')' | b'_' | b'<' if between_literals => {
                Some(0)
            }
            b'b' | b'r' | b'f' | b'u' | b'L' if between_literals => {
                matches!(next()?, b'"' | b'\'').then_some(0)
            }
            // RFC 2047: `?=` ends one encoded word, and `=?utf-8?q?` begins the next.
            b'?' => (*rest.first()? == b'=').then_some(1),
            b'=' if is_whole && *rest.first()? == b'?' => encoded_word_start(rest)?,
            b'=' => matches!(next()?, b'\n' | b'\r').then_some(0),
            b'#' | b'>' | b'*' | b';' if has_break => Some(0),
            b'|' if at > 0 => Some(0),
            // Box-drawing characters in UTF-8.
            0xe2 => matches!(rest.first_chunk()?, [0x94 | 0x95, _]).then_some(2),
            0x1b => control_sequence(rest)?,
            _ => None,
        };
        match more {
            Some(more) => at += len + more,
            None => return Some(if is_whole { Fold::Len(at) } else { Fold::None }),
        }
    }
    Some(Fold::None)
}

/// The first byte that `text` stands for, and how long its spelling is. `None` if it is cut off.
pub(super) fn unescaped(text: &[u8]) -> Option<(u8, usize)> {
    let &first = text.first()?;
    if !matches!(first, b'%' | b'\\' | b'&') {
        return Some((first, 1));
    }
    match escape::read(text, 0) {
        Escape::Whole { meaning, len, .. } => Some((*meaning.as_bytes().first()?, len)),
        Escape::CutOff => None,
        Escape::None => Some((first, 1)),
    }
}

/// The length of `?charset?q?`.
fn encoded_word_start(text: &[u8]) -> Option<Option<usize>> {
    const LONGEST: usize = 24;
    let end = memchr::memchr_iter(b'?', &text[..text.len().min(LONGEST)]).nth(2);
    (end.is_some() || text.len() >= LONGEST).then_some(end.map(|end| end + 1))
}

/// The length of what follows the escape character in a colour or a move of the cursor.
fn control_sequence(text: &[u8]) -> Option<Option<usize>> {
    const LONGEST: usize = 40;
    if *text.first()? != b'[' {
        return Some(None);
    }
    let end = text.iter().take(LONGEST).position(u8::is_ascii_alphabetic);
    (end.is_some() || text.len() >= LONGEST).then_some(end.map(|end| end + 1))
}
