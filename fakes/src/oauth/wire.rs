//! OAuth's parameters and errors.

use std::collections::BTreeMap;

use http::StatusCode;
use serde_json::{Value, json};

use crate::{Answer, ErrorKind, ErrorReply, RequestView};

/// The most that a request's parameters may take, since the provider keeps some of them.
pub(super) const PARAMETER_LIMIT: usize = 64 << 10;

/// An error response.
pub(super) struct Denial {
    pub code: &'static str,
    pub description: String,
    pub status: StatusCode,
    /// The rule that the client broke. What it could not foresee has none.
    pub rule: Option<&'static str>,
}

impl Denial {
    pub fn new(code: &'static str, description: impl Into<String>) -> Self {
        let status = match code {
            "invalid_client" | "invalid_token" => StatusCode::UNAUTHORIZED,
            "server_error" => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { code, description: description.into(), status, rule: None }
    }

    pub fn malformed(description: impl Into<String>) -> Self {
        Self::new("invalid_request", description).breaks("oauth.request")
    }

    pub fn grant(description: impl Into<String>) -> Self {
        Self::new("invalid_grant", description)
    }

    pub fn breaks(self, rule: &'static str) -> Self {
        Self { rule: Some(rule), ..self }
    }

    pub fn answer(&self) -> Answer {
        let body = json!({ "error": self.code, "error_description": self.description });
        let answer = uncached(self.status, &body);
        match self.code {
            "invalid_client" => answer.with_header("www-authenticate", "Basic realm=\"oauth\""),
            "invalid_token" => {
                answer.with_header("www-authenticate", "Bearer error=\"invalid_token\"")
            }
            _ => answer,
        }
    }
}

/// An error that a fault asked for, in OAuth's envelope.
pub(super) fn scripted(error: &ErrorReply) -> Answer {
    let kind = error.kind();
    let body = json!({
        "error": error_code(kind),
        "error_description": error.message_or(kind.usual_message()),
    });
    let status = error.status_or(kind.usual_status());
    uncached(status, error.json.as_ref().unwrap_or(&body)).with_retry_after(error)
}

pub(crate) fn error_code(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::InvalidGrant => "invalid_grant",
        ErrorKind::Unauthenticated => "invalid_client",
        ErrorKind::PermissionDenied => "access_denied",
        ErrorKind::Server | ErrorKind::Timeout => "server_error",
        ErrorKind::Overloaded | ErrorKind::RateLimit => "temporarily_unavailable",
        _ => "invalid_request",
    }
}

pub(super) fn uncached(status: StatusCode, body: &Value) -> Answer {
    Answer::json(status, body).with_header("cache-control", "no-store")
}

/// From the query of a `GET`, and otherwise from a body that is a form or JSON.
pub(super) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub fn of(view: &RequestView) -> Result<Self, Denial> {
        let is_query = view.method == "GET";
        let raw = match is_query {
            true => view.query.as_deref().unwrap_or_default().as_bytes(),
            false => &view.body()[..],
        };
        if raw.len() > PARAMETER_LIMIT {
            let limit = PARAMETER_LIMIT >> 10;
            return Err(Denial::malformed(format!("the parameters take over {limit} KiB")));
        }
        let pairs: Vec<(String, String)> = match view.json().and_then(Value::as_object) {
            Some(members) if !is_query => {
                let text = |(name, value): (&String, &Value)| {
                    Some((name.clone(), value.as_str()?.to_owned()))
                };
                members.iter().filter_map(text).collect()
            }
            _ => form_urlencoded::parse(raw).into_owned().collect(),
        };
        let mut parameters = BTreeMap::new();
        // A parameter without a value counts as left out. Only `resource` may be repeated.
        for (name, value) in pairs.into_iter().filter(|(_, value)| !value.is_empty()) {
            if parameters.insert(name.clone(), value).is_some() && name != "resource" {
                return Err(Denial::malformed(format!("`{name}` is given more than once")));
            }
        }
        Ok(Self(parameters))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    pub fn need(&self, name: &str) -> Result<&str, Denial> {
        self.get(name).ok_or_else(|| Denial::malformed(format!("`{name}` is missing")))
    }
}

/// Whether a list of scopes, which spaces separate, has this one.
pub(super) fn has_scope(scopes: &str, wanted: &str) -> bool {
    scopes.split(' ').any(|scope| scope == wanted)
}
