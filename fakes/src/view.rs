//! A request as selectors, checks and fakes read it.

use std::borrow::Cow;
use std::io::Read;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http::header::{CONTENT_ENCODING, HOST};
use http::uri::Authority;
use http::{HeaderMap, Method, Request};
use serde_json::{Map, Value};

use crate::sigv4;

/// The largest request body, before and after decompression. A larger one gets the vendor's 413,
/// so whoever reads a body may stop one byte past this.
pub const BODY_LIMIT: usize = 64 << 20;

/// The most values that a JSON body may have. Parsed, a small value takes many times its length.
const VALUE_LIMIT: usize = 2_000_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    #[error("the request body has over {} MiB or {VALUE_LIMIT} JSON values", BODY_LIMIT >> 20)]
    TooLarge,
    #[error("the request body is not valid `{0}`")]
    Undecodable(String),
}

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct RequestView {
    /// HTTP's method, or JSON-RPC's.
    pub method: String,
    /// In lower case, without a port.
    pub host: String,
    /// As it was sent, without the query. For CONNECT, the host and port that it asks for.
    pub path: String,
    pub query: Option<String>,
    pub headers: HeaderMap,
    /// The host with its port, as it was sent.
    authority: String,
    /// The body as it was sent.
    encoded: Bytes,
    body: Bytes,
    body_error: Option<BodyError>,
    json: Arc<OnceLock<Option<Value>>>,
}

impl RequestView {
    /// Undoes the request's `content-encoding`. A body that cannot be decoded stays as it came.
    pub fn from_http(request: &Request<Bytes>) -> Self {
        let (body, body_error) = match decode(request.headers(), request.body()) {
            Ok(body) if is_too_large(&body) => (body, Some(BodyError::TooLarge)),
            Ok(body) => (body, None),
            Err(error) => (request.body().clone(), Some(error)),
        };
        let authority = authority_of(request);
        let host = authority.as_ref().map_or("", Authority::host);
        Self {
            method: request.method().to_string(),
            host: host.trim_end_matches('.').to_ascii_lowercase(),
            authority: authority.map(|all| all.to_string()).unwrap_or_default(),
            encoded: request.body().clone(),
            path: match (request.method(), request.uri().authority()) {
                (&Method::CONNECT, Some(target)) => target.to_string(),
                _ => request.uri().path().into(),
            },
            query: request.uri().query().map(Into::into),
            headers: request.headers().clone(),
            body,
            body_error,
            json: Arc::default(),
        }
    }

    /// A message on the connection that this view opened; `default()` stands for stdio.
    #[must_use]
    pub fn message(&self, method: impl Into<String>, body: Bytes) -> Self {
        Self {
            method: method.into(),
            body_error: is_too_large(&body).then_some(BodyError::TooLarge),
            encoded: body.clone(),
            body,
            json: Arc::default(),
            ..self.clone()
        }
    }

    /// A message on a WebSocket whose protocol has no methods.
    #[must_use]
    pub fn socket_message(&self, body: Bytes) -> Self {
        self.message("MESSAGE", body)
    }

    pub fn is_websocket(&self) -> bool {
        self.header("upgrade").is_some_and(|it| it.eq_ignore_ascii_case("websocket"))
    }

    pub fn body(&self) -> &Bytes {
        &self.body
    }

    pub fn body_error(&self) -> Option<&BodyError> {
        self.body_error.as_ref()
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// The body, if it is JSON. It is parsed once.
    pub fn json(&self) -> Option<&Value> {
        if self.body_error.is_some() {
            return None;
        }
        let parse = || serde_json::from_slice(&self.body).ok();
        self.json.get_or_init(parse).as_ref()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The token of `Authorization: Bearer`.
    pub fn bearer(&self) -> Option<&str> {
        let (scheme, token) = self.header("authorization")?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }

    /// Whether a secret is where APIs take one: in a header, in the query or in Basic auth.
    pub fn presents(&self, secret: &str) -> bool {
        let basic = self.header("authorization").and_then(|all| all.strip_prefix("Basic "));
        let basic = basic.and_then(|encoded| STANDARD.decode(encoded).ok());
        let basic = String::from_utf8_lossy(basic.as_deref().unwrap_or_default());
        let query = form_urlencoded::parse(self.query.as_deref().unwrap_or_default().as_bytes());
        let values = self.header_pairs().map(|(_, value)| value);
        let mut values = values.chain(query.map(|(_, value)| value)).chain([basic]);
        values.any(|value| value.split([' ', ':', '=', ';', ',', '"']).any(|word| word == secret))
    }

    /// The decoded value of a query parameter.
    pub fn parameter(&self, name: &str) -> Option<String> {
        form_urlencoded::parse(self.query.as_ref()?.as_bytes())
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    }

    /// The path with its query.
    pub fn target(&self) -> String {
        match &self.query {
            Some(query) => format!("{}?{query}", self.path),
            None => self.path.clone(),
        }
    }

    /// What a finding about this request is filed under: host and path, or else the method.
    pub fn subject(&self) -> String {
        if self.path.is_empty() {
            self.method.clone()
        } else {
            format!("{}{}", self.host, self.path)
        }
    }

    /// The request as AWS signs it.
    pub fn signable(&self) -> sigv4::Message<'_> {
        sigv4::Message {
            method: &self.method,
            authority: &self.authority,
            path: &self.path,
            query: self.query.as_deref(),
            headers: &self.headers,
            body: &self.encoded,
        }
    }

    /// One `name: value` line for each header, with names in lower case.
    pub fn header_lines(&self) -> String {
        self.header_pairs().map(|(name, value)| format!("{name}: {value}\n")).collect()
    }

    /// The headers as a JSON object. Repeated ones are joined by commas.
    pub(crate) fn header_object(&self) -> Value {
        let mut object = Map::new();
        for (name, value) in self.header_pairs() {
            let joined = match object.get(name).and_then(Value::as_str) {
                Some(earlier) => format!("{earlier}, {value}"),
                None => value.into_owned(),
            };
            object.insert(name.into(), joined.into());
        }
        object.into()
    }

    fn header_pairs(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        self.headers
            .iter()
            .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))
    }
}

fn authority_of(request: &Request<Bytes>) -> Option<Authority> {
    let header = || Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok();
    request.uri().authority().cloned().or_else(header)
}

fn is_too_large(body: &[u8]) -> bool {
    let is_json = matches!(body.trim_ascii_start().first(), Some(b'{' | b'['));
    body.len() > BODY_LIMIT
        || (is_json && body.len() > VALUE_LIMIT && count_values(body) > VALUE_LIMIT)
}

/// About how many values a JSON text has: its commas and opening brackets outside of strings.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_string, mut is_escaped) = (0, false, false);
    for byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

fn decode(headers: &HeaderMap, body: &Bytes) -> Result<Bytes, BodyError> {
    if body.len() > BODY_LIMIT {
        return Err(BodyError::TooLarge);
    }
    let Some(encoding) = headers.get(CONTENT_ENCODING).filter(|_| !body.is_empty()) else {
        return Ok(body.clone());
    };
    let encoding = String::from_utf8_lossy(encoding.as_bytes()).to_ascii_lowercase();
    let undecodable = || BodyError::Undecodable(encoding.clone());
    // S3's framing is outermost, wherever the header lists it.
    let compression = encoding.replace("aws-chunked", "");
    let body = match compression == encoding {
        true => body.clone(),
        false => sigv4::without_chunk_headers(body).ok_or_else(undecodable)?.into(),
    };
    let packed: &[u8] = &body;
    let reader: Box<dyn Read> = match compression.trim_matches([' ', '\t', ',']) {
        "" | "identity" => return Ok(body.clone()),
        "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(packed)),
        "deflate" => Box::new(ZlibDecoder::new(packed)),
        "zstd" => {
            Box::new(ruzstd::decoding::StreamingDecoder::new(packed).map_err(|_| undecodable())?)
        }
        _ => return Err(undecodable()),
    };
    let mut plain = Vec::new();
    reader.take(BODY_LIMIT as u64 + 1).read_to_end(&mut plain).map_err(|_| undecodable())?;
    if plain.len() > BODY_LIMIT {
        return Err(BodyError::TooLarge);
    }
    Ok(plain.into())
}
