//! An OAuth 2 and OpenID Connect provider with one user.

mod authorize;
mod clients;
mod device;
mod issuer;
pub(crate) mod kind;
mod lookup;
mod refresh;
mod signer;
mod tokens;
mod wire;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::{Request, StatusCode};
use parking_lot::Mutex;

pub use issuer::Issuer;
pub(crate) use wire::error_code;

use crate::rpc::Deferred;
use crate::{
    Answer, Call, Class, ErrorKind, Fake, FakeSpec, Observation, ReplyId, RequestView, Setup,
    Unused, random_text,
};
use kind::{Client, Endpoint};
use signer::Signer;
use wire::{Denial, Parameters};

/// The most tokens, codes and clients that a provider makes. Each token is searched for from then on,
/// and that search is built anew for each, so the cost grows with the square of their number.
const MOST_ISSUED: usize = 512;
const DISCOVERY: [&str; 2] =
    ["/.well-known/openid-configuration", "/.well-known/oauth-authorization-server"];

pub(crate) struct Provider {
    setup: Setup,
    spec: Mutex<Arc<FakeSpec>>,
    issuer: Issuer,
    /// Made on first use, since that takes a moment and many scenarios need no JWT.
    signer: OnceLock<Option<Signer>>,
    issued: AtomicUsize,
    /// The clients that registered themselves.
    registered: Mutex<HashMap<String, Client>>,
    codes: Mutex<HashMap<String, authorize::Code>>,
    devices: Mutex<HashMap<String, device::Device>>,
    refresh_tokens: Mutex<HashMap<String, refresh::RefreshToken>>,
    deliveries: tokens::Deliveries,
}

/// One request that is being answered.
struct Exchange<'a> {
    provider: &'a Provider,
    spec: &'a FakeSpec,
    view: &'a RequestView,
    parameters: Parameters,
}

impl Provider {
    fn new(spec: &FakeSpec, setup: Setup) -> Result<Self, String> {
        let credential = setup.credential.clone().unwrap_or_default();
        let issuer = credential
            .issuer
            .ok_or("its credential was made for another kind of fake: give it one of its own")?;
        let provider = Self {
            setup,
            spec: Mutex::default(),
            issuer,
            signer: OnceLock::new(),
            issued: AtomicUsize::new(0),
            registered: Mutex::default(),
            codes: Mutex::default(),
            devices: Mutex::default(),
            refresh_tokens: Mutex::default(),
            deliveries: tokens::Deliveries::default(),
        };
        provider.rebind(spec);
        provider.adopt_first_token(spec, &credential.value);
        Ok(provider)
    }

    fn endpoint(&self, path: &str) -> Option<Endpoint> {
        let spec = self.spec.lock();
        let mut endpoints = Endpoint::USUAL_PATHS.into_iter().map(|(endpoint, _)| endpoint);
        endpoints.find(|endpoint| spec.oauth.path_of(*endpoint) == path)
    }

    fn answer(&self, view: &RequestView) -> Answer {
        let spec = Arc::clone(&self.spec.lock());
        let answer = Parameters::of(view).and_then(|parameters| {
            Exchange { provider: self, spec: &spec, view, parameters }.route()
        });
        answer.unwrap_or_else(|denial| {
            self.report(view, &denial);
            denial.answer()
        })
    }

    fn report(&self, view: &RequestView, denial: &Denial) {
        let is_enforced = |rule: &&str| self.spec.lock().enforces(&self.setup.name, rule);
        if let Some(rule) = denial.rule.filter(is_enforced) {
            (self.setup.observer)(Observation::Violation {
                rule: rule.into(),
                subject: view.subject(),
                message: backlot_matchers::excerpt(&denial.description, 2000),
            });
        }
    }

    /// A new token, code or id.
    fn fresh(&self, prefix: &str) -> Result<String, Denial> {
        if self.issued.fetch_add(1, Ordering::Relaxed) >= MOST_ISSUED {
            let message = format!("backlot: a provider issues {MOST_ISSUED} tokens and codes");
            return Err(Denial::new("server_error", message).breaks("oauth.limit"));
        }
        let random = random_text(40).map_err(|it| Denial::new("server_error", it.to_string()))?;
        Ok(format!("{prefix}{random}"))
    }

    fn signer(&self) -> Result<&Signer, Denial> {
        let signer = self.signer.get_or_init(Signer::generate).as_ref();
        signer.ok_or_else(|| Denial::new("server_error", "backlot: cannot make a signing key"))
    }
}

impl Exchange<'_> {
    fn route(&self) -> Result<Answer, Denial> {
        let (method, path) = (self.view.method.as_str(), &self.view.path);
        if method == "GET" && DISCOVERY.iter().any(|known| path.contains(known)) {
            return Ok(self.discovery());
        }
        let Some(endpoint) = self.provider.endpoint(path) else {
            return Ok(Answer::error(&ErrorKind::NotFound.into()));
        };
        match (endpoint, method) {
            (Endpoint::Authorize, "GET" | "POST") => self.authorize(),
            (Endpoint::Activate, "GET" | "POST") => self.activate(),
            (Endpoint::Userinfo, "GET" | "POST") => self.userinfo(),
            (Endpoint::Jwks, "GET") => self.jwks(),
            (Endpoint::Token, "POST") => self.token(),
            (Endpoint::Device, "POST") => self.start_device(),
            (Endpoint::Revoke, "POST") => self.revoke(),
            (Endpoint::Introspect, "POST") => self.introspect(),
            (Endpoint::Register, "POST") => self.register(),
            // A probe, or a browser's preflight.
            (_, "HEAD" | "OPTIONS") => Ok(Answer::empty(StatusCode::METHOD_NOT_ALLOWED)),
            _ => {
                let denial = Denial::malformed(format!("{path} does not take {method}"));
                Err(Denial { status: StatusCode::METHOD_NOT_ALLOWED, ..denial })
            }
        }
    }

    fn enforces(&self, rule: &str) -> bool {
        self.spec.enforces(&self.provider.setup.name, rule)
    }

    /// Refuses with what `breach` finds, if the rule is on.
    fn check(
        &self,
        rule: &'static str,
        breach: impl FnOnce() -> Option<Denial>,
    ) -> Result<(), Denial> {
        self.enforces(rule).then(breach).flatten().map_or(Ok(()), |it| Err(it.breaks(rule)))
    }

    fn now(&self) -> std::time::Duration {
        self.provider.setup.clock.now()
    }
}

impl Fake for Provider {
    fn receive(self: Arc<Self>, request: Request<Bytes>) -> Box<dyn Call> {
        let view = RequestView::from_http(&request);
        // Token requests are what a provider is for, so checks and faults count them by default.
        let is_counted = self.endpoint(&view.path) == Some(Endpoint::Token);
        Box::new(Deferred {
            class: if is_counted { Class::Model } else { Class::Other },
            view,
            answer: move |view: &RequestView| self.answer(view),
            fail: |_, error| wire::scripted(error),
        })
    }

    fn expire(&self) {
        self.issuer.remove_all();
    }

    fn restart(&self) {
        self.issuer.remove_all();
        self.codes.lock().clear();
        self.devices.lock().clear();
        self.refresh_tokens.lock().clear();
    }

    fn rebind(&self, spec: &FakeSpec) {
        let url = kind::issuer_url(spec).unwrap_or_default();
        self.issuer.open(&url, spec.oauth.scopes.clone(), &self.setup.clock);
        *self.spec.lock() = Arc::new(spec.clone());
    }

    fn unused(&self) -> Vec<Unused> {
        Vec::new()
    }

    fn serve_again(&self, reply: &ReplyId) {
        self.deliveries.note_spoiled(reply);
    }
}
