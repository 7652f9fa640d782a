//! Throwaway credentials in the shape that each vendor's clients expect.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::rand::{SecureRandom, SystemRandom};
use rsa::RsaPrivateKey;
use rsa::pkcs1::EncodeRsaPublicKey;
use rsa::pkcs8::{EncodePrivateKey, LineEnding};
use serde_json::json;

use crate::{Auth, FakeSpec, Kind};

const ALPHANUMERIC: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
const SERVICE_ACCOUNT_PATH: &str = "/home/user/.config/gcloud/service-account.json";
pub(crate) const GOOGLE_TOKEN_URI: &str = "https://oauth2.googleapis.com/token";

/// A credential, with everything that a client needs beside it.
#[derive(Clone, Default)]
pub struct Minted {
    /// What `${{ credential.NAME }}` and the variables hold. For Vertex, the key file's text.
    pub value: String,
    /// The strings that give the credential away, which are to be traced and masked.
    pub secrets: Vec<String>,
    /// The variables that hold `value`, unless the scenario names others.
    pub variables: Vec<String>,
    /// Variables that go with it and are no secret.
    pub companions: Vec<(String, String)>,
    pub files: Vec<MintedFile>,
    /// Whose it is: an AWS access key id, or a service account's address.
    pub identity: Option<String>,
    /// A service account's public key, as PKCS#1 DER.
    pub public_key: Option<Vec<u8>>,
}

#[derive(Clone)]
pub struct MintedFile {
    /// Absolute, inside the sandbox.
    pub path: String,
    pub content: String,
    pub mode: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot mint a credential: {0}")]
pub struct MintError(String);

impl Minted {
    /// A credential of no vendor, in no variable.
    pub fn generic() -> Result<Self, MintError> {
        Ok(Self::key(format!("blt_{}", random_text(40)?), &[]))
    }

    fn key(value: String, variables: &[&str]) -> Self {
        Self {
            secrets: vec![value.clone()],
            value,
            variables: variables.iter().map(ToString::to_string).collect(),
            ..Self::default()
        }
    }
}

impl Kind {
    /// The variables that hold this kind's credential by default.
    pub fn default_variables(self, spec: &FakeSpec) -> &'static [&'static str] {
        match (self, spec.auth) {
            (Self::Openai, _) => &["OPENAI_API_KEY"],
            (Self::Anthropic, _) => &["ANTHROPIC_API_KEY"],
            (Self::Gemini, _) => &["GEMINI_API_KEY"],
            (Self::Bedrock, Some(Auth::Bearer)) => &["AWS_BEARER_TOKEN_BEDROCK"],
            (Self::Bedrock, _) => &["AWS_SECRET_ACCESS_KEY"],
            _ => &[],
        }
    }

    /// Makes a fresh credential. For Vertex that is an RSA key, which blocks for a moment.
    pub fn mint(self, spec: &FakeSpec) -> Result<Minted, MintError> {
        let key = |prefix: &str, length| -> Result<Minted, MintError> {
            let value = format!("{prefix}{}", random_text(length)?);
            Ok(Minted::key(value, self.default_variables(spec)))
        };
        match self {
            Self::Openai => key("sk-proj-", 56),
            Self::Anthropic => key("sk-ant-api03-", 95),
            Self::Gemini => key("AIzaSy", 33),
            Self::Vertex => service_account(spec),
            Self::Bedrock if spec.auth == Some(Auth::Bearer) => {
                Ok(in_region(key("ABSK", 108)?, spec))
            }
            Self::Bedrock => {
                let id = format!("AKIA{}", random_text(16)?.to_ascii_uppercase());
                let mut minted = in_region(key("", 40)?, spec);
                let companion = ("AWS_ACCESS_KEY_ID".into(), id.clone());
                minted.companions.push(companion);
                minted.identity = Some(id);
                Ok(minted)
            }
            _ => Minted::generic(),
        }
    }
}

/// Unpredictable letters and digits.
pub fn random_text(length: usize) -> Result<String, MintError> {
    let mut bytes = vec![0; length];
    SystemRandom::new()
        .fill(&mut bytes)
        .map_err(|_| MintError("the system gave no random bytes".into()))?;
    let letter = |byte: &u8| char::from(ALPHANUMERIC[usize::from(*byte) % ALPHANUMERIC.len()]);
    Ok(bytes.iter().map(letter).collect())
}

fn in_region(mut minted: Minted, spec: &FakeSpec) -> Minted {
    let region = spec.region.as_deref().unwrap_or("us-east-1");
    let companions = [
        ("AWS_REGION", region),
        ("AWS_DEFAULT_REGION", region),
        // With only a bearer key, boto3 would still look for the role of an EC2 instance.
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    minted.companions = companions.map(|(k, v)| (k.into(), v.into())).into();
    minted
}

fn service_account(spec: &FakeSpec) -> Result<Minted, MintError> {
    fn failed(error: impl ToString) -> MintError {
        MintError(error.to_string())
    }
    let key = RsaPrivateKey::new(&mut rsa::rand_core::OsRng, 2048).map_err(failed)?;
    let pem = key.to_pkcs8_pem(LineEnding::LF).map_err(failed)?;
    let public_key = key.to_public_key().to_pkcs1_der().map_err(failed)?;
    let project = spec.project();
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
    let location = spec.location.as_deref().unwrap_or("global");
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
