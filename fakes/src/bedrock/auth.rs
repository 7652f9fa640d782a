use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::region_of;
use crate::date::unix_seconds;
use crate::model::{Core, Refusal};
use crate::sigv4::{Authorization, Message, is_host};
use crate::{Api, BodyError, ErrorKind, RequestView, Rule};

/// How far a request's time may be off, in seconds.
const SKEW: u64 = 300;

pub(super) fn authenticate(core: &Core, view: &RequestView) -> Result<(), Refusal> {
    let Some(credential) = &core.credential else {
        return Ok(());
    };
    let Some(header) = view.header("authorization") else {
        return Err(forbidden(
            "MissingAuthenticationTokenException",
            "Missing Authentication Token",
        ));
    };
    if let Some(key) = view.bearer() {
        // A secret access key is no API key.
        let is_valid = credential.identity.is_none() && credential.accepts(key);
        let message = "Authentication failed: Please make sure your API Key is valid.";
        return is_valid.then_some(()).ok_or_else(|| forbidden("AccessDeniedException", message));
    }
    let claimed = Authorization::parse(header).ok_or_else(|| {
        let message =
            "Authorization header requires 'Credential', 'SignedHeaders' and 'Signature'.";
        forbidden("IncompleteSignatureException", message)
    })?;
    if Some(&claimed.key_id) != credential.identity.as_ref() {
        return Err(ErrorKind::Unauthenticated.into());
    }
    let contract = core.contract(Api::Converse);
    let now = unix_seconds(&core.clock);
    contract
        .check(Rule::SigningScope, || wrong_scope(&claimed, view, now).map(|why| mismatch(&why)))?;
    // Only the start of such a body was read, and its size is refused next.
    if view.body_error() == Some(&BodyError::TooLarge) {
        return Ok(());
    }
    verify(&claimed, &view.signable(), &credential.value)
}

fn wrong_scope(claimed: &Authorization, view: &RequestView, now: i64) -> Option<String> {
    let service = if super::is_mantle(view) { "bedrock-mantle" } else { "bedrock" };
    if claimed.service != service {
        return Some(format!("Credential should be scoped to correct service: '{service}'."));
    }
    if region_of(&view.host).is_some_and(|region| region != claimed.region) {
        return Some("Credential should be scoped to a valid region.".into());
    }
    if !claimed.signed_headers.iter().any(|name| is_host(name)) {
        let message = "'Host' or ':authority' must be a 'SignedHeader' in the AWS Authorization.";
        return Some(message.into());
    }
    let stamp = view.header("x-amz-date").unwrap_or_default();
    let time =
        DateTime::strptime("%Y%m%dT%H%M%SZ", stamp).and_then(|time| Offset::UTC.to_timestamp(time));
    let is_fresh = time.is_ok_and(|time| time.as_second().abs_diff(now) <= SKEW);
    (!is_fresh || stamp.get(..8) != Some(&claimed.date))
        .then(|| format!("Signature expired: X-Amz-Date '{stamp}' is not within 5 minutes of now."))
}

fn verify(claimed: &Authorization, message: &Message<'_>, secret: &str) -> Result<(), Refusal> {
    if claimed.clone().sign(message, secret) == *claimed {
        return Ok(());
    }
    Err(mismatch(&format!(
        "The request signature we calculated does not match the signature you provided. Check your \
         AWS Secret Access Key and signing method. Consult the service documentation for \
         details.\n\nThe Canonical String for this request should have been\n'{}'\n\nThe \
         String-to-Sign should have been\n'{}'\n",
        claimed.canonical_request(message),
        claimed.string_to_sign(message),
    )))
}

fn mismatch(message: &str) -> Refusal {
    forbidden("InvalidSignatureException", message)
}

fn forbidden(code: &'static str, message: &str) -> Refusal {
    Refusal::new(ErrorKind::Unauthenticated, message).code(code)
}
