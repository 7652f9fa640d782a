//! The endpoints that describe the provider, its user and its tokens, and the one that revokes.

use http::StatusCode;
use serde_json::{Map, Value, json};

use super::Exchange;
use super::kind::Endpoint;
use super::tokens::DEVICE_GRANT;
use super::wire::{Denial, uncached};
use crate::Answer;
use crate::date::unix_seconds;

impl Exchange<'_> {
    /// An endpoint's path is below the issuer's host, whatever path the issuer itself has.
    pub(super) fn url_of(&self, endpoint: Endpoint) -> String {
        let issuer = self.provider.issuer.url();
        let origin: Vec<_> = issuer.split('/').take(3).collect();
        format!("{}{}", origin.join("/"), self.spec.oauth.path_of(endpoint))
    }

    pub(super) fn discovery(&self) -> Answer {
        let mut document = json!({
            "issuer": self.provider.issuer.url(),
            "authorization_endpoint": self.url_of(Endpoint::Authorize),
            "token_endpoint": self.url_of(Endpoint::Token),
            "device_authorization_endpoint": self.url_of(Endpoint::Device),
            "revocation_endpoint": self.url_of(Endpoint::Revoke),
            "introspection_endpoint": self.url_of(Endpoint::Introspect),
            "userinfo_endpoint": self.url_of(Endpoint::Userinfo),
            "registration_endpoint": self.url_of(Endpoint::Register),
            "jwks_uri": self.url_of(Endpoint::Jwks),
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported":
                ["authorization_code", "refresh_token", "client_credentials", DEVICE_GRANT],
            "code_challenge_methods_supported": ["S256", "plain"],
            "token_endpoint_auth_methods_supported":
                ["client_secret_basic", "client_secret_post", "none"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
            "authorization_response_iss_parameter_supported": true,
        });
        if let Some(scopes) = &self.spec.oauth.scopes {
            document["scopes_supported"] = json!(scopes);
        }
        Answer::json(StatusCode::OK, &document)
    }

    pub(super) fn jwks(&self) -> Result<Answer, Denial> {
        Ok(Answer::json(StatusCode::OK, &json!({ "keys": [self.provider.signer()?.jwk] })))
    }

    pub(super) fn user_claims(&self) -> Map<String, Value> {
        let mut claims = Map::from_iter([
            ("sub".into(), "user-1".into()),
            ("name".into(), "Test User".into()),
            ("email".into(), "user@example.com".into()),
            ("email_verified".into(), true.into()),
        ]);
        claims.extend(self.spec.oauth.claims.clone().unwrap_or_default());
        claims
    }

    pub(super) fn userinfo(&self) -> Result<Answer, Denial> {
        let access = self.view.bearer().and_then(|token| self.provider.issuer.current(token));
        match access.filter(|it| !it.sign_in.is_machine) {
            Some(_) => Ok(uncached(StatusCode::OK, &self.user_claims().into())),
            None => Err(Denial::new("invalid_token", "this is no current access token of a user")),
        }
    }

    pub(super) fn introspect(&self) -> Result<Answer, Denial> {
        self.authenticate()?;
        let (token, now) = (self.parameters.need("token")?, self.now());
        let refresh_tokens = self.provider.refresh_tokens.lock();
        let refresh_token = refresh_tokens.get(token).filter(|it| it.is_current(now));
        let access = self.provider.issuer.current(token);
        let (sign_in, scope) = match (&access, refresh_token) {
            (Some(access), _) => (&access.sign_in, &access.scope),
            (None, Some(token)) => (&token.sign_in, &token.sign_in.scope),
            (None, None) => return Ok(uncached(StatusCode::OK, &json!({ "active": false }))),
        };
        let expiry = access.as_ref().map(|access| {
            let left = access.expiry.saturating_sub(now).as_secs();
            unix_seconds(&self.provider.setup.clock).saturating_add_unsigned(left)
        });
        let subject = match sign_in.is_machine {
            true => json!(sign_in.client),
            false => json!(self.user_claims().get("sub")),
        };
        let mut body = json!({
            "active": true, "iss": self.provider.issuer.url(), "sub": subject, "exp": expiry,
            "client_id": sign_in.client, "scope": scope, "aud": sign_in.audience,
        });
        if let Some(members) = body.as_object_mut() {
            members.retain(|_, value| !value.is_null());
        }
        Ok(uncached(StatusCode::OK, &body))
    }

    /// A refresh token takes its whole sign-in with it. An unknown token is no error.
    pub(super) fn revoke(&self) -> Result<Answer, Denial> {
        // Some public clients do not name themselves here, and real providers let them.
        if self.parameters.get("client_id").is_some() || !self.spec.oauth.clients.is_empty() {
            self.authenticate()?;
        }
        let token = self.parameters.need("token")?;
        self.provider.issuer.remove(token);
        if let Some(token) = self.provider.refresh_tokens.lock().get(token) {
            token.sign_in.revoke();
        }
        Ok(uncached(StatusCode::OK, &json!({})))
    }
}
