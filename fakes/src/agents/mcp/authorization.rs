//! The bearer that a server demands, and how a client finds the provider that issues it.

use http::{StatusCode, Uri};
use serde_json::json;

use super::Server;
use crate::{Answer, ErrorKind, RequestView};

const METADATA: &str = "/.well-known/oauth-protected-resource";
const LOOPBACK: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

impl Server {
    /// The document of RFC 9728, if that is asked for and the credential is a provider's.
    pub(super) fn resource_metadata(&self, view: &RequestView) -> Option<Answer> {
        let issuer = self.role.setup.credential.as_ref()?.issuer.as_ref()?;
        let path = view.path.strip_prefix(METADATA)?;
        let mut document = json!({
            "resource": format!("{}{path}", origin(view)),
            "authorization_servers": [issuer.url()],
            "bearer_methods_supported": ["header"],
        });
        if let Some(scopes) = issuer.scopes() {
            document["scopes_supported"] = scopes.into();
        }
        Some(Answer::json(StatusCode::OK, &document))
    }

    /// The 401 for a request without a good bearer.
    pub(super) fn challenge(&self, view: &RequestView) -> Option<Answer> {
        let credential = self.role.setup.credential.as_ref()?;
        let token = view.bearer().unwrap_or_default();
        let audience = credential.issuer.as_ref().and_then(|issuer| issuer.audience_of(token));
        let is_foreign = |it: &String| !is_here(it, view) && self.role.enforces("mcp.audience");
        match audience.filter(is_foreign) {
            Some(other) => {
                let message = format!("this token was issued for another server: {other}");
                self.role.violation("mcp.audience", view, &message);
            }
            None if credential.accepts(token) => return None,
            None => {}
        }
        let mut challenge = "Bearer error=\"invalid_token\"".to_owned();
        if credential.issuer.is_some() {
            // A message of the older transport goes to a path below that of its server.
            let path = view.path.trim_end_matches(super::sse::MESSAGES).trim_end_matches('/');
            challenge += &format!(", resource_metadata=\"{}{METADATA}{path}\"", origin(view));
        }
        let answer = Answer::error(&ErrorKind::Unauthenticated.into());
        Some(answer.with_header("www-authenticate", &challenge))
    }
}

fn origin(view: &RequestView) -> String {
    let scheme = if LOOPBACK.contains(&view.host.as_str()) { "http" } else { "https" };
    format!("{scheme}://{}", view.signable().authority)
}

fn is_here(resource: &str, view: &RequestView) -> bool {
    let uri: Uri = resource.parse().unwrap_or_default();
    let host = uri.host().unwrap_or_default().to_ascii_lowercase();
    host == view.host || [&host, &view.host].iter().all(|it| LOOPBACK.contains(&it.as_str()))
}
