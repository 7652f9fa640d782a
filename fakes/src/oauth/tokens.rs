//! The token endpoint: from a grant to the answer that holds its tokens.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::Exchange;
use super::clients::Caller;
use super::issuer::{Access, SignIn};
use super::kind::TokenFormat;
use super::wire::{Denial, has_scope, uncached};
use crate::date::unix_seconds;
use crate::{Answer, FakeSpec, ReplyId, ReplyList};

pub(super) const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const FORM: &str = "application/x-www-form-urlencoded";

/// What a token request has earned.
pub(super) struct Grant {
    pub sign_in: Arc<SignIn>,
    pub scope: Option<String>,
    pub nonce: Option<String>,
    pub has_refresh_token: bool,
    pub delivery: Arc<Delivery>,
}

impl Grant {
    pub fn of(sign_in: &Arc<SignIn>) -> Self {
        Self {
            sign_in: Arc::clone(sign_in),
            scope: sign_in.scope.clone(),
            nonce: None,
            has_refresh_token: !sign_in.is_machine,
            delivery: Arc::default(),
        }
    }
}

/// What became of one answer that holds tokens.
#[derive(Default)]
pub(super) struct Delivery {
    is_spoiled: AtomicBool,
    is_over: AtomicBool,
}

impl Delivery {
    /// For a second use of what bought this answer. A client from which a fault kept the answer
    /// has nothing else to try, so that is no finding. One whose first request still waits has
    /// two under way, which is.
    pub fn refuse_repeat(&self, rule: &'static str, message: &str) -> Denial {
        let denial = Denial::grant(message);
        match self.is_spoiled.load(Ordering::Relaxed) && self.is_over.load(Ordering::Relaxed) {
            true => denial,
            false => denial.breaks(rule),
        }
    }
}

/// Lives as long as the frames of its answer.
struct UnderWay(Arc<Delivery>);

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
    }
}

/// Each answer passes for a scripted reply, since the network tells of those that a fault spoiled.
#[derive(Default)]
pub(super) struct Deliveries(Mutex<Vec<Arc<Delivery>>>);

impl Deliveries {
    fn follow(&self, answer: Answer, delivery: Arc<Delivery>) -> Answer {
        let under_way = UnderWay(Arc::clone(&delivery));
        let frames = answer.frames.inspect(move |_| {
            let _kept = &under_way;
        });
        let mut all = self.0.lock();
        let reply = ReplyId { list: ReplyList::Replies, index: all.len() };
        all.push(delivery);
        Answer { frames: frames.boxed(), reply: Some(reply), ..answer }
    }

    pub fn note_spoiled(&self, reply: &ReplyId) {
        if let Some(delivery) = self.0.lock().get(reply.index) {
            delivery.is_spoiled.store(true, Ordering::Relaxed);
        }
    }
}

pub(super) fn access_lifetime(spec: &FakeSpec) -> Duration {
    spec.vertex.token_lifetime.map_or(Duration::from_hours(1), |span| span.0)
}

impl Exchange<'_> {
    pub(super) fn token(&self) -> Result<Answer, Denial> {
        self.check("oauth.form", || {
            let media_type = self.view.header("content-type").unwrap_or_default();
            let is_form = media_type.to_ascii_lowercase().starts_with(FORM);
            (!is_form).then(|| Denial::new("invalid_request", format!("the body must be {FORM}")))
        })?;
        let grant_type = self.parameters.need("grant_type")?;
        let caller = self.authenticate()?;
        let grant = match grant_type {
            "authorization_code" => self.redeem_code(&caller)?,
            "refresh_token" => self.refresh(&caller)?,
            "client_credentials" => self.grant_to_client(&caller)?,
            DEVICE_GRANT => self.poll_device(&caller)?,
            // No finding: a real provider may have further grants, such as token exchange.
            other if other.contains(':') || other == "password" => {
                return Err(Denial::new("unsupported_grant_type", format!("no grant {other}")));
            }
            other => {
                let denial = Denial::new("unsupported_grant_type", format!("no grant {other}"));
                return Err(denial.breaks("oauth.request"));
            }
        };
        let answer = uncached(StatusCode::OK, &self.issue(&grant, &caller)?);
        Ok(self.provider.deliveries.follow(answer, grant.delivery))
    }

    pub(super) fn new_sign_in(&self, client: &str) -> Result<SignIn, Denial> {
        Ok(SignIn {
            client: Some(client.into()),
            scope: Some(self.requested_scope()?),
            audience: self.parameters.owned("resource"),
            ..SignIn::default()
        })
    }

    fn grant_to_client(&self, caller: &Caller) -> Result<Grant, Denial> {
        if !caller.has_secret {
            return Err(Denial::new("invalid_client", "this grant needs a client with a secret"));
        }
        Ok(Grant::of(&Arc::new(SignIn { is_machine: true, ..self.new_sign_in(&caller.id)? })))
    }

    fn issue(&self, grant: &Grant, caller: &Caller) -> Result<Value, Denial> {
        let (provider, lifetime) = (self.provider, access_lifetime(self.spec));
        let access_token = self.access_token(grant, caller)?;
        let mut tokens = vec![("access_token", access_token.clone())];
        if grant.has_refresh_token {
            let token = provider.fresh("blt_rt_")?;
            provider.add_refresh_token(self.spec, &token, Arc::clone(&grant.sign_in));
            tokens.push(("refresh_token", token));
        }
        let scope = grant.scope.clone();
        if scope.as_ref().is_some_and(|it| has_scope(it, "openid")) && !grant.sign_in.is_machine {
            let mut claims = self.token_claims(grant, caller, &caller.id);
            claims.extend(grant.nonce.clone().map(|nonce| ("nonce".into(), nonce.into())));
            tokens.push(("id_token", self.sign("JWT", claims)?));
        }
        let (sign_in, expiry) = (Arc::clone(&grant.sign_in), self.now() + lifetime);
        provider.issuer.add(&access_token, Access { sign_in, scope: scope.clone(), expiry });

        let mut body = json!({ "token_type": "Bearer", "expires_in": lifetime.as_secs() });
        for (name, token) in tokens {
            provider.setup.trace_secret(&token);
            body[name] = token.into();
        }
        if let Some(scope) = scope.filter(|it| !it.is_empty()) {
            body["scope"] = scope.into();
        }
        for (name, value) in self.spec.oauth.token_extras.iter().flatten() {
            body[name] = value.clone();
        }
        Ok(body)
    }

    fn access_token(&self, grant: &Grant, caller: &Caller) -> Result<String, Denial> {
        if self.spec.oauth.token_format != Some(TokenFormat::Jwt) {
            return self.provider.fresh("blt_at_");
        }
        let audience = grant.sign_in.audience.as_ref().unwrap_or(&caller.id);
        let mut claims = self.token_claims(grant, caller, audience);
        claims.insert("client_id".into(), caller.id.clone().into());
        claims.extend(grant.scope.clone().map(|scope| ("scope".into(), scope.into())));
        self.sign("at+jwt", claims)
    }

    /// The table's `claims` come last, so that a scenario can make a token wrong on purpose.
    fn token_claims(&self, grant: &Grant, caller: &Caller, audience: &str) -> Map<String, Value> {
        let now = unix_seconds(&self.provider.setup.clock);
        let expiry = now.saturating_add_unsigned(access_lifetime(self.spec).as_secs());
        let mut claims = Map::from_iter([
            ("iss".into(), self.provider.issuer.url().into()),
            ("sub".into(), caller.id.clone().into()),
            ("aud".into(), audience.into()),
            ("iat".into(), now.into()),
            ("exp".into(), expiry.into()),
        ]);
        if !grant.sign_in.is_machine {
            claims.extend(self.user_claims());
        }
        claims
    }

    fn sign(&self, media_type: &str, mut claims: Map<String, Value>) -> Result<String, Denial> {
        claims.insert("jti".into(), self.provider.fresh("")?.into());
        let token = self.provider.signer()?.sign(media_type, &claims.into());
        token.ok_or_else(|| Denial::new("server_error", "backlot: cannot sign a token"))
    }
}
