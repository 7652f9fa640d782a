//! Headers and bodies for the journal, within bounds.

use backlot_fakes::RequestView;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

use super::router::Router;
use crate::journal::NetworkEvent;
use crate::journal::network::Content;

const LONGEST_BODY: usize = 1 << 20;
/// Masked along with what is kept, so that no secret is cut in half and missed.
const MARGIN: usize = 16 << 10;
/// Roughly what an entry and a header take besides their text.
const ENTRY_BYTES: usize = 256;
const HEADER_BYTES: usize = 64;

pub(super) struct Excerpt {
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    shortened: bool,
}

pub(super) fn record_request(router: &Router, id: u64, view: &RequestView) {
    if let Some(mut excerpt) = Excerpt::new(router, &view.headers) {
        excerpt.push(router, view.body());
        router.record(NetworkEvent::RequestContent(excerpt.content(router, id)));
    }
}

impl Excerpt {
    /// `None` once the journal has had its fill.
    pub fn new(router: &Router, headers: &HeaderMap) -> Option<Self> {
        let sizes =
            headers.iter().map(|(name, value)| HEADER_BYTES + name.as_str().len() + value.len());
        let fits = router.recorder.claim_content(ENTRY_BYTES + sizes.sum::<usize>());
        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into();
        fits.then(|| Self {
            headers: headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect(),
            body: Vec::new(),
            shortened: false,
        })
    }

    pub fn push(&mut self, router: &Router, bytes: &[u8]) {
        let room = LONGEST_BODY + MARGIN - self.body.len();
        let kept = &bytes[..bytes.len().min(room)];
        if self.shortened || !router.recorder.claim_content(kept.len()) {
            self.shortened = true;
            return;
        }
        self.body.extend_from_slice(kept);
        self.shortened = kept.len() < bytes.len();
    }

    pub fn record_response(self, router: &Router, id: u64) {
        router.record(NetworkEvent::ResponseContent(self.content(router, id)));
    }

    fn content(self, router: &Router, id: u64) -> Content {
        let codings = self.headers.iter().filter(|(name, _)| name == CONTENT_ENCODING.as_str());
        let codings = codings.map(|(_, value)| value.as_str()).collect::<Vec<_>>().join(",");
        let mut body = router.journal.masker().body(&codings, &self.body).into_owned();
        if self.shortened {
            body.truncate(body.len().saturating_sub(MARGIN));
            let last_character = body.iter().rposition(|byte| byte & 0xc0 != 0x80);
            body.truncate(last_character.unwrap_or(0));
        }
        let (body, base64) = match String::from_utf8(body) {
            Ok(text) => (text, false),
            Err(binary) => (BASE64_STANDARD.encode(binary.as_bytes()), true),
        };
        Content { id, headers: self.headers, body, base64, shortened: self.shortened }
    }
}
