use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::*;
use crate::scan::{MaskedStream, Masker, Secret};

fn masker() -> Masker {
    let masker = Masker::default();
    masker.add(Secret::credential("key", KEY));
    masker
}

fn through(mut stream: MaskedStream, data: &[u8], size: usize) -> Vec<u8> {
    let mut output: Vec<u8> = data.chunks(size).flat_map(|chunk| stream.push(chunk)).collect();
    output.extend(stream.finish());
    output
}

#[test]
fn each_occurrence_gives_way_to_the_name() {
    let text = format!("a {KEY}{KEY} b {} sk-proj-", url(KEY));
    assert_eq!(
        masker().text(&text),
        "a [credential:key][credential:key] b [credential:key] sk-proj-"
    );
}

#[test]
fn a_stream_is_masked_the_same_however_it_is_cut() {
    let masker = masker();
    for (_, text) in (0..3).flat_map(|lead| spellings(KEY, lead)) {
        let whole = masker.text(&text);
        assert!(whole.contains("[credential:key]") && whole.len() < 50, "{whole}");
        for size in [1, 5, 33] {
            assert_eq!(through(masker.stream(), text.as_bytes(), size), whole.as_bytes(), "{text}");
        }
    }
}

#[test]
fn a_compressed_part_that_holds_a_secret_is_withheld() {
    let masker = masker();
    for (encoding, compressed) in compressions(KEY) {
        let data = [b"before ", &compressed[..], b" after"].concat();
        for size in [3, usize::MAX] {
            let masked = through(masker.stream(), &data, size);
            assert!(masker.secrets.scan(&masked).is_clean());
            let masked = String::from_utf8_lossy(&masked);
            assert!(masked.contains(&format!("[{encoding} data that holds key]")), "{masked}");
            assert!(
                masked.starts_with("before ") && masked.ends_with(" after") && masked.len() < 150
            );
        }
    }
}

#[test]
fn data_without_a_secret_passes_unchanged() {
    let data = [&gzip(&padded("nothing here"))[..], b"sk-proj-Zq3 %2 \\"].concat();
    for size in [1, 10, usize::MAX] {
        assert_eq!(through(masker().stream(), &data, size), data);
        assert_eq!(through(masker().live_stream(), &data, size), data);
    }
}

#[test]
fn a_live_stream_shows_a_prompt_at_once_and_still_hides_a_typed_key() {
    let mut stream = masker().live_stream();
    assert_eq!(stream.push(b"yes\n"), b"yes\n");
    assert_eq!(stream.push(b"100%"), b"100%");
    assert_eq!(through(stream, KEY.as_bytes(), 1), b"sk-[credential:key]");
}

#[test]
fn offsets_can_be_kept() {
    let text = format!("<{KEY}>");
    let masked = through(masker().same_length_stream(), text.as_bytes(), 7);
    assert_eq!(masked, format!("<{:*<1$}>", "[credential:key]", KEY.len()).as_bytes());
}

#[test]
fn a_short_value_is_left_alone() {
    let masker = Masker::default();
    masker.add(Secret::variable("CI", "true"));
    assert_eq!(masker.text("true"), "true");
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Event {
    Stdout { text: String, body: Bytes, raw: Vec<u8>, sizes: Vec<u32>, map: BTreeMap<String, u8> },
}

fn event(text: &str) -> Event {
    Event::Stdout {
        text: text.into(),
        body: Bytes::copy_from_slice(text.as_bytes()),
        raw: text.into(),
        sizes: vec![1, 1000],
        map: [(text.into(), 7)].into(),
    }
}

#[test]
fn strings_keys_and_bytes_of_a_value_are_masked() {
    let masked = masker().value(event(&format!("\"{KEY}\"\n"))).unwrap();
    assert_eq!(masked, event("\"[credential:key]\"\n"));
    assert_eq!(masker().value(KEY.as_bytes().to_vec()).unwrap(), b"[credential:key]");
}

#[test]
fn a_variable_that_equals_a_variant_name_does_not_break_the_value() {
    let masker = masker();
    masker.add(Secret::variable("LOG", "stdout"));
    assert_eq!(masker.value(event(KEY)).unwrap(), event("[credential:key]"));
}
