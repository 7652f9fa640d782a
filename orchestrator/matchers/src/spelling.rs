//! Other spellings of one text: without its escapes, or with the writer's case in header names.

use percent_encoding::percent_decode_str;

/// What becomes of the escapes of control characters, such as `\n`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Controls {
    Undone,
    /// For output and files, whose lines a check may count.
    Kept,
}

/// The text with the escapes of its JSON strings undone, and again for JSON inside those strings.
pub(super) fn json_readings(text: &str, controls: Controls) -> Vec<String> {
    if !text.contains('\\') {
        return Vec::new();
    }
    let once = |text: &str| unescape(text, controls, &|string| string);
    let twice = unescape(text, controls, &|string| once(&string));
    vec![once(text), twice]
}

/// Replaces the content of each JSON string by what it stands for, and keeps all else.
fn unescape(text: &str, controls: Controls, then: &dyn Fn(String) -> String) -> String {
    let mut plain = String::with_capacity(text.len());
    // A string ends on its own line, so a stray quote in a log spoils only that line.
    for mut rest in text.split_inclusive('\n') {
        while let Some(start) = rest.find('"') {
            let (before, quoted) = rest.split_at(start);
            let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
            let Some(Ok(string)) = strings.next() else {
                break;
            };
            plain.extend([before, "\""]);
            for letter in then(string).chars() {
                match letter.is_control() && controls == Controls::Kept {
                    true => plain.extend(letter.escape_default()),
                    false => plain.push(letter),
                }
            }
            plain.push('"');
            rest = quoted.get(strings.byte_offset()..).unwrap_or_default();
        }
        plain.push_str(rest);
    }
    plain
}

/// The text decoded as a path is, and as a form is, where `+` is a space.
pub fn percent_readings(text: &str) -> Vec<String> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    vec![decode(text), decode(&text.replace('+', " "))]
}

/// `name: value` lines with the names as `wanted` spells them, with and without the space.
pub(super) fn header_readings(lines: &str, wanted: &str) -> Vec<String> {
    let joined_by = |colon: &str| {
        let headers = lines.lines().filter_map(|line| line.split_once(": "));
        headers
            .map(|(name, value)| format!("{}{colon}{value}\n", name_as_in(wanted, name)))
            .collect()
    };
    vec![joined_by(": "), joined_by(":")]
}

/// A header's name, with each of its words in the case that `wanted` gives that word or its start.
pub(super) fn name_as_in(wanted: &str, name: &str) -> String {
    if let Some(start) = wanted.to_ascii_lowercase().find(name) {
        return wanted[start..start + name.len()].to_owned();
    }
    let respell = |word: &str| {
        let starts_word = |start: &&str| {
            word.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start))
        };
        let written = wanted.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let start = written.filter(starts_word).max_by_key(|start| start.len()).unwrap_or_default();
        [start, &word[start.len()..]].concat()
    };
    name.split('-').map(respell).collect::<Vec<_>>().join("-")
}
