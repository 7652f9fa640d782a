//! `issues`: secrets that the real server hands out, which are traced before the client has them.

use std::collections::HashSet;
use std::sync::Arc;

use backlot_fakes::{Answer, Setup};
use backlot_matchers::Pattern;
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use parking_lot::Mutex;

use crate::credential::CredentialTracer;

/// A match that lies across two chunks is found if it is no longer than this.
const LONGEST_MATCH: usize = 16 << 10;
/// Anything shorter would turn up by chance.
const SHORTEST_SECRET: usize = 12;
/// Each one makes every search slower.
const MOST_SECRETS: usize = 1024;

pub(super) struct Issuer {
    patterns: Vec<Pattern>,
    setup: Setup,
    tracer: CredentialTracer,
    traced: Mutex<HashSet<String>>,
}

impl Issuer {
    pub fn new(patterns: &[Pattern], setup: Setup, tracer: &CredentialTracer) -> Option<Arc<Self>> {
        let (patterns, tracer) = (patterns.to_vec(), tracer.clone());
        (!patterns.is_empty())
            .then(|| Arc::new(Self { patterns, setup, tracer, traced: Mutex::default() }))
    }

    /// Searches the headers now, and the body as it passes.
    pub fn watch(self: Arc<Self>, answer: Answer) -> Answer {
        for (name, value) in &answer.headers {
            self.search(&[name.as_ref(), &b": "[..], value.as_bytes()].concat(), true);
        }
        if answer.session.is_some() {
            return answer;
        }
        if answer.headers.get(CONTENT_ENCODING).is_some_and(|it| it != "identity") {
            self.give_up("its server compressed an answer, though asked not to");
        }
        let length = answer.headers.get(CONTENT_LENGTH);
        let mut left = length.and_then(|it| it.to_str().ok()?.parse::<usize>().ok());
        let mut window = Vec::new();
        let ended = answer.frames.map(Some).chain(stream::iter([None]));
        let frames = ended.filter_map(move |frame| {
            if let Some(Ok(frame)) = &frame {
                window.drain(..window.len().saturating_sub(LONGEST_MATCH));
                window.extend_from_slice(&frame.bytes);
                left = left.map(|left| left.saturating_sub(frame.bytes.len()));
            }
            self.search(&window, frame.is_none() || left == Some(0));
            std::future::ready(frame)
        });
        Answer { frames: frames.boxed(), ..answer }
    }

    /// Unless the bytes are whole, a secret that reaches their end may have more to come.
    pub fn search(&self, bytes: &[u8], is_whole: bool) {
        let text = String::from_utf8_lossy(bytes);
        for found in self.patterns.iter().flat_map(|pattern| pattern.captures(&text)) {
            if is_whole || found.end < text.len() {
                self.trace(&text[found]);
            }
        }
    }

    fn trace(&self, secret: &str) {
        let mut traced = self.traced.lock();
        if traced.contains(secret) {
            return;
        }
        if secret.len() < SHORTEST_SECRET {
            self.give_up(&format!("`issues` matched fewer than {SHORTEST_SECRET} bytes"));
        } else if traced.len() == MOST_SECRETS {
            self.give_up(&format!("its server issued more than {MOST_SECRETS} secrets"));
        } else {
            traced.insert(secret.to_owned());
            self.setup.trace_secret(secret);
        }
    }

    fn give_up(&self, reason: &str) {
        self.tracer.unscanned(&format!("what `{}` issued", self.setup.name), reason);
    }
}
