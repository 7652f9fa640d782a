//! What `--live` and `--record` need to know about each vendor.

mod token;
mod transcribe;

use bytes::Bytes;
use http::{Request, StatusCode};
use serde_json::Value;

use crate::{FakeSpec, Kind, Minted, RequestView};
pub(crate) use token::Token;

type Complete = fn(&FakeSpec, Variable, &dyn Variables) -> Result<Box<dyn RealKey>, String>;

/// How one kind of fake is relayed and recorded.
pub struct Relaying {
    pub source: KeySource,
    /// Makes the real key from its secret, and from whatever else goes with that.
    pub complete: Complete,
    /// Whether a host that fits the vendor's globs must not get the real key.
    pub(crate) withholds: fn(&str) -> bool,
    /// Turns the vendor's answer into a reply for a scenario.
    pub transcribe: fn(&Answered) -> Result<Value, String>,
}

impl Relaying {
    pub(crate) const USUAL: Self = Self {
        source: KeySource::CredentialOnOwnHosts,
        complete: |_, secret, _| Ok(Box::new(Token(secret))),
        withholds: |_| false,
        transcribe: transcribe::transcribe,
    };
}

/// Which of the caller's variables hold the real secret.
#[derive(Clone, Copy)]
pub enum KeySource {
    /// Those that hold the fake's credential inside the sandbox.
    Credential,
    /// The same, but for hosts that are not the vendor's the scenario must name them.
    CredentialOnOwnHosts,
    /// This one, whatever the scenario says.
    Only(&'static str),
}

/// Whether requests to `host` stay with the fake. Every kind is asked, since any fake may be
/// given another vendor's hosts.
pub fn is_withheld(host: &str) -> bool {
    Kind::ALL.iter().any(|kind| (kind.descriptor().relaying.withholds)(host))
}

pub struct Variable {
    pub name: String,
    pub value: String,
}

/// The caller's variables.
pub trait Variables {
    fn get(&self, name: &str) -> Option<Variable>;

    /// The first of `names` that is set. The error tells the caller what to set.
    fn first_of(&self, names: &[&str]) -> Result<Variable, String>;
}

/// The caller's own key for a vendor.
pub trait RealKey: Send + Sync {
    /// Its parts, each of which is to be masked.
    fn variables(&self) -> Vec<&Variable>;

    /// Puts this key wherever the request has a throwaway one, and nowhere else. `None` if it has
    /// none, since a program that lost its key must not pass thanks to ours.
    fn swap_in(
        &self,
        request: Request<Bytes>,
        view: &RequestView,
        minted: &Minted,
        is_throwaway: &dyn Fn(&str) -> bool,
    ) -> Option<Request<Bytes>>;
}

/// A vendor's whole answer.
pub struct Answered {
    pub status: StatusCode,
    pub content_type: String,
    pub body: Vec<u8>,
}
