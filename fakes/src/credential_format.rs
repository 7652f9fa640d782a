//! Credentials that are more than one word: an SSH key, and a login in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::rand::{SystemRandom, generate};
use ring::signature::{Ed25519KeyPair, KeyPair};

use crate::{MintError, Minted};

const KEY_TYPE: &[u8] = b"ssh-ed25519";
const LINE_LENGTH: usize = 70;
/// The line of the file, after the first, in which all 32 private bytes lie.
const PRIVATE_LINE: usize = 3;

impl Minted {
    /// The text of an Ed25519 key without a passphrase, as `ssh-keygen` writes it.
    ///
    /// Only the line with the private bytes is traced. A line survives whatever a tool puts between
    /// lines, such as their numbers, and the other lines hold nothing that the public key does not.
    pub fn ssh_key() -> Result<Self, MintError> {
        let failed = || MintError("cannot make an SSH key".into());
        let seed: [u8; 32] = generate(&SystemRandom::new()).map_err(|_| failed())?.expose();
        let pair = Ed25519KeyPair::from_seed_unchecked(&seed).map_err(|_| failed())?;
        let public = pair.public_key().as_ref();

        let check = &public[..4];
        let key = strings(&[KEY_TYPE, public, &[&seed, public].concat(), b"user@backlot"]);
        let mut private = [check, check, &key].concat();
        private.extend((1..).take(private.len().next_multiple_of(8) - private.len()));
        let file = [
            &b"openssh-key-v1\0"[..],
            &strings(&[b"none", b"none", b""]),
            &1_u32.to_be_bytes(),
            &strings(&[&strings(&[KEY_TYPE, public]), &private]),
        ];

        let encoded = STANDARD.encode(file.concat());
        let lines = encoded.as_bytes().chunks(LINE_LENGTH).map(String::from_utf8_lossy);
        let lines: Vec<_> = lines.collect();
        let label = "OPENSSH PRIVATE KEY";
        Ok(Self {
            value: format!(
                "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
                lines.join("\n")
            ),
            secrets: vec![lines.get(PRIVATE_LINE).ok_or_else(failed)?.to_string()],
            ..Self::default()
        })
    }

    /// Its value as the password of `user`, in base64. The password alone is still traced.
    pub fn into_basic_auth(self) -> Self {
        Self { value: STANDARD.encode(format!("user:{}", self.value)), ..self }
    }
}

/// SSH's `string`s: each has its length before it.
fn strings(items: &[&[u8]]) -> Vec<u8> {
    items.iter().flat_map(|item| [&(item.len() as u32).to_be_bytes(), *item].concat()).collect()
}
