//! Amazon's binary framing for streams.

use serde_json::Value;

pub(super) const CONTENT_TYPE: &str = "application/vnd.amazon.eventstream";

/// The two lengths and the two checksums.
const OVERHEAD: usize = 16;
const STRING_HEADER: u8 = 7;

pub(super) fn is_exception(name: &str) -> bool {
    name.ends_with("Exception")
}

pub(super) fn frame(name: &str, payload: Value) -> Vec<u8> {
    let (message_type, name_header) = match is_exception(name) {
        true => ("exception", ":exception-type"),
        false => ("event", ":event-type"),
    };
    let mut headers = Vec::new();
    for (key, value) in [
        (name_header, name),
        (":content-type", "application/json"),
        (":message-type", message_type),
    ] {
        headers.push(key.len() as u8);
        headers.extend(key.as_bytes());
        headers.push(STRING_HEADER);
        headers.extend((value.len() as u16).to_be_bytes());
        headers.extend(value.as_bytes());
    }
    let payload = payload.to_string();
    let mut frame = Vec::new();
    frame.extend(((OVERHEAD + headers.len() + payload.len()) as u32).to_be_bytes());
    frame.extend((headers.len() as u32).to_be_bytes());
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend(headers);
    frame.extend(payload.as_bytes());
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}
