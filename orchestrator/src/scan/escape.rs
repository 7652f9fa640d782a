//! Reads one URL, backslash, HTML or quoted-printable escape.
//!
//! Encoders disagree about which characters to escape (`/` in PHP, `=` in Gson, `+` in .NET), so
//! no list of encoded spellings is complete. Escapes are undone one at a time while comparing.

use super::form::Encoding;

/// A string inside JSON inside JSON inside JSON has this many backslashes before each escape.
const MAX_BACKSLASHES: usize = 8;

/// What the start of some text turned out to be.
pub(super) enum Escape {
    /// `len` bytes that stand for `meaning`.
    Whole {
        meaning: Meaning,
        len: usize,
        encoding: Encoding,
    },
    /// The text ends inside what may be an escape.
    CutOff,
    None,
}

/// One byte, or one character in UTF-8.
pub(super) struct Meaning {
    bytes: [u8; 4],
    len: usize,
}

impl Meaning {
    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl From<u8> for Meaning {
    fn from(byte: u8) -> Self {
        Self { bytes: [byte, 0, 0, 0], len: 1 }
    }
}

impl From<char> for Meaning {
    fn from(character: char) -> Self {
        let mut bytes = [0; 4];
        let len = character.encode_utf8(&mut bytes).len();
        Self { bytes, len }
    }
}

/// Reads the escape at the start of `text`. `wanted` settles what is ambiguous: `%25` is a percent
/// sign or the start of a twice-encoded byte, and `\\` a backslash or the start of a deeper escape.
pub(super) fn read(text: &[u8], wanted: u8) -> Escape {
    let mut cursor = Cursor { text, at: 0, ran_out: false };
    let (meaning, encoding) = match cursor.next() {
        Some(b'%') => (cursor.percent(wanted), Encoding::UrlEncoded),
        Some(b'+') if wanted == b' ' => (Some(b' '.into()), Encoding::UrlEncoded),
        Some(b'\\') => (cursor.backslash(wanted), Encoding::JsonEscaped),
        Some(b'&') => (cursor.entity(), Encoding::HtmlEscaped),
        Some(b'=') => (cursor.hex_byte().map(Meaning::from), Encoding::QuotedPrintable),
        _ => return Escape::None,
    };
    match meaning {
        Some(meaning) => Escape::Whole { meaning, len: cursor.at, encoding },
        None if cursor.ran_out => Escape::CutOff,
        None => Escape::None,
    }
}

struct Cursor<'a> {
    text: &'a [u8],
    at: usize,
    ran_out: bool,
}

impl Cursor<'_> {
    fn next(&mut self) -> Option<u8> {
        let byte = self.text.get(self.at).copied();
        self.at += 1;
        self.ran_out |= byte.is_none();
        byte
    }

    fn hex_byte(&mut self) -> Option<u8> {
        let mut digit = || u8::try_from(char::from(self.next()?).to_digit(16)?).ok();
        Some(digit()? << 4 | digit()?)
    }

    fn utf16_unit(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes([self.hex_byte()?, self.hex_byte()?]))
    }

    fn after_backslashes(&mut self) -> Option<u8> {
        (0..MAX_BACKSLASHES).map_while(|_| self.next()).find(|&byte| byte != b'\\')
    }

    fn percent(&mut self, wanted: u8) -> Option<Meaning> {
        match self.hex_byte()? {
            b'%' if wanted != b'%' => self.hex_byte().map(Meaning::from),
            byte => Some(byte.into()),
        }
    }

    fn backslash(&mut self, wanted: u8) -> Option<Meaning> {
        let letter = if wanted == b'\\' { self.next()? } else { self.after_backslashes()? };
        let byte = match letter {
            b'u' => return self.character().map(Meaning::from),
            b'x' => self.hex_byte()?,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'b' => 0x08,
            b'f' => 0x0c,
            quoted if !quoted.is_ascii_alphanumeric() => quoted,
            _ => return None,
        };
        Some(byte.into())
    }

    fn entity(&mut self) -> Option<Meaning> {
        const LONGEST: usize = 9;
        let start = self.at;
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'#';
        let end = (0..LONGEST).map_while(|_| self.next()).find(|byte| !is_in_name(byte));
        end.filter(|&end| end == b';')?;
        let code = match str::from_utf8(&self.text[start..self.at - 1]).ok()? {
            "amp" => '&'.into(),
            "lt" => '<'.into(),
            "gt" => '>'.into(),
            "quot" => '"'.into(),
            "apos" => '\''.into(),
            name => match name.strip_prefix("#x") {
                Some(digits) => u32::from_str_radix(digits, 16).ok()?,
                None => name.strip_prefix('#')?.parse().ok()?,
            },
        };
        char::from_u32(code).map(Meaning::from)
    }

    fn character(&mut self) -> Option<char> {
        let first = self.utf16_unit()?;
        char::from_u32(first.into()).or_else(|| {
            self.after_backslashes().filter(|&letter| letter == b'u')?;
            char::decode_utf16([first, self.utf16_unit()?]).next()?.ok()
        })
    }
}
