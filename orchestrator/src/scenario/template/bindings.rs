//! The values that exist only once a scenario runs.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

/// Has no `Debug`, because it holds the credentials.
#[derive(Clone)]
pub struct Bindings {
    pub(super) run_id: String,
    nonce_seed: u128,
    /// `None` before any could have been minted.
    credentials: Option<HashMap<String, String>>,
    pub(super) vars: HashMap<String, String>,
}

impl Bindings {
    /// Draws fresh nonces.
    pub fn new(run_id: impl Into<String>) -> Self {
        Self {
            run_id: run_id.into(),
            nonce_seed: fastrand::u128(..),
            credentials: Some(HashMap::new()),
            vars: HashMap::new(),
        }
    }

    pub(in crate::scenario) fn placeholders() -> Self {
        Self { nonce_seed: 0, credentials: None, ..Self::new("run-id") }
    }

    /// The same, with a placeholder for each credential.
    pub(in crate::scenario) fn without_credentials(&self) -> Self {
        Self { credentials: None, ..self.clone() }
    }

    pub(in crate::scenario) fn var_names(&self) -> impl Iterator<Item = &str> {
        self.vars.keys().map(String::as_str)
    }

    pub fn set_credential(&mut self, name: impl Into<String>, value: impl Into<String>) {
        let credentials = self.credentials.get_or_insert_default();
        credentials.insert(name.into(), value.into());
    }

    pub fn set_var(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.vars.insert(name.into(), value.into());
    }

    /// Gives the value that it had. With `None` it is as if it had not been captured.
    pub(in crate::scenario) fn replace_var(
        &mut self,
        name: &str,
        value: Option<String>,
    ) -> Option<String> {
        match value {
            Some(value) => self.vars.insert(name.to_owned(), value),
            None => self.vars.remove(name),
        }
    }

    pub(super) fn credential(&self, name: &str) -> Option<&str> {
        match &self.credentials {
            Some(credentials) => credentials.get(name).map(String::as_str),
            None => Some("credential"),
        }
    }

    /// Starts with a letter, so that it is also a host label, an identifier and never a number.
    pub(super) fn nonce(&self, name: &str) -> String {
        let hash = Sha256::digest(format!("{}{name}", self.nonce_seed));
        format!("n{:.15}", hex::encode(hash))
    }
}
