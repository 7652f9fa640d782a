//! Keeps the network's share of the journal within bounds, without losing a finding.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use parking_lot::Mutex;

use crate::journal::fake::Observation;
use crate::journal::{Entry, Journal, NetworkEvent, RunEvent};

/// Once this is spent, only events that may give a new finding are recorded.
const EVENT_BYTES: usize = 24 << 20;
/// Spent apart from the rest, so that a large upload crowds no request out.
const CONTENT_BYTES: usize = 16 << 20;
/// For the events that may give a new finding. Spending this too is a `limit` finding.
const RESERVE_BYTES: usize = 4 << 20;

pub(super) struct Recorder {
    journal: Journal,
    spent: Mutex<Spent>,
}

#[derive(Default)]
struct Spent {
    events: usize,
    content: usize,
    reserve: usize,
    omitted: u64,
    notable: HashSet<u64>,
}

impl Recorder {
    pub fn new(journal: Journal) -> Self {
        Self { journal, spent: Mutex::default() }
    }

    /// Takes room for headers or a body, which is held until their event is recorded.
    pub fn claim_content(&self, bytes: usize) -> bool {
        let mut spent = self.spent.lock();
        let fits = spent.content + bytes <= CONTENT_BYTES;
        if fits {
            spent.content += bytes;
        }
        fits
    }

    pub fn record(&self, event: NetworkEvent) {
        if event.is_private() {
            self.journal.record(event);
            return;
        }
        let size = size_of::<Entry>() + text_bytes(&event);
        let step = self.journal.causing_step();
        let mut spent = self.spent.lock();
        // Attempts and limits come in floods, and one of each says it all.
        let is_once_only = matches!(
            event,
            NetworkEvent::Attempt { .. }
                | NetworkEvent::Unexplained { .. }
                | NetworkEvent::NetworkLimit { .. }
        );
        let is_new = notable(&event, step)
            .is_some_and(|key| spent.reserve <= RESERVE_BYTES && spent.notable.insert(key));

        if is_new {
            spent.reserve += size;
        } else if is_once_only {
            return;
        } else if spent.events < EVENT_BYTES {
            spent.events += size;
        } else {
            spent.omitted += 1;
            return;
        }
        let has_overflowed = is_new && spent.reserve > RESERVE_BYTES;
        drop(spent);
        self.journal.record(event);
        if has_overflowed {
            self.journal.record(RunEvent::LimitHit {
                limit: "network".into(),
                message: "the program caused more network findings than can be recorded".into(),
            });
        }
    }

    pub fn finish(&self) {
        let count = self.spent.lock().omitted;
        if count > 0 {
            self.journal.record(NetworkEvent::NetworkEventsOmitted { count });
        }
    }
}

/// For an event that the audit reads, a key that is the same for those that it treats alike.
fn notable(event: &NetworkEvent, step: Option<usize>) -> Option<u64> {
    let mut key = DefaultHasher::new();
    (std::mem::discriminant(event), step).hash(&mut key);
    match event {
        NetworkEvent::Lookup { name: host, fake: None }
        | NetworkEvent::Connection { host, fake: None, .. } => host.hash(&mut key),
        NetworkEvent::Attempt { address, transport, fake, .. } => {
            (address, transport, fake).hash(&mut key)
        }
        NetworkEvent::Unexplained { host, deed, .. } => (host, deed).hash(&mut key),
        // The first of these shows that a host is declared, or that the CA was accepted.
        NetworkEvent::Lookup { name, fake: Some(_) } => (name, "declared").hash(&mut key),
        NetworkEvent::Request(request) if request.tls => request.host.hash(&mut key),
        NetworkEvent::HandshakeFailed { host, failure, flawed, .. } => {
            (host, std::mem::discriminant(failure), flawed).hash(&mut key);
        }
        NetworkEvent::NetworkLimit { limit, .. } => limit.hash(&mut key),
        NetworkEvent::UnusedReply { fake, unused } => (fake, &unused.reply).hash(&mut key),
        NetworkEvent::Observed { fake, observation } => {
            (fake, std::mem::discriminant(observation)).hash(&mut key);
            match observation {
                Observation::Violation { rule, subject, .. } => (rule, subject).hash(&mut key),
                Observation::Unscripted { subject, .. } => subject.hash(&mut key),
                Observation::ShellIssued { reply, .. }
                | Observation::UndeclaredTool { reply, .. } => reply.hash(&mut key),
                _ => return None,
            }
        }
        _ => return None,
    }
    Some(key.finish())
}

/// Roughly what an event holds on the heap.
fn text_bytes(event: &NetworkEvent) -> usize {
    const SHORT_TEXTS: usize = 256;
    SHORT_TEXTS
        + match event {
            NetworkEvent::Request(it) => it.host.len() + it.method.len() + it.path.len(),
            NetworkEvent::Observed { observation, .. } => {
                serde_json::to_string(observation).map_or(0, |text| text.len())
            }
            _ => 0,
        }
}
