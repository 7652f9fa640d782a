//! The `oauth` kind of fake.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::Uri;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Issuer, Provider};
use crate::spec::{Descriptor, NETWORK, Review};
use crate::{CredentialChoice, FakeSpec, MintError, Minted, ProtocolRule, Span};

crate::spec::keys! {
    pub struct Keys {
        /// `oauth`: its URL. Default: that of its first host, or of `listen`.
        pub issuer: Option<String>,
        /// `oauth`: the endpoints that are not at their usual paths.
        pub paths: Option<BTreeMap<Endpoint, String>>,
        /// `oauth`: the clients that it knows, by id. Default: any id, with any secret or none.
        pub clients: BTreeMap<String, Client>,
        /// `oauth`: the scopes that it knows, all of which its credential has. Default: any.
        pub scopes: Option<Vec<String>>,
        /// `oauth`: what the user does when asked to sign in. Default: `approves`.
        pub user: Option<User>,
        /// `oauth`: claims about the user, for ID tokens and the userinfo endpoint.
        pub claims: Option<Map<String, Value>>,
        /// `oauth`: further members of each answer that holds a token.
        pub token_extras: Option<Map<String, Value>>,
        /// `oauth`: how its access tokens look. Default: `opaque`.
        pub token_format: Option<TokenFormat>,
        /// `oauth`: which token of an earlier sign-in its credential is. Default: `refresh_token`.
        pub starts_with: Option<FirstToken>,
        /// `oauth`: whether a refresh spends its refresh token and gives a new one. Default: true.
        pub rotation: Option<bool>,
        /// `oauth`: how long a spent refresh token can still be used. Default: not at all.
        pub reuse_grace: Option<Span>,
        /// `oauth`: how long a refresh token lasts. Default: for ever.
        pub refresh_lifetime: Option<Span>,
        /// `oauth`: the whole seconds that a device must wait between polls. Default: 1s.
        pub poll_interval: Option<Span>,
    }
}

#[rustfmt::skip]
const RULES: &[ProtocolRule] = &[
    ProtocolRule::on("oauth.request", "RFC 6749; RFC 7591"),
    ProtocolRule::off("oauth.form", "RFC 6749; claude and codex send JSON"),
    ProtocolRule::on("oauth.redirect-uri", "RFC 6749; RFC 8252"),
    ProtocolRule::on("oauth.pkce", "RFC 7636"),
    ProtocolRule::off("oauth.pkce-missing", "RFC 9700, which not all providers enforce"),
    ProtocolRule::on("oauth.scope", "RFC 6749; the scenario's `scopes`"),
    ProtocolRule::on("oauth.code-reuse", "RFC 6749"),
    ProtocolRule::on("oauth.refresh-reuse", "RFC 9700"),
    ProtocolRule::off("oauth.poll-interval", "RFC 8628, where it is no error"),
];

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[NETWORK, &["rules", "token_lifetime"], Keys::NAMES],
    protocol_rules: &[RULES],
    validate,
    mint,
    issues_tokens: true,
    ..Descriptor::new("oauth", |spec, setup| Ok(Arc::new(Provider::new(spec, setup)?)))
};

/// A client that an `oauth` fake knows.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "OauthClient")]
pub struct Client {
    /// Without one, it is a public client.
    pub secret: Option<String>,
    /// Default: any. One on the loopback matches with any port.
    pub redirect_uris: Vec<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "OauthEndpoint")]
pub enum Endpoint {
    Authorize,
    Token,
    Device,
    Activate,
    Revoke,
    Introspect,
    Userinfo,
    Register,
    Jwks,
}

impl Endpoint {
    pub(super) const USUAL_PATHS: [(Self, &str); 9] = [
        (Self::Authorize, "/authorize"),
        (Self::Token, "/token"),
        (Self::Device, "/device"),
        (Self::Activate, "/activate"),
        (Self::Revoke, "/revoke"),
        (Self::Introspect, "/introspect"),
        (Self::Userinfo, "/userinfo"),
        (Self::Register, "/register"),
        (Self::Jwks, "/jwks"),
    ];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "OauthUser")]
pub enum User {
    #[default]
    Approves,
    Denies,
    /// Never answers, unless a step opens a device's `verification_uri_complete`.
    Waits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TokenFormat {
    Opaque,
    Jwt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FirstToken {
    RefreshToken,
    AccessToken,
}

impl Keys {
    pub(super) fn path_of(&self, endpoint: Endpoint) -> &str {
        let own = self.paths.as_ref().and_then(|paths| paths.get(&endpoint));
        let usual = Endpoint::USUAL_PATHS.iter().find(|(it, _)| *it == endpoint);
        own.map(String::as_str).or(usual.map(|(_, path)| *path)).unwrap_or_default()
    }
}

/// `None` if the table has only globs for hosts.
pub(super) fn issuer_url(spec: &FakeSpec) -> Option<String> {
    let is_name = |host: &&String| host.contains("${{") || !host.contains(['*', '?', '[', '{']);
    let of_host = || Some(format!("https://{}", spec.hosts.iter().flatten().find(is_name)?));
    let of_port = || Some(format!("http://127.0.0.1:{}", spec.listen?));
    spec.oauth.issuer.clone().or_else(of_host).or_else(of_port)
}

fn mint(_: &FakeSpec, _: &[&str]) -> Result<Minted, MintError> {
    Ok(Minted { issuer: Some(Issuer::default()), ..Minted::generic()? })
}

fn validate(spec: &FakeSpec, review: &mut Review) {
    let keys = &spec.oauth;
    let has_none = spec.credential == Some(CredentialChoice::None);
    review.refuse("credential", has_none, "its tokens are traced as a credential, so it needs one");
    let has_only_globs = spec.hosts.iter().flatten().next().is_some() && issuer_url(spec).is_none();
    review.refuse("hosts", has_only_globs, "no URL can be made from a glob: add `issuer`");
    let is_url = |text: &String| {
        let is_whole = |uri: Uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && !text.contains(['?', '#'])
        };
        text.contains("${{") || text.parse().is_ok_and(is_whole)
    };
    let message = "write a URL without a query, such as \"https://login.example.com\"";
    review.refuse("issuer", !keys.issuer.iter().all(is_url), message);

    let paths = Endpoint::USUAL_PATHS.map(|(endpoint, _)| keys.path_of(endpoint));
    for (index, path) in paths.iter().enumerate() {
        let is_plain = path.starts_with('/') && !path.contains(['?', '#', '*', ' ']);
        let message = format!("`{path}` is not a plain path, such as \"/oauth/token\"");
        review.refuse("paths", !is_plain, &message);
        let is_taken = paths.iter().take(index).any(|earlier| earlier == path);
        review.refuse("paths", is_taken, &format!("two endpoints are at `{path}`"));
    }
    review.each("scopes", keys.scopes.as_deref().unwrap_or_default(), |review, scope| {
        let is_one = !scope.is_empty() && !scope.contains(char::is_whitespace);
        review.require(is_one, "list each scope on its own, without spaces");
    });
    for (id, client) in &keys.clients {
        review.at("clients", |review| {
            review.at(id.as_str(), |review| {
                review.each("redirect_uris", &client.redirect_uris, |review, uri| {
                    let message = "write an absolute URI without a fragment";
                    let is_pending = uri.contains("${{");
                    review.require(is_pending || super::authorize::is_redirect_uri(uri), message);
                });
            });
        });
    }
    let is_idle = keys.rotation == Some(false) && keys.reuse_grace.is_some();
    review.refuse("reuse_grace", is_idle, "with `rotation = false` no token is ever spent");
    let lengths =
        [("poll_interval", keys.poll_interval), ("token_lifetime", spec.vertex.token_lifetime)];
    for (key, length) in lengths {
        let has_fraction = length.is_some_and(|it| it.0.subsec_nanos() != 0);
        review.refuse(key, has_fraction, "OAuth tells this to clients in whole seconds");
    }
}
