//! Refresh tokens: rotation, and the detection of reuse.

use std::sync::Arc;
use std::time::Duration;

use super::clients::Caller;
use super::issuer::{Access, SignIn};
use super::kind::FirstToken;
use super::tokens::{Delivery, Grant, access_lifetime};
use super::wire::{Denial, has_scope};
use super::{Exchange, Provider};
use crate::FakeSpec;

const REUSE: &str = "oauth.refresh-reuse";

pub(super) struct RefreshToken {
    pub sign_in: Arc<SignIn>,
    expiry: Option<Duration>,
    /// When it was first used, and the answer that held its successor.
    spent: Option<(Duration, Arc<Delivery>)>,
}

impl RefreshToken {
    pub fn is_current(&self, now: Duration) -> bool {
        self.spent.is_none() && !self.sign_in.is_revoked() && !self.has_expired(now)
    }

    fn has_expired(&self, now: Duration) -> bool {
        self.expiry.is_some_and(|expiry| now >= expiry)
    }
}

impl Provider {
    /// The credential is a token of a sign-in from before the run.
    pub(super) fn adopt_first_token(&self, spec: &FakeSpec, token: &str) {
        let scope = spec.oauth.scopes.as_ref().map(|all| all.join(" "));
        let sign_in = Arc::new(SignIn { scope: scope.clone(), ..SignIn::default() });
        match spec.oauth.starts_with.unwrap_or(FirstToken::RefreshToken) {
            FirstToken::RefreshToken => self.add_refresh_token(spec, token, sign_in),
            FirstToken::AccessToken => {
                let expiry = self.setup.clock.now() + access_lifetime(spec);
                self.issuer.add(token, Access { sign_in, scope, expiry });
            }
        }
    }

    pub(super) fn add_refresh_token(&self, spec: &FakeSpec, token: &str, sign_in: Arc<SignIn>) {
        let expiry = spec.oauth.refresh_lifetime.map(|span| self.setup.clock.now() + span.0);
        let entry = RefreshToken { sign_in, expiry, spent: None };
        self.refresh_tokens.lock().insert(token.into(), entry);
    }
}

impl Exchange<'_> {
    /// One lock covers the check and the spending, so of two refreshes at once exactly one wins.
    pub(super) fn refresh(&self, caller: &Caller) -> Result<Grant, Denial> {
        let mut tokens = self.provider.refresh_tokens.lock();
        let token = tokens.get_mut(self.parameters.need("refresh_token")?);
        let token = token.filter(|it| it.sign_in.client.iter().all(|id| *id == caller.id));
        let token = token.ok_or_else(|| Denial::grant("this client has no such refresh token"))?;
        let now = self.now();
        if token.sign_in.is_revoked() {
            return Err(Denial::grant("the sign-in was revoked"));
        }
        let grace = self.spec.oauth.reuse_grace.map_or(Duration::ZERO, |span| span.0);
        if let Some((at, earlier)) = &token.spent
            && now >= *at + grace
            && self.enforces(REUSE)
        {
            // A provider cannot tell the client from a thief, so it ends the sign-in for both.
            token.sign_in.revoke();
            let message = "this refresh token was already spent, so the whole sign-in is revoked. \
                           Refresh one at a time, and keep the new token";
            return Err(earlier.refuse_repeat(REUSE, message));
        }
        if token.has_expired(now) {
            return Err(Denial::grant("the refresh token has expired"));
        }
        let narrowed = self.parameters.get("scope");
        self.check("oauth.scope", || {
            let granted = token.sign_in.scope.as_deref()?;
            let beyond = narrowed?.split_whitespace().find(|it| !has_scope(granted, it))?;
            Some(Denial::new("invalid_scope", format!("the sign-in lacks the scope `{beyond}`")))
        })?;

        let mut grant = Grant::of(&token.sign_in);
        grant.scope = narrowed.map(Into::into).or(grant.scope);
        grant.has_refresh_token = self.spec.oauth.rotation.unwrap_or(true);
        if grant.has_refresh_token {
            token.spent.get_or_insert_with(|| (now, Arc::clone(&grant.delivery)));
        }
        Ok(grant)
    }
}
