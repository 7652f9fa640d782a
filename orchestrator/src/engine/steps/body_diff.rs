//! Shows how two request bodies differ.

use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;
use similar::TextDiff;

use crate::scan::Masker;

/// A longer line is broken at its words, so that the change is not lost in it.
const LONGEST_LINE: usize = 160;
/// After this the diff is still right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// A unified diff. JSON is compared with one value on each line, unless only its layout differs.
pub(super) fn body_diff(bodies: &[Bytes; 2], masker: &Masker) -> String {
    // Masked first: a secret that is broken over lines is not recognised.
    let texts =
        bodies.each_ref().map(|body| String::from_utf8_lossy(&masker.bytes(body)).into_owned());
    let as_json = |text: &String| Some(format!("{:#}", serde_json::from_str::<Value>(text).ok()?));
    let [expected, actual] = match texts.each_ref().map(as_json) {
        [Some(expected), Some(actual)] if expected != actual => [expected, actual],
        _ => texts,
    }
    .map(|text| in_short_lines(&text));
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(&expected, &actual);
    diff.unified_diff().context_radius(2).missing_newline_hint(false).to_string()
}

fn in_short_lines(text: &str) -> String {
    let shorten = |line: &str| match line.len() > LONGEST_LINE {
        true => line.split_inclusive([' ', '&', ',']).collect::<Vec<_>>().join("\n"),
        false => line.to_owned(),
    };
    text.split_inclusive('\n').map(shorten).collect()
}
