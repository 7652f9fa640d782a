//! Encodings inside encodings, and wrapped lines.

use proptest::prelude::*;

use super::*;
use crate::scan::{Masker, Scanner, Secret, Secrets};

const FOLDS: [&str; 14] = [
    "\n",
    "\r\n ",
    "\n                ",
    "\\\n    ",
    "=\r\n",
    "\"\n    \"",
    "\" +\n    \"",
    "'\n    + '",
    "\\n\",\n  \"",
    "\n# ",
    "\n// ",
    "&#13;\n",
    "?=\r\n =?utf-8?q?",
    " \x1b[0m│\n│\x1b[1m ",
];

fn secrets() -> Secrets {
    [Secret::credential("key", KEY)].into_iter().collect()
}

fn dump(data: &[u8]) -> String {
    let row = |(index, row): (usize, &[u8])| {
        let cells: Vec<_> = row.chunks(2).map(hex::encode).collect();
        let show = |&byte: &u8| if byte.is_ascii_graphic() { char::from(byte) } else { '.' };
        let column: String = row.iter().map(show).collect();
        format!("{:08x}: {:40} {column}\n", index * 16, cells.join(" "))
    };
    data.chunks(16).enumerate().map(row).collect()
}

fn encode(data: &[u8], (kind, fold, width): (usize, usize, usize)) -> Vec<u8> {
    let base64 = STANDARD.encode(data);
    match kind {
        0 => gzip(data),
        1 => zstd(data),
        2 => format!("GET /v1/{} HTTP", URL_SAFE_NO_PAD.encode(data)).into(),
        3 => format!("data: \"{}\"\n", wrap(&base64, width, FOLDS[fold])).into(),
        4 => format!("id={};", wrap(&hex::encode(data), width, FOLDS[fold])).into(),
        5 => json(&wrap(&base64, width, "\n")).into(),
        6 => url(&base64).into(),
        7 => format!("a={}&b", percent_encode(&gzip(data), NON_ALPHANUMERIC)).into(),
        _ => dump(data).into(),
    }
}

#[track_caller]
fn assert_found_and_masked(data: &[u8], size: usize) {
    let (secrets, shown) = (secrets(), String::from_utf8_lossy(data));
    let mut scanner = Scanner::new(&secrets);
    let mut stream = Masker { secrets: secrets.clone() }.stream();
    let mut masked = Vec::new();
    for chunk in data.chunks(size) {
        scanner.feed(chunk);
        masked.extend(stream.push(chunk));
    }
    masked.extend(stream.finish());
    let scan = scanner.finish();
    assert!(scan.holds("key") && scan.incomplete.is_none(), "{scan:?} in {shown}");
    let text = String::from_utf8_lossy(&masked);
    assert!(secrets.scan(&masked).found.is_empty() && text.contains("key]"), "{text}");
}

#[test]
fn a_key_is_found_and_masked_wherever_a_line_is_folded() {
    for fold in FOLDS {
        // An encoded word has to escape its question marks.
        for cut in
            (1..KEY.len()).filter(|&cut| !(fold.starts_with('?') && KEY[cut..].starts_with('?')))
        {
            let text = format!("key: \"{}{fold}{}\" end", &KEY[..cut], &KEY[cut..]);
            assert_found_and_masked(text.as_bytes(), cut);
        }
    }
}

#[test]
fn a_dump_is_masked_with_its_column_of_characters() {
    let text = format!("before\n{}after\n", dump(KEY.as_bytes()));
    let masked = Masker { secrets: secrets() }.text(&text).into_owned();
    assert_eq!(masked, "before\n00000000: [hex data that holds key]\nafter\n");
}

#[test]
fn base64_that_is_nested_too_deeply_is_not_called_clean() {
    let nested = (0..9).fold(KEY.to_owned(), |text, _| STANDARD.encode(text));
    let scan = secrets().scan(nested.as_bytes());
    assert!(scan.incomplete.is_some_and(|reason| reason.contains("6 times")));
}

#[test]
fn noise_and_mere_signatures_are_clean() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = |len| (0..len).map(|_| random.u8(..)).collect::<Vec<_>>();
    let mut data = noise(100);
    let signatures: [&[u8]; 8] = [
        b"7z\xbc\xaf\x27\x1c",
        b"Rar!\x1a\x07\x01\0",
        b"\x04\x22\x4d\x18",
        b"PK\x03\x04",
        b"\x1f\x8b\x08",
        b"\xfd7zXZ\0",
        b"BZh9",
        b"LZIP\x01",
    ];
    for signature in signatures.iter().cycle().take(800) {
        data.extend([signature, &noise(200)[..]].concat());
    }
    for data in [STANDARD.encode(&data).into(), gzip(&gzip(&data)), vec![b'3'; 100_000], data] {
        assert_eq!(secrets().scan(&data), Default::default());
    }
}

proptest! {
    #![proptest_config(Config { cases: 200, ..seeded() })]

    #[test]
    fn any_nesting_is_found_and_masked(
        layers in prop::collection::vec((0..9usize, 0..FOLDS.len(), 16..100usize), 1..4),
        lead in 0..40usize,
        size in prop_oneof![1..200usize, Just(usize::MAX)],
    ) {
        let plain = format!("{}{KEY}\n", ".".repeat(lead)).into_bytes();
        assert_found_and_masked(&layers.into_iter().fold(plain, |data, layer| encode(&data, layer)), size);
    }
}
