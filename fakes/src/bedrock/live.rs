//! Relaying to the real Bedrock, where a signed request must be signed anew.

use bytes::Bytes;
use http::Request;
use http::header::{AUTHORIZATION, HOST};

use super::kind::Auth;
use crate::live::{KeySource, RealKey, Relaying, Token, Variable, Variables};
use crate::sigv4::{Authorization, Message, is_host};
use crate::{FakeSpec, Minted, RequestView};

const SESSION_TOKEN: &str = "x-amz-security-token";

pub(super) const RELAYING: Relaying = Relaying {
    source: KeySource::Credential,
    complete,
    withholds: |host| !is_run_by_the_vendor(host),
    ..Relaying::USUAL
};

fn complete(
    spec: &FakeSpec,
    secret: Variable,
    variables: &dyn Variables,
) -> Result<Box<dyn RealKey>, String> {
    if spec.bedrock.auth == Some(Auth::Bearer) {
        return Ok(Box::new(Token(secret)));
    }
    let id = variables.first_of(&["AWS_ACCESS_KEY_ID"])?;
    Ok(Box::new(AccessKey { id, secret, session: variables.get("AWS_SESSION_TOKEN") }))
}

struct AccessKey {
    id: Variable,
    secret: Variable,
    session: Option<Variable>,
}

impl RealKey for AccessKey {
    fn variables(&self) -> Vec<&Variable> {
        [&self.id, &self.secret].into_iter().chain(&self.session).collect()
    }

    fn swap_in(
        &self,
        request: Request<Bytes>,
        _: &RequestView,
        minted: &Minted,
        _: &dyn Fn(&str) -> bool,
    ) -> Option<Request<Bytes>> {
        let claimed = verify_signature(&request, minted)?;
        sign_anew(request, claimed, [&self.id, &self.secret], self.session.as_ref())
    }
}

fn verify_signature(request: &Request<Bytes>, minted: &Minted) -> Option<Authorization> {
    let claimed = Authorization::parse(request.headers().get(AUTHORIZATION)?.to_str().ok()?)?;
    let expected = claimed.clone().sign(&message(request)?, &minted.value);
    let is_ours = minted.identity.as_ref() == Some(&claimed.key_id)
        && matches!(claimed.service.as_str(), "bedrock" | "bedrock-mantle");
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
    // Every version of HTTP can carry `host`, but only HTTP/2 has `:authority`.
    signed.retain(|name| !is_host(name));
    signed.push("host".into());
    signed.sort();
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

/// Bedrock's globs also fit hosts that anyone can rent, such as `bedrock.s3.amazonaws.com`.
fn is_run_by_the_vendor(host: &str) -> bool {
    let is_region = |label: &str| {
        let parts: Vec<_> = label.split('-').collect();
        matches!(parts[..], [area, _, .., number] if area.bytes().all(|it| it.is_ascii_lowercase())
            && number.parse::<u8>().is_ok())
    };
    let labels: Vec<_> = host.split('.').collect();
    match labels[..] {
        ["bedrock" | "bedrock-runtime", region, "amazonaws", "com"] => is_region(region),
        ["bedrock" | "bedrock-runtime", .., "amazonaws", "com"] => false,
        ["bedrock-mantle", region, "api", "aws"] => is_region(region),
        ["bedrock-mantle", .., "api", "aws"] => false,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::is_run_by_the_vendor;

    #[test]
    fn of_bedrocks_hosts_only_those_of_a_region_get_the_key() {
        assert!(is_run_by_the_vendor("bedrock-runtime.us-east-1.amazonaws.com"));
        assert!(is_run_by_the_vendor("bedrock.us-gov-west-1.amazonaws.com"));
        assert!(is_run_by_the_vendor("bedrock-mantle.us-east-1.api.aws"));
        assert!(!is_run_by_the_vendor("bedrock-mantle.s3.us-east-1.api.aws"));
        assert!(!is_run_by_the_vendor("bedrock.s3.amazonaws.com"));
        assert!(!is_run_by_the_vendor("bedrock.s3-us-west-2.amazonaws.com"));
        assert!(!is_run_by_the_vendor("bedrock-runtime.s3.us-east-1.amazonaws.com"));
    }
}
