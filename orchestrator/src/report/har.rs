//! A scenario's HTTP traffic as HAR 1.2, which browsers' network panels open.

use std::io::{self, Write};

use jiff::{SignedDuration, Timestamp};
use percent_encoding::percent_decode_str;
use serde::Serializer;
use serde_json::{Value, json};

use super::exchange::{Exchange, exchanges};
use crate::journal::network::{Content, Protocol};
use crate::journal::{Entry, Event, RunEvent};

const SHORTENED: &str = "only the start of the body was kept";

pub(super) fn has_traffic(journal: &[Entry]) -> bool {
    exchanges(journal).iter().any(Exchange::is_http)
}

/// One entry at a time: as a tree, thousands of them take hundreds of megabytes.
pub(super) fn write(journal: &[Entry], out: &mut impl Write) -> io::Result<()> {
    let began = journal.iter().find_map(|entry| match entry.event {
        Event::Run(RunEvent::Began { time }) => Some(time),
        _ => None,
    });
    let creator = json!({ "name": "backlot", "version": env!("CARGO_PKG_VERSION") });
    write!(out, r#"{{"log":{{"version":"1.2","creator":{creator},"entries":"#)?;
    let over_http = exchanges(journal).into_iter().filter(Exchange::is_http);
    let entries = over_http.map(|exchange| entry(&exchange, began.unwrap_or_default()));
    serde_json::Serializer::new(&mut *out).collect_seq(entries)?;
    writeln!(out, "}}}}")
}

fn entry(exchange: &Exchange, began: Timestamp) -> Value {
    let offset = SignedDuration::from_micros(exchange.began_us.cast_signed());
    let (wait, receive) = exchange.response.map_or((0, 0), |(ended_us, response)| {
        let whole = ended_us.saturating_sub(exchange.began_us) / 1000;
        (response.wait_ms, whole.saturating_sub(response.wait_ms))
    });
    json!({
        "startedDateTime": format!("{:.3}", began.checked_add(offset).unwrap_or(began)),
        "time": wait + receive,
        "request": request(exchange),
        "response": response(exchange),
        "cache": {},
        "timings": { "send": 0, "wait": wait, "receive": receive },
        "_id": exchange.request.id,
        "_fake": exchange.request.fake,
        "_end": exchange.response.map(|(_, response)| response.end),
    })
}

fn request(exchange: &Exchange) -> Value {
    let query = exchange.request.path.split_once('?').map_or("", |(_, query)| query);
    let decode =
        |part: &str| percent_decode_str(&part.replace('+', " ")).decode_utf8_lossy().into_owned();
    let pairs = query
        .split('&')
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let pairs: Vec<_> = pairs.map(|(name, value)| (decode(name), decode(value))).collect();
    let mut request = json!({
        "method": exchange.request.method,
        "url": exchange.url(),
        "httpVersion": version(exchange),
        "cookies": [],
        "headers": headers(exchange.sent),
        "queryString": named(&pairs),
        "headersSize": -1,
        "bodySize": exchange.request.bytes,
    });
    if exchange.request.bytes > 0 {
        // HAR has no `encoding` for a request, and keys of one's own start with an underscore.
        request["postData"] = body(exchange.sent, "_encoding");
    }
    request
}

fn response(exchange: &Exchange) -> Value {
    let response = exchange.response.map(|(_, response)| response);
    // Browsers write 0 for a request that got no answer.
    let status = response.and_then(|response| response.status).unwrap_or(0);
    let size = response.map_or(0, |response| response.bytes);
    let mut content = body(exchange.received, "encoding");
    content["size"] = size.into();
    json!({
        "status": status,
        "statusText": http::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason()).unwrap_or_default(),
        "httpVersion": version(exchange),
        "cookies": [],
        "headers": headers(exchange.received),
        "content": content,
        "redirectURL": header(exchange.received, "location"),
        "headersSize": -1,
        "bodySize": size,
    })
}

fn version(exchange: &Exchange) -> &'static str {
    if exchange.request.protocol == Protocol::Http2 { "HTTP/2" } else { "HTTP/1.1" }
}

fn body(content: Option<&Content>, encoding_key: &str) -> Value {
    let mut body = json!({ "mimeType": header(content, "content-type"), "text": content.map_or("", |content| &content.body) });
    if content.is_some_and(|content| content.base64) {
        body[encoding_key] = "base64".into();
    }
    if content.is_some_and(|content| content.shortened) {
        body["comment"] = SHORTENED.into();
    }
    body
}

fn header<'a>(content: Option<&'a Content>, wanted: &str) -> &'a str {
    let found = content.and_then(|content| {
        content.headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))
    });
    found.map_or("", |(_, value)| value)
}

fn headers(content: Option<&Content>) -> Value {
    named(content.map_or(&[], |content| &content.headers))
}

fn named(pairs: &[(String, String)]) -> Value {
    pairs.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect()
}
