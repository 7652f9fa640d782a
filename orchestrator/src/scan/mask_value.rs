//! Masks every string and byte array of a serde value.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter};

use super::mask::Masker;

impl Masker {
    /// Returns `value` itself when it holds no secret, and otherwise a masked copy made through
    /// JSON (so fields that serde skips are lost).
    pub fn value<T: Serialize + DeserializeOwned>(&self, value: T) -> serde_json::Result<T> {
        if self.is_empty() {
            return Ok(value);
        }
        let mut flat = Vec::new();
        value.serialize(&mut serde_json::Serializer::with_formatter(&mut flat, Flat))?;
        if self.secrets.scan(&flat).is_clean() {
            return Ok(value);
        }
        let json = serde_json::to_vec(&value)?;
        // A forwarded `LOG=stdout` also matches field and variant names, which have to stay.
        serde_json::from_slice(&self.json(&json, |_| false)?)
            .or_else(|_| serde_json::from_slice(&self.json(&json, is_identifier)?))
    }

    /// Rewrites compact JSON token by token. A tree would take 72 bytes for each byte of a body.
    fn json(&self, mut json: &[u8], keep: fn(&str) -> bool) -> serde_json::Result<Vec<u8>> {
        let mut masked = Vec::with_capacity(json.len());
        while let Some((&first, rest)) = json.split_first() {
            if first == b'"'
                && let Some(text) = take::<String>(&mut json)
            {
                let shown = if keep(&text) { text.as_str().into() } else { self.text(&text) };
                serde_json::to_writer(&mut masked, &shown)?;
            } else if first == b'['
                && let Some(bytes) = take::<Vec<u8>>(&mut json)
            {
                serde_json::to_writer(&mut masked, &self.bytes(&bytes))?;
            } else {
                masked.push(first);
                json = rest;
            }
        }
        Ok(masked)
    }
}

fn take<T: DeserializeOwned>(json: &mut &[u8]) -> Option<T> {
    let mut values = serde_json::Deserializer::from_slice(json).into_iter();
    let value = values.next()?.ok()?;
    *json = &json[values.byte_offset()..];
    Some(value)
}

fn is_identifier(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'-'))
}

/// Writes strings and bytes as they are, so that one scan covers a whole value.
struct Flat;

impl Formatter for Flat {
    fn write_u8<W: io::Write + ?Sized>(&mut self, out: &mut W, byte: u8) -> io::Result<()> {
        out.write_all(&[byte])
    }

    fn write_byte_array<W: io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        bytes: &[u8],
    ) -> io::Result<()> {
        out.write_all(bytes)
    }

    fn begin_array_value<W: io::Write + ?Sized>(&mut self, _: &mut W, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn write_char_escape<W: io::Write + ?Sized>(
        &mut self,
        out: &mut W,
        escape: CharEscape,
    ) -> io::Result<()> {
        match escape {
            CharEscape::ReverseSolidus => out.write_all(b"\\"),
            // The scanner reads through the others.
            other => CompactFormatter.write_char_escape(out, other),
        }
    }
}
