//! AWS Signature Version 4, for every service but S3.

use http::HeaderMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use ring::hmac;
use sha2::{Digest, Sha256};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A request as it is on the wire.
pub struct Message<'a> {
    pub method: &'a str,
    /// The `host` header, which HTTP/2 does not send as one.
    pub authority: &'a str,
    pub path: &'a str,
    pub query: Option<&'a str>,
    /// With `x-amz-date`.
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

/// An `Authorization` header. To sign a request, fill in all else and call [`Self::sign`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Authorization {
    pub key_id: String,
    /// As `20260131`.
    pub date: String,
    pub region: String,
    pub service: String,
    /// In lower case, sorted.
    pub signed_headers: Vec<String>,
    pub signature: String,
}

impl Authorization {
    pub fn parse(header: &str) -> Option<Self> {
        let fields = header.strip_prefix(ALGORITHM)?;
        let field = |name: &str| {
            let mut fields = fields.split([',', ' ']);
            fields.find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
        };
        let credential: Vec<_> = field("Credential")?.split('/').collect();
        let [key_id, date, region, service, "aws4_request"] = credential[..] else {
            return None;
        };
        Some(Self {
            key_id: key_id.into(),
            date: date.into(),
            region: region.into(),
            service: service.into(),
            signed_headers: field("SignedHeaders")?.split(';').map(Into::into).collect(),
            signature: field("Signature")?.into(),
        })
    }

    #[must_use]
    pub fn sign(mut self, message: &Message<'_>, secret: &str) -> Self {
        let mac = |key: Vec<u8>, text: &str| {
            let key = hmac::Key::new(hmac::HMAC_SHA256, &key);
            hmac::sign(&key, text.as_bytes()).as_ref().to_vec()
        };
        let text = self.string_to_sign(message);
        let chain = [&self.date, &self.region, &self.service, "aws4_request", &text];
        self.signature = hex::encode(chain.into_iter().fold(format!("AWS4{secret}").into(), mac));
        self
    }

    pub fn canonical_request(&self, message: &Message<'_>) -> String {
        let line = |name: &String| format!("{name}:{}\n", header_value(message, name));
        let headers: String = self.signed_headers.iter().map(line).collect();
        [
            message.method,
            &canonical_path(message.path),
            &canonical_query(message.query.unwrap_or_default()),
            &headers,
            &self.signed_headers.join(";"),
            &sha256(message.body),
        ]
        .join("\n")
    }

    pub fn string_to_sign(&self, message: &Message<'_>) -> String {
        let time = header_value(message, "x-amz-date");
        let request = sha256(self.canonical_request(message).as_bytes());
        format!("{ALGORITHM}\n{time}\n{}\n{request}", self.scope())
    }

    fn scope(&self) -> String {
        format!("{}/{}/{}/aws4_request", self.date, self.region, self.service)
    }
}

impl std::fmt::Display for Authorization {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (scope, headers) = (self.scope(), self.signed_headers.join(";"));
        let Self { key_id, signature, .. } = self;
        write!(
            f,
            "{ALGORITHM} Credential={key_id}/{scope}, SignedHeaders={headers}, \
             Signature={signature}"
        )
    }
}

/// Over HTTP/2, Amazon's JavaScript SDK signs the host as the pseudo-header.
pub(crate) fn is_host(header: &str) -> bool {
    matches!(header, "host" | ":authority")
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn header_value(message: &Message<'_>, name: &str) -> String {
    if is_host(name) {
        return message.authority.into();
    }
    let values = message.headers.get_all(name).iter().map(|value| {
        let value = String::from_utf8_lossy(value.as_bytes());
        value.split_whitespace().collect::<Vec<_>>().join(" ")
    });
    values.collect::<Vec<_>>().join(",")
}

/// The path is encoded once more than it is on the wire, so `%3A` is signed as `%253A`.
fn canonical_path(path: &str) -> String {
    let segments =
        path.split('/').map(|segment| percent_encode(segment.as_bytes(), RESERVED).to_string());
    segments.collect::<Vec<_>>().join("/")
}

fn canonical_query(query: &str) -> String {
    let recode =
        |text| percent_encode(&percent_decode_str(text).collect::<Vec<_>>(), RESERVED).to_string();
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut pairs: Vec<_> = pairs.map(|(key, value)| [recode(key), recode(value)]).collect();
    pairs.sort();
    pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&")
}

/// S3's framing: `SIZE[;signature]` and the data, each ended by CRLF, up to a size of 0.
pub fn without_chunk_headers(mut body: &[u8]) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    loop {
        let (header, rest) = body.split_at(body.iter().position(|byte| *byte == b'\n')? + 1);
        let size = str::from_utf8(header).ok()?.split(';').next()?.trim();
        let (data, rest) = rest.split_at_checked(usize::from_str_radix(size, 16).ok()?)?;
        if data.is_empty() {
            return Some(content);
        }
        content.extend_from_slice(data);
        body = rest.strip_prefix(b"\r\n")?;
    }
}
