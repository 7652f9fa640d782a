//! A throwaway service account.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rsa::pkcs1::EncodeRsaPublicKey;
use rsa::pkcs8::{EncodePrivateKey, LineEnding};
use serde_json::json;

use crate::{FakeSpec, MintError, Minted, MintedFile, random_text};

const SERVICE_ACCOUNT_PATH: &str = "/home/user/.config/gcloud/service-account.json";
pub(crate) const GOOGLE_TOKEN_URI: &str = "https://oauth2.googleapis.com/token";

pub(super) fn service_account(spec: &FakeSpec) -> Result<Minted, MintError> {
    fn failed(error: impl ToString) -> MintError {
        MintError(error.to_string())
    }
    let key = crate::rsa_key::generate().map_err(failed)?;
    let pem = key.to_pkcs8_pem(LineEnding::LF).map_err(failed)?;
    let public_key = key.to_public_key().to_pkcs1_der().map_err(failed)?;
    let project = spec.vertex.project();
    let email = format!("backlot@{project}.iam.gserviceaccount.com");
    let file = json!({
        "type": "service_account",
        "project_id": project,
        "private_key_id": hex::encode(random_text(20)?),
        "private_key": pem.as_str(),
        "client_email": email,
        "client_id": "100000000000000000001",
        "token_uri": GOOGLE_TOKEN_URI,
        "universe_domain": "googleapis.com",
    });
    let content = format!("{file:#}\n");
    let location = spec.vertex.location.as_deref().unwrap_or("global");
    let companions = [
        ("GOOGLE_APPLICATION_CREDENTIALS", SERVICE_ACCOUNT_PATH),
        ("GOOGLE_CLOUD_PROJECT", project),
        ("GOOGLE_CLOUD_LOCATION", location),
        // Anthropic's client for Vertex has names of its own.
        ("ANTHROPIC_VERTEX_PROJECT_ID", project),
        ("CLOUD_ML_REGION", location),
    ];
    Ok(Minted {
        value: content.clone(),
        secrets: private_lines(&pem),
        variables: Vec::new(),
        companions: companions.map(|(k, v)| (k.into(), v.into())).into(),
        files: vec![MintedFile { path: SERVICE_ACCOUNT_PATH.into(), content, mode: 0o600 }],
        identity: Some(email),
        public_key: Some(public_key.into_vec()),
        ..Minted::default()
    })
}

/// The full lines of a PEM key. Lines survive any quoting of the newlines between them.
/// The first is left out, because most of it is the same in every key.
fn private_lines(pem: &str) -> Vec<String> {
    pem.lines()
        .filter(|line| line.len() == 64 && STANDARD.decode(line).is_ok())
        .skip(1)
        .map(Into::into)
        .collect()
}
