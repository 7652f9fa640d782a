//! Throwaway credentials in the shape that each vendor's clients expect.

use ring::rand::{SecureRandom, SystemRandom};

use crate::{FakeSpec, Issuer, Kind, RequestView};

const ALPHANUMERIC: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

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
    /// The `oauth` fake whose access tokens are accepted in place of `value`.
    pub issuer: Option<Issuer>,
    /// How many characters at the end of `value` are random. 0 if it is no token.
    pub random_length: usize,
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
pub struct MintError(pub(crate) String);

impl Minted {
    /// Whether a key or token that a request offers is good.
    pub(crate) fn accepts(&self, offered: &str) -> bool {
        self.issuer.as_ref().map_or(offered == self.value, |issuer| issuer.accepts(offered))
    }

    /// Whether a request to an API of no known kind has it. An access token must be the bearer.
    pub(crate) fn is_presented_by(&self, view: &RequestView) -> bool {
        match &self.issuer {
            Some(issuer) => view.bearer().is_some_and(|token| issuer.accepts(token)),
            None => view.presents(&self.value),
        }
    }

    /// A credential of no vendor, in no variable.
    pub fn generic() -> Result<Self, MintError> {
        Self::key("blt_", 40, &[])
    }

    /// A key of `length` random characters after `prefix`.
    pub(crate) fn key(prefix: &str, length: usize, variables: &[&str]) -> Result<Self, MintError> {
        let value = format!("{prefix}{}", random_text(length)?);
        Ok(Self {
            secrets: vec![value.clone()],
            value,
            random_length: length,
            variables: variables.iter().map(ToString::to_string).collect(),
            ..Self::default()
        })
    }

    /// The same kind of token with another start or length. What is `None` stays as it is.
    pub fn reshaped(self, prefix: Option<&str>, length: Option<usize>) -> Result<Self, MintError> {
        if prefix.is_none() && length.is_none() {
            return Ok(self);
        }
        let usual = self.value.len().checked_sub(self.random_length);
        let usual = usual.filter(|_| self.random_length > 0).and_then(|end| self.value.get(..end));
        let usual =
            usual.ok_or_else(|| MintError("only a token has a prefix and a length".into()))?;
        let Self { value, secrets, random_length, .. } =
            Self::key(prefix.unwrap_or(usual), length.unwrap_or(self.random_length), &[])?;
        Ok(Self { value, secrets, random_length, ..self })
    }
}

impl Kind {
    /// The variables that hold this kind's credential by default.
    pub fn default_variables(self, spec: &FakeSpec) -> &'static [&'static str] {
        (self.descriptor().variables)(spec)
    }

    /// Makes a fresh credential. For Vertex that is an RSA key, which blocks for a moment.
    pub fn mint(self, spec: &FakeSpec) -> Result<Minted, MintError> {
        (self.descriptor().mint)(spec, self.default_variables(spec))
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
