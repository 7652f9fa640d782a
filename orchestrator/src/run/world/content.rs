//! Headers and bodies for the journal, within bounds.

use backlot_fakes::RequestView;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderMap;

use super::router::Router;
use crate::journal::NetworkEvent;
use crate::journal::network::Content;

const LONGEST_BODY: usize = 1 << 20;
/// Masked along with what is kept, so that no secret is cut in half and missed.
const MARGIN: usize = 16 << 10;

pub(super) struct Excerpt {
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

pub(super) fn record_request(router: &Router, id: u64, view: &RequestView) {
    if router.recorder.wants_content() {
        let mut excerpt = Excerpt::new(&view.headers);
        excerpt.push(view.body());
        router.record(NetworkEvent::RequestContent(excerpt.content(router, id)));
    }
}

impl Excerpt {
    pub fn new(headers: &HeaderMap) -> Self {
        let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into();
        let headers = headers
            .iter()
            .map(|(name, value)| (name.to_string(), text(value)));
        Self {
            headers: headers.collect(),
            body: Vec::new(),
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let room = LONGEST_BODY + MARGIN - self.body.len();
        self.body.extend_from_slice(&bytes[..bytes.len().min(room)]);
    }

    pub fn record_response(self, router: &Router, id: u64) {
        if router.recorder.wants_content() {
            router.record(NetworkEvent::ResponseContent(self.content(router, id)));
        }
    }

    fn content(self, router: &Router, id: u64) -> Content {
        let shortened = self.body.len() == LONGEST_BODY + MARGIN;
        let mut body = router
            .wiring
            .journal
            .masker()
            .bytes(&self.body)
            .into_owned();
        if shortened {
            body.truncate(body.len().saturating_sub(MARGIN));
            let last_character = body.iter().rposition(|byte| byte & 0xc0 != 0x80);
            body.truncate(last_character.unwrap_or(0));
        }
        let (body, base64) = match String::from_utf8(body) {
            Ok(text) => (text, false),
            Err(binary) => (BASE64_STANDARD.encode(binary.as_bytes()), true),
        };
        Content {
            id,
            headers: self.headers,
            body,
            base64,
            shortened,
        }
    }
}
