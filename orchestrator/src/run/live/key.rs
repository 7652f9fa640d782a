//! The caller's real key: where it is found, and how it takes the throwaway one's place.

use std::collections::HashMap;
use std::path::Path;

use backlot_fakes::sigv4::{Authorization, Message};
use backlot_fakes::{Auth, FakeSpec, Kind, Minted, RequestView};
use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST};
use http::{HeaderValue, Request};

use crate::scan::Secret;
use crate::scenario::Plan;

const KEY_HEADERS: [&str; 3] = ["x-api-key", "x-goog-api-key", "api-key"];
const SESSION_TOKEN: &str = "x-amz-security-token";
/// What `gcloud auth print-access-token` prints.
const VERTEX_TOKEN: &str = "GOOGLE_OAUTH_ACCESS_TOKEN";

/// The env file, and behind it the caller's variables.
pub(super) struct Environment(HashMap<String, String>);

impl Environment {
    pub(super) fn read(file: Option<&Path>) -> Result<Self, String> {
        let Some(file) = file else {
            return Ok(Self(HashMap::new()));
        };
        let entries = dotenvy::from_path_iter(file).and_then(Iterator::collect);
        entries.map(Self).map_err(|error| match error {
            // Its own message quotes the line, key and all.
            dotenvy::Error::LineParse(..) => {
                format!("{}: each line must read NAME=value", file.display())
            }
            error => format!("cannot read {}: {error}", file.display()),
        })
    }

    fn get(&self, name: &str) -> Option<Variable> {
        let value = (self.0.get(name).cloned()).or_else(|| std::env::var(name).ok())?;
        let (name, value) = (name.to_owned(), value.trim().to_owned());
        (!value.is_empty()).then_some(Variable { name, value })
    }

    fn first_of(&self, names: &[&str], fake: &str) -> Result<Variable, String> {
        let found = names.iter().find_map(|name| self.get(name));
        let found = found.ok_or_else(|| {
            let names = names.join(" or ");
            format!("the live fake `{fake}` needs your real key: set {names}, or use --env-file")
        })?;
        match HeaderValue::from_str(&found.value) {
            Ok(_) => Ok(found),
            Err(_) => Err(format!("{} holds characters that no key has", found.name)),
        }
    }
}

pub(super) struct Variable {
    name: String,
    value: String,
}

pub(super) enum RealKey {
    /// Sent as it is.
    Token(Variable),
    Aws {
        id: Variable,
        secret: Variable,
        session: Option<Variable>,
    },
}

impl RealKey {
    /// Looks in the variables that hold the fake's credential inside the sandbox.
    pub(super) fn find(
        fake: &str,
        spec: &FakeSpec,
        plan: &Plan,
        environment: &Environment,
    ) -> Result<Option<Self>, String> {
        let (Some(kind), Some(credential)) = (spec.kind_of(fake), spec.credential_of(fake)) else {
            return Ok(None);
        };
        let chosen = plan.credentials.get(credential).and_then(|it| it.env.as_ref());
        let names: Vec<&str> = match chosen.filter(|names| !names.is_empty()) {
            _ if kind == Kind::Vertex => vec![VERTEX_TOKEN],
            Some(names) => names.iter().map(String::as_str).collect(),
            // Otherwise the key for one vendor would go to another that is merely compatible.
            None if kind != Kind::Bedrock && has_other_hosts(fake, spec, kind) => {
                return Err(format!(
                    "the live fake `{fake}` has hosts that are not the vendor's: say which \
                     variable holds their key, with `env` under [credential.{credential}]"
                ));
            }
            None => kind.default_variables(spec).to_vec(),
        };
        let secret = environment.first_of(&names, fake)?;
        if kind != Kind::Bedrock || spec.auth == Some(Auth::Bearer) {
            return Ok(Some(Self::Token(secret)));
        }
        Ok(Some(Self::Aws {
            id: environment.first_of(&["AWS_ACCESS_KEY_ID"], fake)?,
            secret,
            session: environment.get("AWS_SESSION_TOKEN"),
        }))
    }

    pub(super) fn secrets(&self) -> Vec<Secret> {
        let variables = match self {
            Self::Token(token) => vec![token],
            Self::Aws { id, secret, session } => [id, secret].into_iter().chain(session).collect(),
        };
        let secret = |it: &Variable| Secret::variable(&it.name, it.value.as_str());
        variables.into_iter().map(secret).collect()
    }

    /// Puts this key wherever the request has a throwaway one, and nowhere else. `None` if it has
    /// none, since a program that lost its key must not pass thanks to ours.
    pub(super) fn swap_in(
        &self,
        request: Request<Bytes>,
        view: &RequestView,
        minted: &Minted,
        is_throwaway: impl Fn(&str) -> bool,
    ) -> Option<Request<Bytes>> {
        match self {
            Self::Token(real) => replace_token(request, view, &real.value, is_throwaway),
            Self::Aws { id, secret, session } => {
                let claimed = verify_signature(&request, minted)?;
                sign_anew(request, claimed, [id, secret], session.as_ref())
            }
        }
    }
}

fn has_other_hosts(fake: &str, spec: &FakeSpec, kind: Kind) -> bool {
    let hosts = spec.hosts_of(fake);
    hosts.iter().any(|host| !kind.default_hosts().contains(&host.as_str()))
}

fn replace_token(
    mut request: Request<Bytes>,
    view: &RequestView,
    real: &str,
    is_throwaway: impl Fn(&str) -> bool,
) -> Option<Request<Bytes>> {
    let mut headers = Vec::new();
    if view.bearer().is_some_and(&is_throwaway) {
        headers.push(("authorization", format!("Bearer {real}")));
    }
    for name in KEY_HEADERS {
        if view.header(name).is_some_and(&is_throwaway) {
            headers.push((name, real.into()));
        }
    }
    // Google takes the key in either place, and a URL is the likelier to be logged.
    if view.parameter("key").is_some_and(|key| is_throwaway(&key)) {
        let pairs = view.query.iter().flat_map(|query| query.split('&'));
        let others: Vec<_> = pairs.filter(|pair| !pair.starts_with("key=")).collect();
        let target = format!("{}?{}", view.path, others.join("&"));
        *request.uri_mut() = target.trim_end_matches('?').parse().ok()?;
        headers.push(("x-goog-api-key", real.into()));
    }
    for (name, value) in &headers {
        request.headers_mut().insert(*name, value.parse().ok()?);
    }
    (!headers.is_empty()).then_some(request)
}

fn verify_signature(request: &Request<Bytes>, minted: &Minted) -> Option<Authorization> {
    let claimed = Authorization::parse(request.headers().get(AUTHORIZATION)?.to_str().ok()?)?;
    let expected = claimed.clone().sign(&message(request)?, &minted.value);
    let is_ours = minted.identity.as_ref() == Some(&claimed.key_id) && claimed.service == "bedrock";
    (is_ours && expected == claimed).then_some(claimed)
}

fn sign_anew(
    mut request: Request<Bytes>,
    mut authorization: Authorization,
    [id, secret]: [&Variable; 2],
    session: Option<&Variable>,
) -> Option<Request<Bytes>> {
    let signed = &mut authorization.signed_headers;
    // The relay sets the first itself, after this.
    signed.retain(|name| name != "accept-encoding" && name != SESSION_TOKEN);
    request.headers_mut().remove(SESSION_TOKEN);
    if let Some(session) = session {
        request.headers_mut().insert(SESSION_TOKEN, session.value.parse().ok()?);
        signed.push(SESSION_TOKEN.into());
        signed.sort();
    }
    authorization.key_id.clone_from(&id.value);
    let header = authorization.sign(&message(&request)?, &secret.value).to_string();
    request.headers_mut().insert(AUTHORIZATION, header.parse().ok()?);
    Some(request)
}

fn message(request: &Request<Bytes>) -> Option<Message<'_>> {
    Some(Message {
        method: request.method().as_str(),
        authority: request.headers().get(HOST)?.to_str().ok()?,
        path: request.uri().path(),
        query: request.uri().query(),
        headers: request.headers(),
        body: request.body(),
    })
}
