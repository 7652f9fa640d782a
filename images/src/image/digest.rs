//! Content digests.

use std::fmt;
use std::io::{self, Read};

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256, Sha512};

/// A well-formed `algorithm:hex`, which is therefore safe in a path or a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

impl Digest {
    /// The SHA-256 digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(format!("sha256:{}", hex::encode(Sha256::digest(bytes))))
    }

    pub fn hex(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, hex)| hex)
    }

    /// Enough digits to tell it from others by eye.
    pub fn short(&self) -> &str {
        self.hex().get(..12).unwrap_or_default()
    }

    fn hasher(&self) -> Hasher {
        match self.0.starts_with("sha512:") {
            true => Hasher::Sha512(Sha512::new()),
            false => Hasher::Sha256(Sha256::new()),
        }
    }

    /// A reader that fails at its end unless what it read has this digest.
    pub(super) fn verifying<R: Read>(&self, inner: R) -> Verifying<R> {
        Verifying { inner, hasher: self.hasher(), expected: self.clone() }
    }
}

impl TryFrom<String> for Digest {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_hex = |hex: &str| hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        match text.split_once(':').map(|(algorithm, hex)| (algorithm, hex.len(), is_hex(hex))) {
            Some(("sha256", 64, true) | ("sha512", 128, true)) => Ok(Self(text)),
            _ => Err(format!("{text:?} is not a sha256 or sha512 digest")),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

enum Hasher {
    Sha256(Sha256),
    Sha512(Sha512),
}

impl Hasher {
    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha256(hasher) => hasher.update(bytes),
            Self::Sha512(hasher) => hasher.update(bytes),
        }
    }

    fn hex(&self) -> String {
        match self {
            Self::Sha256(hasher) => hex::encode(hasher.clone().finalize()),
            Self::Sha512(hasher) => hex::encode(hasher.clone().finalize()),
        }
    }
}

pub(super) struct Verifying<R> {
    inner: R,
    hasher: Hasher,
    expected: Digest,
}

impl<R: Read> Read for Verifying<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        if count == 0 && !buffer.is_empty() {
            let actual = self.hasher.hex();
            if actual != self.expected.hex() {
                let expected = &self.expected;
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    format!("the content of {expected} has the digest {actual}; it is damaged"),
                ));
            }
        }
        Ok(count)
    }
}
