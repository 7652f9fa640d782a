//! All that backlot knows about one kind of fake.

use std::sync::Arc;

use super::Review;
use crate::agents::Dialect;
use crate::live::Relaying;
use crate::{Api, Fake, FakeSpec, MintError, Minted, ProtocolRule, Setup};

pub(crate) const NETWORK: &[&str] = &["hosts", "listen"];
pub(crate) const CONVERSATION: &[&str] = &["replies", "side", "models"];
pub(crate) const PROCESS: &[&str] = &["program", "version", "ignore", "spawn", "rules", "strict"];
pub(crate) const VENDOR: &[&str] = &["rules", "live", "routes", "unknown"];

type Build = fn(&FakeSpec, Setup) -> Result<Arc<dyn Fake>, String>;

/// A kind states where it differs from `Descriptor::new`, beside its own code.
pub struct Descriptor {
    pub(crate) name: &'static str,
    /// The keys that apply to it, besides `kind` and `credential`.
    pub(crate) keys: &'static [&'static [&'static str]],
    /// Reports the mistakes in its own keys.
    pub(crate) validate: fn(&FakeSpec, &mut Review),
    pub(crate) build: Build,
    /// Globs for the vendor's own hosts.
    pub(crate) hosts: &'static [&'static str],
    /// The request formats that it checks. Only a model vendor has any.
    pub(crate) apis: &'static [Api],
    /// The contract rules of a kind that is no model vendor.
    pub(crate) protocol_rules: &'static [&'static [ProtocolRule]],
    /// The variables that hold its credential by default.
    pub(crate) variables: fn(&FakeSpec) -> &'static [&'static str],
    /// Makes a credential, to be held in the given variables.
    pub(crate) mint: fn(&FakeSpec, &[&str]) -> Result<Minted, MintError>,
    /// The default executable, from the fake's name and whether it has `hosts` or `listen`.
    pub(crate) program: fn(&str, bool) -> Option<&str>,
    /// What a stand-in's protocol can express.
    pub(crate) dialect: Option<Dialect>,
    /// Whether its executable speaks JSON-RPC on stdio, and not HTTP.
    pub speaks_on_stdio: bool,
    /// Whether the `expire` fault has an effect on it.
    pub issues_tokens: bool,
    /// Why the `restart` fault has no effect on it, if it has none.
    pub cannot_restart: Option<&'static str>,
    /// How `--live` relays and records it.
    pub relaying: Relaying,
}

impl Descriptor {
    pub(crate) const fn new(name: &'static str, build: Build) -> Self {
        Self {
            name,
            keys: &[],
            validate: |_, _| {},
            build,
            hosts: &[],
            apis: &[],
            protocol_rules: &[],
            variables: |_| &[],
            mint: |_, _| Minted::generic(),
            program: |_, _| None,
            dialect: None,
            speaks_on_stdio: false,
            issues_tokens: false,
            cannot_restart: None,
            relaying: Relaying::USUAL,
        }
    }

    /// Whether `key` applies to a fake of this kind.
    pub fn takes(&self, key: &str) -> bool {
        matches!(key, "kind" | "credential") || self.keys.iter().any(|keys| keys.contains(&key))
    }
}
