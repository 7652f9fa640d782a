//! The requests that `requests` checks look at, unmasked and within bounds.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::time::Duration;

use backlot_fakes::{BodyError, Class, RequestView};
use bytes::Bytes;
use http::HeaderValue;
use indexmap::IndexSet;
use parking_lot::Mutex;

/// Beyond these the oldest bodies are dropped, and then the oldest heads. The newest always stays.
pub(super) const BODY_BYTES: usize = 48 << 20;
pub(super) const HEAD_BYTES: usize = 16 << 20;
pub(super) const ENTRIES: usize = 500_000;
/// A body up to this size counts as part of its head, so that one upload does not evict it.
const SMALL_BODY: usize = 1 << 10;

/// Whose requests are kept for checks. Keeping them costs time and memory.
#[derive(Clone, Debug, Default)]
pub enum KeptRequests {
    #[default]
    All,
    /// Only those to the fakes with these names.
    To(Vec<String>),
}

impl KeptRequests {
    pub fn includes(&self, fake: &str) -> bool {
        match self {
            Self::All => true,
            Self::To(fakes) => fakes.iter().any(|name| name == fake),
        }
    }
}

pub(super) struct Log {
    kept: KeptRequests,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    fakes: IndexSet<String>,
    has_overflowed: bool,
    /// The entries that arrived while each step ran.
    steps: HashMap<String, Range<usize>>,
    bodies: Kept,
    heads: Kept,
}

/// The entries that hold some memory, oldest first, each with its size.
#[derive(Default)]
struct Kept {
    entries: VecDeque<(usize, usize)>,
    bytes: usize,
}

#[derive(Clone)]
pub(super) struct Entry {
    /// An index into `State::fakes`.
    fake: usize,
    pub class: Class,
    /// By the sandbox's clock.
    pub arrived: Duration,
    pub status: Option<u16>,
    pub view: Option<Box<RequestView>>,
    /// Why the body could not be decoded, if it could not.
    pub body_error: Option<BodyError>,
    /// What followed the body in `view`, while the request was being answered.
    later_body: Vec<u8>,
    /// Set when the body has been dropped.
    dropped_body: Option<u64>,
}

impl Log {
    pub fn new(kept: KeptRequests) -> Self {
        Self { kept, state: Mutex::default() }
    }

    pub fn kept(&self) -> &KeptRequests {
        &self.kept
    }

    /// Gives the request's place, if it is kept.
    pub fn add(
        &self,
        fake: &str,
        class: Class,
        view: &RequestView,
        arrived: Duration,
    ) -> Option<usize> {
        let detached = self.kept.includes(fake).then(|| Box::new(detach(view)))?;
        let mut state = self.state.lock();
        let (fake, _) = state.fakes.insert_full(fake.to_owned());
        state.add(Entry {
            fake,
            class,
            arrived,
            status: None,
            view: Some(detached),
            body_error: view.body_error().cloned(),
            later_body: Vec::new(),
            dropped_body: None,
        })
    }

    pub fn extend_body(&self, place: usize, chunk: &[u8]) {
        let State { entries, bodies, .. } = &mut *self.state.lock();
        if let Some(entry) = entries.get_mut(place).filter(|it| it.dropped_body.is_none()) {
            entry.later_body.extend_from_slice(chunk);
            for old in bodies.add(place, chunk.len() + size_of::<(usize, usize)>(), BODY_BYTES) {
                entries[old].drop_body();
            }
        }
    }

    pub fn set_status(&self, place: usize, status: u16) {
        if let Some(entry) = self.state.lock().entries.get_mut(place) {
            entry.status = Some(status);
        }
    }

    pub fn step_started(&self, step: &str) {
        let mut state = self.state.lock();
        let start = state.entries.len();
        state.steps.insert(step.to_owned(), start..usize::MAX);
    }

    pub fn step_ended(&self, step: &str) {
        let mut state = self.state.lock();
        let end = state.entries.len();
        if let Some(span) = state.steps.get_mut(step) {
            span.end = span.end.min(end);
        }
    }

    /// The requests to a fake, or `None` if there were more than the log holds.
    pub fn requests(&self, fake: &str, during: Option<&str>) -> Option<Vec<Entry>> {
        let state = self.state.lock();
        let fake = state.fakes.get_index_of(fake);
        let span = match during {
            Some(step) => state.steps.get(step).cloned().unwrap_or_default(),
            None => 0..usize::MAX,
        };
        let entries = state.entries.iter().take(span.end).skip(span.start);
        let entries = entries.filter(|entry| Some(entry.fake) == fake);
        (!state.has_overflowed).then(|| entries.cloned().collect())
    }
}

impl State {
    fn add(&mut self, entry: Entry) -> Option<usize> {
        let place = self.entries.len();
        if place == ENTRIES {
            self.has_overflowed = true;
            return None;
        }
        let view = entry.view.as_deref()?;
        let body = view.body().len();
        let headers = view.headers.iter().map(|(_, value)| value.len() + 128).sum::<usize>();
        let head = size_of::<RequestView>() + view.target().len() + headers + body.min(SMALL_BODY);
        self.entries.push(entry);

        if body > SMALL_BODY {
            for old in self.bodies.add(place, body, BODY_BYTES) {
                self.entries[old].drop_body();
            }
        }
        for old in self.heads.add(place, head, HEAD_BYTES) {
            self.entries[old].drop_body();
            self.entries[old].view = None;
        }
        Some(place)
    }
}

impl Kept {
    /// Gives the entries that must go to make room.
    fn add(&mut self, place: usize, bytes: usize, limit: usize) -> Vec<usize> {
        self.bytes += bytes;
        let mut evicted = Vec::new();
        while self.bytes > limit
            && let Some((old, bytes)) = self.entries.pop_front()
        {
            self.bytes -= bytes;
            evicted.push(old);
        }
        self.entries.push_back((place, bytes));
        evicted
    }
}

impl Entry {
    /// The request with its body, if that is still kept.
    pub fn whole(&self) -> Option<RequestView> {
        let view = self.view.as_ref().filter(|_| self.dropped_body.is_none())?;
        // A view of its own, so that the JSON which a check parses is not kept in the log.
        let body = match self.later_body.is_empty() {
            true => view.body().clone(),
            false => [view.body(), &self.later_body[..]].concat().into(),
        };
        Some(view.message(&*view.method, body))
    }

    pub fn body_fingerprint(&self) -> Option<u64> {
        self.dropped_body.or_else(|| Some(fingerprint(self.whole()?.body())))
    }

    fn drop_body(&mut self) {
        self.dropped_body = self.body_fingerprint();
        self.later_body = Vec::new();
        if let Some(view) = &mut self.view {
            **view = view.message(&*view.method, Bytes::new());
        }
    }
}

pub(super) fn fingerprint(body: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(body);
    hasher.finish()
}

/// A copy that keeps neither parsed JSON nor the connection's read buffer alive.
fn detach(view: &RequestView) -> RequestView {
    let mut view = view.message(&*view.method, view.body().clone());
    for value in view.headers.values_mut() {
        if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
            *value = copy;
        }
    }
    view
}
