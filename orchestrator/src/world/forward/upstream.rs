//! Passing a request on to a real server, and its response back.

use std::io;

use backlot_fakes::{Answer, BodyError, Broken, ErrorKind, Frame, RequestView};
use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use http::header::{CONNECTION, CONTENT_ENCODING, CONTENT_TYPE, COOKIE, HOST, TE};
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, Version};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

/// An event that is longer is passed on in pieces.
const LONGEST_EVENT: usize = 1 << 20;
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "expect",
    "http2-settings",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub type Body = BoxStream<'static, Result<Bytes, Broken>>;

/// Only the start of such a body was read.
pub fn refuse_oversized(view: &RequestView) -> Option<Answer> {
    let is_cut = view.body_error() == Some(&BodyError::TooLarge);
    is_cut.then(|| Answer::error(&ErrorKind::TooLarge.into()))
}

/// The request as HTTP/1.1, whichever version it came in.
pub fn for_next_hop(request: Request<Bytes>) -> Request<Bytes> {
    let (mut head, body) = request.into_parts();
    let takes_trailers = head.headers.get(TE).is_some_and(|it| it == "trailers");
    drop_hop_by_hop(&mut head.headers);
    if takes_trailers {
        head.headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    let authority = head.uri.authority().map(|it| HeaderValue::from_str(it.as_str()));
    if let Some(Ok(host)) = authority {
        head.headers.insert(HOST, host);
    }
    // HTTP/2 sends each cookie on a line of its own.
    let cookies: Vec<_> = head.headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if let (2.., Ok(joined)) = (cookies.len(), HeaderValue::from_bytes(&cookies.join(&b"; "[..]))) {
        head.headers.insert(COOKIE, joined);
    }
    // The target of a CONNECT is a host and a port.
    if head.method != Method::CONNECT {
        head.uri = head.uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
    }
    head.version = Version::HTTP_11;
    Request::from_parts(head, body)
}

/// One request on a connection of its own, which closes when the response is dropped.
pub async fn send(
    connection: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Bytes>,
) -> io::Result<Response<Body>> {
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(connection));
    let (mut sender, driver) = handshake.await.map_err(io::Error::other)?;
    // Its errors come out of the response as well.
    tokio::spawn(driver);
    let response = sender.send_request(request.map(Full::new)).await;
    Ok(response.map_err(io::Error::other)?.map(|body| {
        let chunks = body.into_data_stream();
        chunks.map_err(|error| Broken(error.to_string())).boxed()
    }))
}

pub fn answer(response: Response<Body>) -> Answer {
    let (mut head, body) = response.into_parts();
    drop_hop_by_hop(&mut head.headers);
    let frames = match framing(&head.headers) {
        _ if is_grpc(&head.headers) => super::grpc::messages(body),
        Some(event_length) => events(body, event_length),
        None => body.map_ok(Frame::plain).boxed(),
    };
    Answer { headers: head.headers, frames, ..Answer::empty(head.status) }
}

fn is_grpc(headers: &HeaderMap) -> bool {
    let media_type = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
    media_type.is_some_and(|it| it.split(['+', ';']).next() == Some("application/grpc"))
}

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let listed = headers.get(CONNECTION).and_then(|it| it.to_str().ok());
    let listed = listed.unwrap_or_default().to_owned();
    for name in listed.split(',').map(str::trim).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

/// Gives the length of the first event, once that is whole.
type EventLength = fn(&[u8]) -> Option<usize>;

fn framing(headers: &HeaderMap) -> Option<EventLength> {
    let media_type = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()?;
    match media_type.trim() {
        _ if headers.contains_key(CONTENT_ENCODING) => None,
        "text/event-stream" => Some(|bytes| {
            let mut line_ends = memchr::memchr_iter(b'\n', bytes).map(|at| at + 1);
            line_ends
                .find(|&end| bytes[..end].ends_with(b"\n\n") || bytes[..end].ends_with(b"\n\r\n"))
        }),
        "application/x-ndjson" | "application/jsonl" => {
            Some(|bytes| Some(memchr::memchr(b'\n', bytes)? + 1))
        }
        "application/vnd.amazon.eventstream" => Some(|bytes| {
            let length = u32::from_be_bytes(*bytes.first_chunk()?) as usize;
            (1..=bytes.len()).contains(&length).then_some(length)
        }),
        _ => None,
    }
}

/// One frame for each event, however the server cut its writes, so that `after_events` is exact.
fn events(body: Body, event_length: EventLength) -> backlot_fakes::Frames {
    let mut pending = BytesMut::new();
    let ended = body.map(Some).chain(stream::iter([None]));
    let frames = ended.flat_map(move |chunk| {
        let mut frames = Vec::new();
        if let Some(Ok(chunk)) = &chunk {
            pending.extend_from_slice(chunk);
            while let Some(length) = event_length(&pending) {
                frames.push(Ok(Frame::event(pending.split_to(length))));
            }
        }
        let goes_on = matches!(chunk, Some(Ok(_))) && pending.len() <= LONGEST_EVENT;
        if !goes_on && !pending.is_empty() {
            frames.push(Ok(Frame::plain(pending.split())));
        }
        frames.extend(chunk.and_then(Result::err).map(Err));
        stream::iter(frames)
    });
    frames.boxed()
}
