//! Spellings of a secret, made by encoders that share no code with the scanner.

mod files;
mod masking;
mod nesting;
mod scanning;

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use proptest::test_runner::{Config, RngSeed};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::Encoding;

const KEY: &str = "sk-proj-Zq3/8vLw+Xn1~Tb5?Hd7Kc9>Mf2Rg4Ys6Ue0PaJi_Wo=";

fn seeded() -> Config {
    Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn zlib(data: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn zstd(data: &[u8]) -> Vec<u8> {
    compress_to_vec(data, CompressionLevel::Fastest)
}

/// `key` among text that makes compression worthwhile, so that it is not just stored.
fn padded(key: &str) -> Vec<u8> {
    let filler = "the quick brown fox, ".repeat(40);
    format!("{}{filler}{key}{filler}", &key[..key.floor_char_boundary(key.len() / 2)]).into_bytes()
}

fn wrap(text: &str, width: usize, line_break: &str) -> String {
    let lines: Vec<_> = text.as_bytes().chunks(width).map(String::from_utf8_lossy).collect();
    lines.join(line_break)
}

fn url(text: &str) -> String {
    percent_encode(text.as_bytes(), NON_ALPHANUMERIC).to_string()
}

fn json(text: &str) -> String {
    serde_json::to_string(text).unwrap().replace('/', "\\/").replace('=', "\\u003d")
}

/// Each uncompressed spelling of `key`, with `lead` other bytes before it.
fn spellings(key: &str, lead: usize) -> Vec<(Encoding, String)> {
    let text = format!("{}{key}.", ".".repeat(lead));
    let base64 = STANDARD.encode(&text);
    vec![
        (Encoding::Plain, text.clone()),
        (Encoding::UrlEncoded, url(&text)),
        (Encoding::UrlEncoded, url(&text).replace("%2F", "/").replace("%2B", "%2b")),
        (Encoding::UrlEncoded, url(&url(&text))),
        (Encoding::UrlEncoded, text.bytes().map(|byte| format!("%{byte:02X}")).collect()),
        (Encoding::JsonEscaped, json(&text)),
        (Encoding::JsonEscaped, json(&json(&text))),
        (Encoding::JsonEscaped, text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()),
        (Encoding::Hex, hex::encode(&text)),
        (Encoding::Hex, wrap(&hex::encode_upper(&text), 60, "\n")),
        (Encoding::Base64, URL_SAFE_NO_PAD.encode(&text)),
        (Encoding::Base64, wrap(&base64, 76, "\r\n")),
        (Encoding::Base64, json(&wrap(&base64, 64, "\n"))),
        (Encoding::Base64, url(&base64)),
        (Encoding::Base64, base64),
    ]
}

fn compressions(key: &str) -> Vec<(Encoding, Vec<u8>)> {
    let text = padded(key);
    vec![
        (Encoding::Gzip, gzip(&text)),
        (Encoding::Zlib, zlib(&text)),
        (Encoding::Zstd, zstd(&text)),
        (Encoding::Gzip, [gzip(b"an earlier member"), gzip(&text)].concat()),
        (Encoding::Gzip, gzip(&zstd(&text))),
        (Encoding::Gzip, gzip(STANDARD.encode(&text).as_bytes())),
    ]
}
