//! The authorization code flow, with PKCE.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::{StatusCode, Uri};
use sha2::{Digest, Sha256};

use super::Exchange;
use super::clients::Caller;
use super::issuer::SignIn;
use super::kind::{Client, User};
use super::tokens::{Delivery, Grant};
use super::wire::Denial;
use crate::Answer;

const CODE_LIFETIME: Duration = Duration::from_mins(10);

pub(super) struct Code {
    sign_in: Arc<SignIn>,
    /// As the request gave it, if it did.
    redirect_uri: Option<String>,
    challenge: Option<Challenge>,
    nonce: Option<String>,
    expiry: Duration,
    spent: Option<Arc<Delivery>>,
}

enum Challenge {
    Plain(String),
    Hashed(String),
}

impl Exchange<'_> {
    /// There is no page to fill in: the user's decision comes back as the redirect.
    pub(super) fn authorize(&self) -> Result<Answer, Denial> {
        let id = self.parameters.need("client_id")?;
        let client = self.client(id)?.unwrap_or_default();
        // An error before this point must not be sent to an address that nobody vouches for.
        let target = self.redirect_target(&client)?;
        let mut query = form_urlencoded::Serializer::new(String::new());
        match self.issue_code(id, &client) {
            Ok(Some(code)) => query.append_pair("code", &code),
            Ok(None) => return Ok(Answer::whole(StatusCode::OK, "text/plain", "Sign in\n")),
            Err(denial) => {
                self.provider.report(self.view, &denial);
                let description = &denial.description;
                query
                    .append_pair("error", denial.code)
                    .append_pair("error_description", description)
            }
        };
        query.extend_pairs(self.parameters.get("state").map(|state| ("state", state)));
        query.append_pair("iss", &self.provider.issuer.url());
        let joint = if target.contains('?') { '&' } else { '?' };
        let location = format!("{target}{joint}{}", query.finish());
        Ok(Answer::empty(StatusCode::FOUND).with_header("location", &location))
    }

    fn redirect_target(&self, client: &Client) -> Result<String, Denial> {
        let target = match (self.parameters.get("redirect_uri"), &client.redirect_uris[..]) {
            (None, [only]) => only.as_str(),
            _ => self.parameters.need("redirect_uri")?,
        };
        if !is_redirect_uri(target) {
            return Err(Denial::malformed("`redirect_uri` must be absolute, with no fragment"));
        }
        self.check("oauth.redirect-uri", || {
            let listed = &client.redirect_uris;
            let is_known = listed.is_empty() || listed.iter().any(|it| is_same_target(it, target));
            let message = format!("`redirect_uri` {target} is not among the client's");
            (!is_known).then(|| Denial::new("invalid_request", message))
        })?;
        Ok(target.into())
    }

    /// `None` if the user never answers.
    fn issue_code(&self, id: &str, client: &Client) -> Result<Option<String>, Denial> {
        if self.parameters.need("response_type")? != "code" {
            let denial = Denial::new("unsupported_response_type", "`response_type` must be `code`");
            return Err(denial.breaks("oauth.request"));
        }
        let (sign_in, challenge) = (self.new_sign_in(id)?, self.challenge()?);
        self.check("oauth.pkce-missing", || {
            let is_hashed = matches!(challenge, Some(Challenge::Hashed(_)));
            let message = "a public client needs a `code_challenge` with the method S256";
            (client.secret.is_none() && !is_hashed).then(|| Denial::new("invalid_request", message))
        })?;
        match self.spec.oauth.user.unwrap_or_default() {
            User::Approves => {}
            User::Denies => return Err(Denial::new("access_denied", "the user said no")),
            User::Waits => return Ok(None),
        }
        let code = Code {
            sign_in: Arc::new(sign_in),
            redirect_uri: self.parameters.owned("redirect_uri"),
            challenge,
            nonce: self.parameters.owned("nonce"),
            expiry: self.now() + CODE_LIFETIME,
            spent: None,
        };
        let text = self.provider.fresh("code_")?;
        self.provider.codes.lock().insert(text.clone(), code);
        Ok(Some(text))
    }

    fn challenge(&self) -> Result<Option<Challenge>, Denial> {
        let Some(text) = self.parameters.owned("code_challenge") else {
            return Ok(None);
        };
        self.check("oauth.pkce", || misshapen("code_challenge", &text))?;
        match self.parameters.get("code_challenge_method") {
            Some("S256") => Ok(Some(Challenge::Hashed(text))),
            Some("plain") | None => Ok(Some(Challenge::Plain(text))),
            Some(other) => Err(Denial::malformed(format!(
                "`code_challenge_method` is S256 or plain, not {other}"
            ))),
        }
    }

    pub(super) fn redeem_code(&self, caller: &Caller) -> Result<Grant, Denial> {
        let mut codes = self.provider.codes.lock();
        let code = codes.get_mut(self.parameters.need("code")?);
        let code = code.filter(|code| code.sign_in.client.as_ref() == Some(&caller.id));
        let code = code.ok_or_else(|| Denial::grant("this client was given no such code"))?;
        if let Some(earlier) = code.spent.as_ref().filter(|_| self.enforces("oauth.code-reuse")) {
            code.sign_in.revoke();
            let message = "this code was already used, so the tokens that it gave are revoked";
            return Err(earlier.refuse_repeat("oauth.code-reuse", message));
        }
        if self.now() >= code.expiry {
            return Err(Denial::grant("the code has expired"));
        }
        self.check("oauth.redirect-uri", || {
            let first = code.redirect_uri.as_deref()?;
            let message = format!("`redirect_uri` must be {first}, as it was for the code");
            (self.parameters.get("redirect_uri") != Some(first)).then(|| Denial::grant(message))
        })?;
        self.check("oauth.pkce", || self.flawed_verifier(code.challenge.as_ref()))?;
        let grant = Grant { nonce: code.nonce.clone(), ..Grant::of(&code.sign_in) };
        code.spent = Some(Arc::clone(&grant.delivery));
        Ok(grant)
    }

    fn flawed_verifier(&self, challenge: Option<&Challenge>) -> Option<Denial> {
        let (challenge, verifier) = match (challenge, self.parameters.get("code_verifier")) {
            (Some(challenge), Some(verifier)) => (challenge, verifier),
            (Some(_), None) => return Some(Denial::grant("`code_verifier` is missing")),
            (None, Some(_)) => return Some(Denial::grant("the code had no `code_challenge`")),
            (None, None) => return None,
        };
        let fits = match challenge {
            Challenge::Plain(text) => text == verifier,
            Challenge::Hashed(text) => *text == URL_SAFE_NO_PAD.encode(Sha256::digest(verifier)),
        };
        let mismatch = || Denial::grant("`code_verifier` does not match the `code_challenge`");
        misshapen("code_verifier", verifier).or_else(|| (!fits).then(mismatch))
    }
}

fn misshapen(name: &str, text: &str) -> Option<Denial> {
    let is_unreserved = |it: char| it.is_ascii_alphanumeric() || "-._~".contains(it);
    let fits = (43..=128).contains(&text.len()) && text.chars().all(is_unreserved);
    let message = format!("`{name}` must be 43 to 128 letters, digits and -._~");
    (!fits).then(|| Denial::new("invalid_request", message))
}

/// An app's own scheme counts too, as in `com.example.app:/done`.
pub(super) fn is_redirect_uri(text: &str) -> bool {
    let scheme = text.split_once(':').map_or("", |(scheme, _)| scheme);
    let is_scheme = scheme.starts_with(char::is_alphabetic) && !scheme.contains('/');

    is_scheme && text.chars().all(|it| it.is_ascii_graphic() && it != '#')
}

/// A native app listens on whichever loopback port is free, so there the port does not count.
fn is_same_target(listed: &str, given: &str) -> bool {
    let without_port = |text: &str| {
        let uri: Uri = text.parse().ok()?;
        let host = uri.host().filter(|it| ["127.0.0.1", "[::1]", "localhost"].contains(it))?;
        Some(format!("{}://{host}{}", uri.scheme_str()?, uri.path_and_query()?))
    };
    listed == given || without_port(listed).is_some_and(|it| Some(it) == without_port(given))
}
