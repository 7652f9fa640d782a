//! HTTP bodies, whose `content-encoding` names compressions that have no signature.

use std::borrow::Cow;

use backlot_fakes::sigv4::without_chunk_headers;

use super::form::Encoding;
use super::mask::{Masker, label};
use super::scanner::{Scan, Scanner};
use super::secret::Secrets;

impl Secrets {
    /// Scans a body as it was sent. `codings` are its `content-encoding` headers, joined by commas.
    pub fn scan_body(&self, codings: &str, body: &[u8]) -> Scan {
        let (mut compressions, mut is_known, mut unframed) = (Vec::new(), true, None);
        for coding in codings.to_ascii_lowercase().split(',') {
            match coding.trim() {
                // Some clients name a character set here.
                "" | "identity" | "none" | "utf-8" | "utf8" => {}
                "aws-chunked" => unframed = without_chunk_headers(body),
                "gzip" | "x-gzip" => compressions.push(Encoding::Gzip),
                "deflate" => compressions.push(Encoding::Deflate),
                "zstd" => compressions.push(Encoding::Zstd),
                "br" => compressions.push(Encoding::Brotli),
                "xz" => compressions.push(Encoding::Xz),
                "bzip2" | "x-bzip2" => compressions.push(Encoding::Bzip2),
                _ => is_known = false,
            }
        }
        let mut scanner = Scanner::new(self);
        let content = unframed.as_deref().unwrap_or(body);
        if is_known && !content.is_empty() {
            scanner.expect(&compressions);
        }
        scanner.feed(content);
        let mut scan = scanner.finish();
        if unframed.is_some() {
            // Chunk headers and trailers. Compressed data looks damaged between them.
            scan.merge(Scan { incomplete: None, ..self.scan(body) });
        }
        if !is_known {
            scan.incomplete = Some(
                "a request's content-encoding is not gzip, deflate, br, zstd, xz or bzip2".into(),
            );
        }
        scan
    }
}

impl Masker {
    /// As `bytes`, for a body that may still be in its `content-encoding`.
    pub fn body<'a>(&self, codings: &str, body: &'a [u8]) -> Cow<'a, [u8]> {
        let masked = self.bytes(body);
        if codings.is_empty() {
            return masked;
        }
        let scan = self.secrets.scan_body(codings, &masked);
        if scan.found.is_empty() { masked } else { Cow::Owned(label(&scan).into_bytes()) }
    }
}
