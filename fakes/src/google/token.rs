//! Google's OAuth exchange: a JWT signed by a service account buys an access token.

use std::time::Duration;

use backlot_clock::Clock;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use serde_json::{Value, json};

use super::account::GOOGLE_TOKEN_URI;
use crate::date::unix_seconds;
use crate::model::{Core, Refusal};
use crate::{Answer, Api, ErrorKind, Minted, Observation, RequestView, Rule, Span};

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const AUDIENCES: [&str; 2] = [GOOGLE_TOKEN_URI, "https://www.googleapis.com/oauth2/v4/token"];
const HOUR: i64 = 3600;
/// How far a client's clock may be off, in seconds.
const SKEW: i64 = 300;
/// Each token is traced from then on, so past this many the newest one is renewed.
const MOST_TOKENS: usize = 256;

pub(super) struct Tokens {
    lifetime: Duration,
    /// Each with the clock's time at which it expires.
    issued: Mutex<Vec<(String, Duration)>>,
}

impl Tokens {
    pub fn new(lifetime: Option<Span>) -> Self {
        Self {
            lifetime: lifetime.map_or(Duration::from_hours(1), |span| span.0),
            issued: Mutex::default(),
        }
    }

    pub fn expire(&self) {
        self.issued.lock().iter_mut().for_each(|(_, expiry)| *expiry = Duration::ZERO);
    }

    pub fn exchange(&self, core: &Core, view: &RequestView) -> Result<Value, Refusal> {
        let contract = core.contract(Api::Vertex);
        contract.check(Rule::TokenRequest, || {
            let grant = field(view, "grant_type").unwrap_or_default();
            let refusal = Refusal::from(format!("Invalid grant_type: {grant}"));
            (grant != GRANT_TYPE).then(|| refusal.code("unsupported_grant_type"))
        })?;
        let assertion = field(view, "assertion").unwrap_or_default();
        let claims = verify(&assertion, core.credential.as_ref()).map_err(invalid_grant)?;
        contract.check(Rule::TokenRequest, || flawed_claim(&claims, &core.clock))?;
        Ok(json!({
            "access_token": self.issue(core),
            "expires_in": self.lifetime.as_secs(),
            "token_type": "Bearer",
        }))
    }

    fn issue(&self, core: &Core) -> String {
        let expiry = core.clock.now() + self.lifetime;
        let mut issued = self.issued.lock();
        if let Some(newest) = issued.get_mut(MOST_TOKENS - 1) {
            newest.1 = expiry;
            return newest.0.clone();
        }
        let token = format!("ya29.c.{}{}", core.issued.id(), core.issued.id());
        issued.push((token.clone(), expiry));
        drop(issued);
        core.observe(Observation::TokenIssued { token: token.clone() });
        token
    }

    pub fn authenticate(&self, core: &Core, view: &RequestView) -> Result<(), Refusal> {
        let parameter = view.parameter("key");
        if core.accepts([view.header("x-goog-api-key"), parameter.as_deref()])
            && view.bearer().is_none()
        {
            return Ok(());
        }
        let bearer = view.bearer().unwrap_or_default();
        let issued = self.issued.lock();
        let expiry = issued.iter().find(|(token, _)| token == bearer).map(|(_, expiry)| *expiry);
        drop(issued);
        // Google's client libraries may skip the exchange, and send a JWT that they signed.
        let is_self_signed = || {
            verify(bearer, core.credential.as_ref())
                .is_ok_and(|claims| is_current(&claims, &core.clock))
        };
        let refusal = Refusal::from(ErrorKind::Unauthenticated);
        match expiry {
            Some(expiry) if core.clock.now() < expiry => Ok(()),
            Some(_) => Err(refusal.code("ACCESS_TOKEN_EXPIRED")),
            None if core.accepts([view.bearer()]) || is_self_signed() => Ok(()),
            None if bearer.is_empty() => Err(refusal.code("CREDENTIALS_MISSING")),
            None => Err(refusal.code("ACCESS_TOKEN_TYPE_UNSUPPORTED")),
        }
    }
}

/// A field of a form, or of JSON.
fn field(view: &RequestView, name: &str) -> Option<String> {
    if let Some(json) = view.json() {
        return json[name].as_str().map(Into::into);
    }
    let mut fields = form_urlencoded::parse(view.body());
    fields.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// The claims of a JWT that the service account signed.
fn verify(jwt: &str, account: Option<&Minted>) -> Result<Value, &'static str> {
    const UNREADABLE: &str = "Invalid JWT: it is not three parts of base64url.";
    let decode = |part: &str| URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).ok();
    let parse = |part: &str| serde_json::from_slice::<Value>(&decode(part)?).ok();
    let (signed, signature) = jwt.rsplit_once('.').ok_or(UNREADABLE)?;
    let (header, claims) = signed.split_once('.').ok_or(UNREADABLE)?;
    let (header, claims) = parse(header).zip(parse(claims)).ok_or(UNREADABLE)?;
    let Some(account) = account else {
        return Ok(claims);
    };
    if claims["iss"].as_str() != account.identity.as_deref() {
        return Err("Invalid grant: account not found");
    }
    let key = account.public_key.as_deref().unwrap_or_default();
    let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key);
    let signature = decode(signature).unwrap_or_default();
    if header["alg"] != "RS256" || key.verify(signed.as_bytes(), &signature).is_err() {
        return Err("Invalid JWT Signature.");
    }
    Ok(claims)
}

fn flawed_claim(claims: &Value, clock: &Clock) -> Option<Refusal> {
    if !AUDIENCES.iter().any(|audience| claims["aud"] == *audience) {
        let refusal = invalid_grant("Invalid JWT: Failed audience check.");
        return Some(refusal.noting(format!("`aud` must be {GOOGLE_TOKEN_URI}")));
    }
    if !is_current(claims, clock) {
        return Some(invalid_grant(
            "Invalid JWT: Token must be a short-lived token (60 minutes) and in a reasonable \
             timeframe. Check your iat and exp values in the JWT claim.",
        ));
    }
    let has_scope = claims["scope"].as_str().is_some_and(|scope| !scope.trim().is_empty());
    let refusal = Refusal::from("Invalid OAuth scope or ID token audience provided.");
    (!has_scope).then(|| refusal.code("invalid_scope"))
}

fn is_current(claims: &Value, clock: &Clock) -> bool {
    let seconds = |key: &str| claims[key].as_f64().map(|seconds| seconds as i64);
    let now = unix_seconds(clock);
    seconds("iat").zip(seconds("exp")).is_some_and(|(issued, expiry)| {
        issued <= now + SKEW && now < expiry && expiry.saturating_sub(issued) <= HOUR + SKEW
    })
}

fn invalid_grant(message: &str) -> Refusal {
    Refusal::new(ErrorKind::InvalidGrant, message)
}

pub(super) fn error_answer(refusal: &Refusal) -> Answer {
    let kind = refusal.error.kind();
    let code = refusal.code.unwrap_or(crate::oauth::error_code(kind));
    let description = refusal.error.message_or(kind.usual_message());
    let body = refusal.body_or(json!({ "error": code, "error_description": description }));
    Answer::json(refusal.error.status_or(kind.usual_status()), &body)
}
