//! The `cert-untrusted` action.

use backlot_netns::trust::Flaw;

use super::{NetworkAction, Target};
use crate::actions::keys::{CHOOSE, PEER};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "cert-untrusted",
    description: "The certificate comes from an unknown authority.",
    targets: PEER,
    keys: &[CHOOSE],
    build: |_| Ok(Action::network(CertUntrusted)),
};

#[derive(Debug)]
struct CertUntrusted;

impl NetworkAction for CertUntrusted {
    fn counts_requests(&self) -> bool {
        false
    }

    fn misfit(&self, target: &Target) -> Option<&'static str> {
        target.lacks_tls()
    }

    fn certificate(&self) -> Option<Flaw> {
        Some(Flaw::Untrusted)
    }
}
