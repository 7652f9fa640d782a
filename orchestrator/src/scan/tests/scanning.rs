use flate2::write::DeflateEncoder;
use proptest::prelude::*;

use super::*;
use crate::scan::{Found, Scan, Scanner, Secret, Secrets};

fn secrets(value: &str) -> Secrets {
    [Secret::credential("key", value)].into_iter().collect()
}

fn scan_in_chunks(secrets: &Secrets, data: &[u8], size: usize) -> Scan {
    let mut scanner = Scanner::new(secrets);
    data.chunks(size).for_each(|chunk| scanner.feed(chunk));
    scanner.finish()
}

fn only(encoding: Encoding) -> Scan {
    Scan { found: vec![Found { name: "key".into(), encoding }], incomplete: None }
}

#[test]
fn each_spelling_is_found_wherever_a_line_or_a_chunk_ends() {
    let secrets = secrets(KEY);
    for lead in 0..60 {
        for (encoding, text) in spellings(KEY, lead) {
            for size in [lead + 1, usize::MAX] {
                assert_eq!(
                    scan_in_chunks(&secrets, text.as_bytes(), size),
                    only(encoding),
                    "{text}"
                );
            }
        }
    }
}

#[test]
fn a_match_is_found_across_the_border_of_two_large_chunks() {
    let secrets = secrets(KEY);
    let data = format!("{0}{KEY}{0}", " ".repeat(5000));
    for cut in 0..=KEY.len() {
        assert_eq!(scan_in_chunks(&secrets, data.as_bytes(), 5000 + cut), only(Encoding::Plain));
    }
}

#[test]
fn a_value_that_differs_in_one_place_is_not_found() {
    let secrets = secrets(KEY);
    for (_, text) in spellings(&KEY.replace('Y', "y"), 1) {
        assert!(secrets.scan(text.as_bytes()).is_clean(), "{text}");
    }
}

#[test]
fn compressed_parts_are_found_among_other_data() {
    let secrets = secrets(KEY);
    for (encoding, compressed) in compressions(KEY) {
        let data = [b"header: x\r\n\r\n", &compressed[..], b"trailer"].concat();
        for size in [1, 2, 7, 14, usize::MAX] {
            assert_eq!(scan_in_chunks(&secrets, &data, size), only(encoding), "chunks of {size}");
        }
    }
}

#[test]
fn a_compressed_stream_that_was_cut_off_is_read_as_far_as_it_goes() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: String = (0..300_000).map(|_| random.lowercase()).collect();
    let text = [padded(KEY), noise.into_bytes()].concat();
    for (encoding, data) in [(Encoding::Gzip, gzip(&text)), (Encoding::Zstd, zstd(&text))] {
        assert_eq!(secrets(KEY).scan(&data[..data.len() - 1000]), only(encoding));
    }
}

#[test]
fn bare_deflate_is_read_when_announced() {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&padded(KEY)).unwrap();
    let mut scanner = Scanner::new(&secrets(KEY));
    scanner.expect(&[Encoding::Deflate]);
    scanner.feed(&encoder.finish().unwrap());
    assert_eq!(scanner.finish(), only(Encoding::Deflate));
}

#[test]
fn what_is_nested_too_deeply_is_not_called_clean() {
    let nested = (0..8).fold(padded(KEY), |data, _| gzip(&[&data[..], &[0; 2000]].concat()));
    let scan = secrets(KEY).scan(&nested);
    assert!(scan.incomplete.is_some_and(|reason| reason.contains("5 times")));
}

#[test]
fn a_dns_name_is_searched_without_case_or_dots() {
    let secrets = secrets(KEY);
    let labels = wrap(&hex::encode_upper(KEY), 63, ".");
    let name = format!("a.{labels}.example.com");
    assert_eq!(secrets.find_in_name(&name), [(only(Encoding::Hex).found.remove(0), &*labels)]);
    assert_eq!(secrets.find_in_name(&wrap(&KEY.to_lowercase(), 30, ".")).len(), 1);
    assert_eq!(secrets.find_in_name("sk-proj.example.com"), []);
}

#[test]
fn a_secret_added_in_mid_stream_is_looked_for() {
    let secrets = Secrets::default();
    let mut scanner = Scanner::new(&secrets);
    scanner.feed(b"before");
    secrets.add(Secret::credential("key", KEY));
    scanner.feed(KEY.as_bytes());
    assert_eq!(scanner.finish(), only(Encoding::Plain));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_value_is_found_plain_and_escaped(value in "[a-c0-9 %\\\\\"/\n+é中😀]{6,40}", size in 1..50usize) {
        let secrets = secrets(&value);
        let (quoted, form) = (serde_json::to_string(&value).unwrap(), url(&value).replace("%20", "+"));
        for text in [value.clone(), url(&value), form, quoted, STANDARD.encode(&value)] {
            prop_assert_eq!(scan_in_chunks(&secrets, text.as_bytes(), size).found.len(), 1, "{}", text);
        }
    }

    #[test]
    fn damaged_compressed_data_hides_nothing_after_it(at: usize, byte: u8, size in 1..400usize) {
        for (_, mut data) in compressions("another value altogether") {
            let at = at % data.len();
            data[at] = byte;
            data.extend(gzip(&padded(KEY)));
            prop_assert_eq!(scan_in_chunks(&secrets(KEY), &data, size).found.len(), 1);
        }
    }
}
