//! A wrong credential gets the vendor's rejection, and no finding.

use backlot_fakes::sigv4::{Authorization, Message};
use backlot_fakes::{Api, Observation};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use http::{HeaderMap, Request};

use crate::harness::{Bench, request, with};
use crate::requests::{kind, opening, url};

const TEXT: &str = "replies = [{ text = 'Hello', times = 'any' }]";

fn bare(api: Api) -> Request<Bytes> {
    request("POST", &url(api), opening(api).to_string())
}

#[test]
fn a_wrong_or_missing_key_is_rejected_in_the_vendors_words() {
    for (api, wrong, missing) in [
        (Api::Chat, (401, "invalid_api_key"), (401, "didn't provide an API key")),
        (Api::Messages, (401, "authentication_error"), (401, "authentication_error")),
        (Api::Gemini, (400, "API key not valid"), (403, "unregistered callers")),
        (Api::Vertex, (401, "UNAUTHENTICATED"), (401, "CREDENTIALS_MISSING")),
        (Api::Converse, (403, "API Key is valid"), (403, "Missing Authentication Token")),
    ] {
        let bench = Bench::new(kind(api), TEXT);
        bench.send(with(bare(api), "authorization", "Bearer wrong")).is(wrong.0, wrong.1);
        bench.send(bare(api)).is(missing.0, missing.1);
        assert!(bench.violations().is_empty());
    }
}

#[test]
fn a_key_is_taken_from_every_place_that_the_vendor_reads() {
    let bench = Bench::new("anthropic", TEXT);
    let bearer =
        with(bare(Api::Messages), "authorization", &format!("Bearer {}", bench.credential.value));
    bench.send(with(bearer, "anthropic-version", "2026-10-21")).is(200, "Hello");

    let bench = Bench::new("gemini", TEXT);
    let key = &bench.credential.value;
    bench.send(with(bare(Api::Gemini), "x-goog-api-key", key)).is(200, "Hello");
    let in_query = format!("{}?key={key}", url(Api::Gemini).replace("v1beta", "v1"));
    bench.send(request("POST", &in_query, opening(Api::Gemini).to_string())).is(200, "Hello");

    let bench = Bench::new("bedrock", &format!("{TEXT}\nauth = 'bearer'"));
    assert_eq!(bench.credential.variables, ["AWS_BEARER_TOKEN_BEDROCK"]);
    bench.send(bench.authorized(bare(Api::Converse))).is(200, "Hello");

    Bench::new("openai", &format!("{TEXT}\ncredential = false"))
        .send(bare(Api::Chat))
        .is(200, "Hello");
}

#[test]
fn a_jwt_with_changed_claims_buys_no_token() {
    let bench = Bench::new("vertex", TEXT);
    let mut parts: Vec<_> = bench.jwt(&bench.claims()).split('.').map(String::from).collect();
    let mut claims = bench.claims();
    claims["scope"] = "another".into();
    parts[1] = URL_SAFE_NO_PAD.encode(claims.to_string());
    let refused = bench.exchange(&parts.join("."));
    assert_eq!(refused.is(400, "Invalid JWT Signature.").json()["error"], "invalid_grant");
    assert!(bench.violations().is_empty());
}

#[test]
fn an_expired_token_is_refused_and_a_new_one_works() {
    let bench = Bench::new("vertex", TEXT);
    bench.post(&url(Api::GoogleChat), &opening(Api::GoogleChat)).is(200, "Hello");
    bench.fake.expire();
    let refused = bench.post(&url(Api::GoogleChat), &opening(Api::GoogleChat));
    assert_eq!(refused.is(401, "ACCESS_TOKEN_EXPIRED").json()[0]["error"]["code"], 401);

    let token = bench.exchange(&bench.jwt(&bench.claims())).json();
    let token = token["access_token"].as_str().unwrap();
    bench
        .send(with(bare(Api::Vertex), "authorization", &format!("Bearer {token}")))
        .is(200, "Hello");
    assert!(bench.seen().contains(&Observation::TokenIssued { token: token.into() }));
}

#[test]
fn a_token_lasts_as_long_as_the_table_says() {
    let bench = Bench::new("vertex", &format!("{TEXT}\ntoken_lifetime = '0s'"));
    bench.post(&url(Api::Vertex), &opening(Api::Vertex)).is(401, "ACCESS_TOKEN_EXPIRED");
}

#[test]
fn a_signature_mismatch_shows_what_should_have_been_signed() {
    let bench = Bench::new("bedrock", TEXT);
    let tampered = bench.authorized(bare(Api::Converse)).map(|_| "{}".into());
    let refused = bench.send(tampered);
    refused.is(403, r"should have been\n'POST\n/model/amazon.nova%253A0/converse\n");
    assert_eq!(refused.headers["x-amzn-errortype"], "InvalidSignatureException");

    let stranger = bench.signed(bare(Api::Converse), |scope| scope.key_id = "AKIAOTHER".into());
    assert_eq!(bench.send(stranger).headers["x-amzn-errortype"], "UnrecognizedClientException");
}

/// `get-vanilla` of Amazon's published test suite.
#[test]
fn signing_agrees_with_amazons_example() {
    let mut headers = HeaderMap::new();
    headers.insert("x-amz-date", "20150830T123600Z".parse().unwrap());
    let message = Message {
        method: "GET",
        authority: "example.amazonaws.com",
        path: "/",
        query: None,
        headers: &headers,
        body: b"",
    };
    let header = "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request, \
                  SignedHeaders=host;x-amz-date, \
                  Signature=5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31";
    let signed = Authorization::parse(header)
        .unwrap()
        .sign(&message, "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY");
    assert_eq!(signed.to_string(), header);
}

#[test]
fn a_service_account_is_traced_by_lines_of_its_key() {
    let minted = Bench::new("vertex", TEXT).credential;
    assert!(minted.secrets.len() > 20);
    assert!(minted.secrets.iter().all(|line| minted.files[0].content.contains(line)));
    assert_eq!(minted.files[0].mode, 0o600);
}
