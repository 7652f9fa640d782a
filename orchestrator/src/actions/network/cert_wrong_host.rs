//! The `cert-wrong-host` action.

use backlot_netns::trust::Flaw;

use super::{NetworkAction, Target};
use crate::actions::keys::{CHOOSE, PEER};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "cert-wrong-host",
    description: "The certificate is for another host.",
    targets: PEER,
    keys: &[CHOOSE],
    build: |_| Ok(Action::network(CertWrongHost)),
};

#[derive(Debug)]
struct CertWrongHost;

impl NetworkAction for CertWrongHost {
    fn counts_requests(&self) -> bool {
        false
    }

    fn misfit(&self, target: &Target) -> Option<&'static str> {
        target.lacks_tls()
    }

    fn certificate(&self) -> Option<Flaw> {
        Some(Flaw::WrongHost)
    }
}
