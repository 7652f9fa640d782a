//! Who is asking, and for which scopes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::StatusCode;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::Exchange;
use super::authorize::is_redirect_uri;
use super::kind::Client;
use super::wire::{Denial, uncached};
use crate::Answer;

/// A client that has proved who it is, as far as it can.
pub(super) struct Caller {
    pub id: String,
    pub has_secret: bool,
}

impl Exchange<'_> {
    /// `None` if any client is welcome, and nothing is known of this one.
    pub(super) fn client(&self, id: &str) -> Result<Option<Client>, Denial> {
        let listed = &self.spec.oauth.clients;
        let registered = || self.provider.registered.lock().get(id).cloned();
        match listed.get(id).cloned().or_else(registered) {
            None if !listed.is_empty() => {
                Err(Denial::new("invalid_client", format!("there is no client `{id}`")))
            }
            known => Ok(known),
        }
    }

    pub(super) fn authenticate(&self) -> Result<Caller, Denial> {
        let in_body = self.parameters.owned("client_secret");
        let (id, secret) = match self.basic() {
            Some((id, secret)) => (id, Some(secret).filter(|it| !it.is_empty()).or(in_body)),
            None => (self.parameters.need("client_id")?.to_owned(), in_body),
        };
        let Some(client) = self.client(&id)? else {
            return Ok(Caller { id, has_secret: secret.is_some() });
        };
        // The RFC has a secret form-encoded within Basic, and many clients leave that out.
        let fits = |expected: &String| {
            secret.as_ref().is_some_and(|it| it == expected || form_decoded(it) == *expected)
        };
        match client.secret.iter().all(fits) {
            true => Ok(Caller { id, has_secret: client.secret.is_some() }),
            false => Err(Denial::new("invalid_client", "the client's secret is missing or wrong")),
        }
    }

    fn basic(&self) -> Option<(String, String)> {
        let (scheme, encoded) = self.view.header("authorization")?.split_once(' ')?;
        let encoded = scheme.eq_ignore_ascii_case("basic").then(|| encoded.trim())?;
        let pair = String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?;
        let (id, secret) = pair.split_once(':')?;
        Some((form_decoded(id), secret.into()))
    }

    /// The scopes that a new sign-in asks for, or else all that the table lists.
    pub(super) fn requested_scope(&self) -> Result<String, Denial> {
        let known = self.spec.oauth.scopes.as_ref();
        let Some(requested) = self.parameters.get("scope") else {
            return Ok(known.map(|all| all.join(" ")).unwrap_or_default());
        };
        self.check("oauth.scope", || {
            let known = known?;
            let mut requested = requested.split_whitespace();
            let unknown = requested.find(|scope| !known.iter().any(|it| it == scope))?;
            Some(Denial::new("invalid_scope", format!("there is no scope `{unknown}`")))
        })?;
        Ok(requested.into())
    }

    /// Dynamic registration, which MCP clients use.
    pub(super) fn register(&self) -> Result<Answer, Denial> {
        let refuse = |code, message| Denial::new(code, message).breaks("oauth.request");
        let metadata = self.view.json().filter(|it| it.is_object()).cloned();
        let mut metadata =
            metadata.ok_or_else(|| refuse("invalid_client_metadata", "send a JSON object"))?;
        let uris = metadata.get("redirect_uris").filter(|it| !it.is_null()).cloned();
        let uris = serde_json::from_value::<Vec<String>>(uris.unwrap_or_else(|| json!([]))).ok();
        let redirect_uris = uris.filter(|all| all.iter().all(|it| is_redirect_uri(it)));
        let redirect_uris = redirect_uris.ok_or_else(|| {
            refuse("invalid_redirect_uri", "`redirect_uris` must list absolute URIs")
        })?;

        let id = self.provider.fresh("client_")?;
        metadata["client_id"] = id.clone().into();
        if metadata["token_endpoint_auth_method"].is_null() {
            metadata["token_endpoint_auth_method"] = "client_secret_basic".into();
        }
        let is_public = metadata["token_endpoint_auth_method"] == "none";
        let secret = (!is_public).then(|| self.provider.fresh("blt_cs_")).transpose()?;
        if let Some(secret) = &secret {
            self.provider.setup.trace_secret(secret);
            metadata["client_secret"] = secret.clone().into();
            metadata["client_secret_expires_at"] = Value::from(0);
        }
        self.provider.registered.lock().insert(id, Client { secret, redirect_uris });
        Ok(uncached(StatusCode::CREATED, &metadata))
    }
}

fn form_decoded(text: &str) -> String {
    percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into_owned()
}
