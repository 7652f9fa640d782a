//! The ids and signatures that a fake gave out, by which it knows them when they come back.
//!
//! They live as long as the scenario, so a process that resumes another's session is checked too.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use ring::hmac;

use crate::{MintError, random_text};

/// How many entries a [`Recent`] keeps.
const REMEMBERED: usize = 10_000;

/// A map that forgets its oldest entries, so that a client in a loop cannot fill the memory.
pub(crate) struct Recent<V>(Mutex<(HashMap<String, V>, VecDeque<String>)>);

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V: Clone> Recent<V> {
    pub fn insert(&self, key: String, value: V) {
        let (entries, order) = &mut *self.0.lock();
        if entries.insert(key.clone(), value).is_none() {
            order.push_back(key);
        }
        if let Some(oldest) = (order.len() > REMEMBERED).then(|| order.pop_front()).flatten() {
            entries.remove(&oldest);
        }
    }

    pub fn get(&self, key: &str) -> Option<V> {
        self.0.lock().0.get(key).cloned()
    }

    pub fn update_all(&self, update: impl Fn(&mut V)) {
        self.0.lock().0.values_mut().for_each(update);
    }
}

pub(crate) struct Issued {
    key: hmac::Key,
    counter: AtomicU64,
    /// For each signature, the reasoning that it covers.
    signatures: Recent<String>,
    /// Digests of what else is known, such as which call a signature went with.
    facts: Recent<()>,
}

impl Issued {
    pub fn new() -> Result<Self, MintError> {
        Ok(Self {
            key: hmac::Key::new(hmac::HMAC_SHA384, random_text(48)?.as_bytes()),
            counter: AtomicU64::new(0),
            signatures: Recent::default(),
            facts: Recent::default(),
        })
    }

    /// 24 hexadecimal digits that were not given out before.
    pub fn id(&self) -> String {
        let number = self.counter.fetch_add(1, Ordering::Relaxed);
        let mut id = hex::encode(hmac::sign(&self.key, &number.to_be_bytes()));
        id.truncate(24);
        id
    }

    /// Signs reasoning, with the `fixed` signature if the scenario chose one.
    pub fn sign(&self, reasoning: &str, fixed: Option<&str>) -> String {
        let made_up = || STANDARD.encode(hmac::sign(&self.key, reasoning.as_bytes()));
        let signature = fixed.map_or_else(made_up, Into::into);
        self.signatures.insert(signature.clone(), reasoning.into());
        signature
    }

    /// The reasoning that a signature was issued for.
    pub fn signed(&self, signature: &str) -> Option<String> {
        self.signatures.get(signature)
    }

    pub fn note_reasoned_call(&self, id: &str) {
        self.note(("reasoned", id));
    }

    pub fn is_reasoned_call(&self, id: &str) -> bool {
        self.knows(("reasoned", id))
    }

    pub fn note(&self, fact: impl Hash) {
        self.facts.insert(digest(fact), ());
    }

    pub fn knows(&self, fact: impl Hash) -> bool {
        self.facts.get(&digest(fact)).is_some()
    }
}

fn digest(fact: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    fact.hash(&mut hasher);
    hasher.finish().to_string()
}
