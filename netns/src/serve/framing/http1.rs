//! A connection that is served as HTTP: its HTTP/1 requests, or the protocol that it turns into.

use std::io;

use super::{Framing, Leftover, http2, take, websocket};

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// More than the parser reads ahead of the request that it has handed on.
const MOST_UNCLAIMED: usize = 1 << 20;
const STRAY: &str = "bytes that are not HTTP";

pub(in crate::serve) struct Web {
    leftover: Leftover,
    state: State,
    /// A head that the parser has not handed on and all that follows it, or part of a line.
    unclaimed: Vec<u8>,
    is_parsed: bool,
}

enum State {
    FirstHead,
    Head,
    /// This many bytes of a body, or of one chunk of it, are still to come.
    Body {
        left: u64,
        is_chunk: bool,
    },
    ChunkSize,
    Trailers,
    Http2(http2::Frames),
    WebSocket(websocket::Frames),
    /// The framing of the connection within accounts for these bytes.
    Tunnel,
    /// Requests that will not be served.
    Unserved,
    Lost,
}

impl Web {
    pub fn new(leftover: Leftover) -> Self {
        Self { leftover, state: State::FirstHead, unclaimed: Vec::new(), is_parsed: true }
    }

    /// The parser has handed on the next head. A body without a length comes in chunks.
    pub fn claim_head(&mut self, body_length: Option<u64>) {
        if matches!(self.state, State::FirstHead | State::Head) {
            let unclaimed = std::mem::take(&mut self.unclaimed);
            self.state = match body_length {
                Some(0) => State::Head,
                Some(left) => State::Body { left, is_chunk: false },
                None => State::ChunkSize,
            };
            self.follow(after_head(&unclaimed));
        }
    }

    /// The last request was accepted as the start of a WebSocket.
    pub fn upgrade(&mut self) {
        if matches!(self.state, State::Head) {
            self.state = State::WebSocket(websocket::Frames::default());
            let unclaimed = std::mem::take(&mut self.unclaimed);
            self.follow(&unclaimed);
        }
    }

    /// The last request was a CONNECT, and was granted.
    pub fn tunnel(&mut self) {
        if matches!(self.state, State::Head) {
            self.state = State::Tunnel;
            // These came before the answer, so the client may be gone before they are read again.
            self.leftover.search(&std::mem::take(&mut self.unclaimed));
        }
    }

    fn follow_head(&mut self, bytes: &[u8]) {
        self.unclaimed.extend(bytes);
        if matches!(self.state, State::FirstHead) && self.unclaimed.starts_with(HTTP2_PREFACE) {
            self.state = State::Http2(http2::Frames::default());
            let unclaimed = std::mem::take(&mut self.unclaimed);
            self.follow(&unclaimed[HTTP2_PREFACE.len()..]);
        } else if self.unclaimed.len() > MOST_UNCLAIMED {
            self.give_up();
        }
    }

    /// `unclaimed` is a whole line between two chunks, or after the last.
    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.unclaimed);
        let digits = line.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
        let (size, extension) = line.split_at(digits);
        let size = str::from_utf8(size).ok().and_then(|it| u64::from_str_radix(it, 16).ok());
        let is_blank = line.trim_ascii().is_empty();
        match (&self.state, size, extension.trim_ascii()) {
            (State::Trailers, ..) if is_blank => self.state = State::Head,
            (State::Trailers, ..) => self.leftover.search(&line),
            _ if is_blank => {}
            (_, Some(left), extension @ ([] | [b';', ..])) => {
                self.leftover.search(extension);
                self.state = match left {
                    0 => State::Trailers,
                    _ => State::Body { left, is_chunk: true },
                };
            }
            _ => {
                self.leftover.stray(STRAY, &line);
                self.state = State::Lost;
            }
        }
    }

    /// Accounts for `unclaimed`, which the parser will not take.
    fn give_up(&mut self) {
        let unclaimed = std::mem::take(&mut self.unclaimed);
        let is_broken_off = match self.state {
            State::FirstHead | State::Head => begins_request(&unclaimed),
            State::ChunkSize => unclaimed.trim_ascii().iter().all(u8::is_ascii_hexdigit),
            _ => true,
        };
        if is_broken_off {
            self.leftover.unfinished(unclaimed.trim_ascii_start());
            self.state = State::Unserved;
        } else {
            self.leftover.stray(STRAY, &unclaimed);
            self.state = State::Lost;
        }
    }
}

impl Framing for Web {
    fn follow(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            match &mut self.state {
                State::FirstHead | State::Head => return self.follow_head(bytes),
                State::Body { left, is_chunk } => {
                    let body = take(&mut bytes, left);
                    if !self.is_parsed {
                        self.leftover.unfinished(body);
                    }
                    if *left == 0 {
                        self.state = if *is_chunk { State::ChunkSize } else { State::Head };
                    }
                }
                State::ChunkSize | State::Trailers => {
                    let end = bytes.iter().position(|byte| *byte == b'\n');
                    let mut length = end.map_or(u64::MAX, |end| end as u64 + 1);
                    self.unclaimed.extend(take(&mut bytes, &mut length));
                    if end.is_some() {
                        self.end_line();
                    } else if self.unclaimed.len() > MOST_UNCLAIMED {
                        self.give_up();
                    }
                }
                State::Http2(frames) => {
                    return frames.follow(bytes, self.is_parsed, &mut self.leftover);
                }
                State::WebSocket(frames) => return frames.follow(bytes, &mut self.leftover),
                State::Tunnel if self.is_parsed => return,
                State::Tunnel => return self.leftover.search(bytes),
                State::Unserved => return self.leftover.unfinished(bytes),
                State::Lost => return self.leftover.stray(STRAY, bytes),
            }
        }
    }

    fn parser_stopped(&mut self) {
        self.is_parsed = false;
    }

    fn failed(&mut self, error: &io::Error) {
        let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
        if matches!(cause, Some(rustls::Error::DecryptError)) {
            self.leftover.unreadable("a TLS record that cannot be decrypted");
        }
    }

    fn end(&mut self) {
        match &self.state {
            State::Http2(frames) => frames.end(&mut self.leftover),
            _ => self.give_up(),
        }
    }
}

/// What follows the blank line that ends a head. The parser also skips blank lines before one.
fn after_head(bytes: &[u8]) -> &[u8] {
    let bytes = bytes.trim_ascii_start();
    let lines = bytes.split_inclusive(|byte| *byte == b'\n');
    let mut length = 0;
    for line in lines {
        length += line.len();
        if matches!(line, b"\n" | b"\r\n") {
            break;
        }
    }
    &bytes[length..]
}

/// Whether this is nothing, or HTTP as far as its first head goes. A single word is not.
fn begins_request(bytes: &[u8]) -> bool {
    let bytes = bytes.trim_ascii_start();
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut headers);
    let is_valid = matches!(request.parse(bytes), Ok(_) | Err(httparse::Error::TooManyHeaders));
    let is_method = |word: &str| word.bytes().all(|byte| byte.is_ascii_uppercase());
    bytes.is_empty() || is_valid && request.method.is_some_and(is_method)
}
