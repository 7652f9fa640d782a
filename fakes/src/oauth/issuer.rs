//! What a provider shares with the fakes that accept its tokens.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backlot_clock::Clock;
use parking_lot::Mutex;

/// Travels with the provider's credential. Clones see the same tokens.
#[derive(Clone, Default)]
pub struct Issuer(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    /// `None` until the provider is built.
    clock: Option<Clock>,
    url: String,
    scopes: Option<Vec<String>>,
    access_tokens: HashMap<String, Access>,
}

/// One consent, or one grant of client credentials. Revoking it ends all tokens that stem from it.
#[derive(Default)]
pub(super) struct SignIn {
    /// `None` for the credential's own, which any client may use.
    pub client: Option<String>,
    /// `None` is every scope.
    pub scope: Option<String>,
    /// The `resource` that the client named.
    pub audience: Option<String>,
    /// The client acts for itself, and there is no user.
    pub is_machine: bool,
    pub revoked: AtomicBool,
}

impl SignIn {
    pub fn revoke(&self) {
        self.revoked.store(true, Ordering::Relaxed);
    }

    pub fn is_revoked(&self) -> bool {
        self.revoked.load(Ordering::Relaxed)
    }
}

#[derive(Clone)]
pub(super) struct Access {
    pub sign_in: Arc<SignIn>,
    pub scope: Option<String>,
    /// By [`Clock::now`].
    pub expiry: Duration,
}

impl Issuer {
    pub(super) fn open(&self, url: &str, scopes: Option<Vec<String>>, clock: &Clock) {
        let mut shared = self.0.lock();
        (shared.url, shared.scopes, shared.clock) = (url.into(), scopes, Some(clock.clone()));
    }

    pub(crate) fn url(&self) -> String {
        self.0.lock().url.clone()
    }

    pub(crate) fn scopes(&self) -> Option<Vec<String>> {
        self.0.lock().scopes.clone()
    }

    /// Whether this is an access token that has neither expired nor been revoked.
    pub(crate) fn accepts(&self, token: &str) -> bool {
        self.current(token).is_some()
    }

    /// The resource that a current token was asked for.
    pub(crate) fn audience_of(&self, token: &str) -> Option<String> {
        self.current(token)?.sign_in.audience.clone()
    }

    pub(super) fn current(&self, token: &str) -> Option<Access> {
        let shared = self.0.lock();
        let (access, now) = (shared.access_tokens.get(token)?, shared.clock.as_ref()?.now());
        (now < access.expiry && !access.sign_in.is_revoked()).then(|| access.clone())
    }

    pub(super) fn add(&self, token: &str, access: Access) {
        self.0.lock().access_tokens.insert(token.into(), access);
    }

    pub(super) fn remove(&self, token: &str) {
        self.0.lock().access_tokens.remove(token);
    }

    pub(super) fn remove_all(&self) {
        self.0.lock().access_tokens.clear();
    }
}
