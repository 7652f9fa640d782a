//! What backlot knows of gRPC: where its messages end, and the statuses of its own.

use backlot_fakes::{Answer, ErrorKind, ErrorReply, Frame, Frames};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, HeaderValue, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::upstream::Body;

/// A flag for compression, and the length.
const PREFIX: usize = 5;
const ESCAPED_IN_MESSAGES: &AsciiSet = &CONTROLS.add(b'%');

/// Cuts the chunks where messages end, and makes each end an event. Nothing is held back, so a
/// message may have any size.
pub(super) fn messages(body: Body) -> Frames {
    let (mut prefix, mut left) = (Vec::with_capacity(PREFIX), 0);
    let frames = body.flat_map(move |chunk| {
        let mut chunk = match chunk {
            Ok(chunk) => chunk,
            Err(broken) => return stream::iter(vec![Err(broken)]),
        };
        let (mut frames, mut read) = (Vec::new(), 0);
        while read < chunk.len() {
            if prefix.len() < PREFIX {
                prefix.push(chunk[read]);
                left = prefix[1..].iter().fold(0, |length, byte| length << 8 | usize::from(*byte));
                read += 1;
            } else {
                let taken = left.min(chunk.len() - read);
                (left, read) = (left - taken, read + taken);
            }
            if prefix.len() == PREFIX && left == 0 {
                frames.push(Ok(Frame::event(chunk.split_to(std::mem::take(&mut read)))));
                prefix.clear();
            }
        }
        frames.extend((!chunk.is_empty()).then(|| Ok(Frame::plain(chunk))));
        stream::iter(frames)
    });
    frames.boxed()
}

pub(super) fn success() -> HeaderMap {
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", HeaderValue::from_static("0"));
    trailers
}

/// A fault that gives an HTTP status gets that, as from a gateway before the server.
pub(super) fn error(error: &ErrorReply) -> Answer {
    if error.status.is_some() || error.json.is_some() {
        return Answer::error(error);
    }
    let kind = error.kind();
    let code = match kind {
        ErrorKind::InvalidRequest | ErrorKind::ContextLength => "3",
        ErrorKind::Timeout => "4",
        ErrorKind::NotFound => "5",
        ErrorKind::PermissionDenied => "7",
        ErrorKind::RateLimit | ErrorKind::Quota | ErrorKind::TooLarge => "8",
        ErrorKind::Server => "13",
        ErrorKind::Overloaded => "14",
        ErrorKind::Unauthenticated | ErrorKind::InvalidGrant => "16",
    };
    let message = utf8_percent_encode(error.message_or(kind.usual_message()), ESCAPED_IN_MESSAGES);
    let answer = Answer::whole(StatusCode::OK, "application/grpc", "")
        .with_header("grpc-status", code)
        .with_header("grpc-message", &message.to_string());
    match error.retry_after {
        Some(delay) => {
            answer.with_header("grpc-retry-pushback-ms", &delay.0.as_millis().to_string())
        }
        None => answer,
    }
}
