//! The values to look for.

use std::fmt;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use super::search::Search;

/// Shorter values (`1`, `true`, `debug`) occur everywhere by chance, and are not looked for.
pub(super) const MIN_SECRET_LEN: usize = 6;

/// One value that must not be shown. Several may share a name, as an AWS key pair does.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret {
    pub name: String,
    kind: SecretKind,
    value: Vec<u8>,
}

/// Where a secret comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum SecretKind {
    /// Minted or issued for the scenario.
    Credential,
    /// A variable of the caller's.
    Variable,
}

impl Secret {
    pub fn credential(name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), kind: SecretKind::Credential, value: value.into() }
    }

    pub fn variable(name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), kind: SecretKind::Variable, value: value.into() }
    }

    pub(super) fn is_credential(&self) -> bool {
        self.kind == SecretKind::Credential
    }

    pub(super) fn value(&self) -> &[u8] {
        &self.value
    }
}

/// Shows what stands in for the value in results.
impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            SecretKind::Credential => write!(f, "[credential:{}]", self.name),
            SecretKind::Variable => write!(f, "[env:{}]", self.name),
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A shared set that can grow while streams are being scanned.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Set>>);

#[derive(Default)]
struct Set {
    secrets: Vec<Arc<Secret>>,
    /// Built on first use, so that adding secrets one by one costs nothing.
    search: OnceLock<Arc<Search>>,
}

impl Secrets {
    pub fn add(&self, secret: Secret) {
        let mut set = self.0.write();
        if secret.value.len() >= MIN_SECRET_LEN && !set.secrets.iter().any(|s| **s == secret) {
            set.secrets.push(Arc::new(secret));
            set.search = OnceLock::new();
        }
    }

    /// Forgets every value of the credential with this name.
    pub fn remove_credential(&self, name: &str) {
        let mut set = self.0.write();
        set.secrets.retain(|secret| (secret.kind, &*secret.name) != (SecretKind::Credential, name));
        set.search = OnceLock::new();
    }

    pub fn is_empty(&self) -> bool {
        self.0.read().secrets.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.read().secrets.len()
    }

    pub fn to_vec(&self) -> Vec<Secret> {
        self.0.read().secrets.iter().map(|secret| Secret::clone(secret)).collect()
    }

    /// Makes this the set of `secrets`, with its searches built, unless it is that already.
    pub fn prepare_for(&mut self, secrets: &[Secret]) {
        if !self.0.read().secrets.iter().map(Arc::as_ref).eq(secrets) {
            *self = secrets.iter().cloned().collect();
            self.search();
            super::signature::prepare();
        }
    }

    /// `None` when there is nothing to look for.
    pub(super) fn search(&self) -> Option<Arc<Search>> {
        let set = self.0.read();
        let build = || Arc::new(Search::new(&set.secrets));
        (!set.secrets.is_empty()).then(|| Arc::clone(set.search.get_or_init(build)))
    }
}

impl FromIterator<Secret> for Secrets {
    fn from_iter<I: IntoIterator<Item = Secret>>(secrets: I) -> Self {
        let set = Self::default();
        secrets.into_iter().for_each(|secret| set.add(secret));
        set
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(&self.0.read().secrets).finish()
    }
}
