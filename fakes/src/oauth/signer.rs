//! The key that signs a provider's JWTs.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rsa::pkcs8::EncodePrivateKey;
use rsa::traits::PublicKeyParts;
use serde_json::{Value, json};

/// RS256, which is the one algorithm that every OpenID Connect client must know.
pub(super) struct Signer {
    pair: RsaKeyPair,
    /// The public key.
    pub jwk: Value,
}

impl Signer {
    /// Blocks for a moment.
    pub fn generate() -> Option<Self> {
        let key = crate::rsa_key::generate().ok()?;
        let pair = RsaKeyPair::from_pkcs8(key.to_pkcs8_der().ok()?.as_bytes()).ok()?;
        let jwk = json!({
            "kty": "RSA", "use": "sig", "alg": "RS256", "kid": crate::random_text(16).ok()?,
            "n": URL_SAFE_NO_PAD.encode(key.n().to_bytes_be()),
            "e": URL_SAFE_NO_PAD.encode(key.e().to_bytes_be()),
        });
        Some(Self { pair, jwk })
    }

    pub fn sign(&self, media_type: &str, claims: &Value) -> Option<String> {
        let header = json!({ "alg": "RS256", "typ": media_type, "kid": self.jwk["kid"] });
        let signed = [&header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
        let signed = signed.join(".");
        let mut signature = vec![0; self.pair.public().modulus_len()];
        let random = SystemRandom::new();
        self.pair.sign(&RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature).ok()?;
        Some(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}
