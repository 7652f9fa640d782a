//! The `cert-expired` action.

use backlot_netns::trust::Flaw;

use super::{NetworkAction, Target};
use crate::actions::keys::{CHOOSE, PEER};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "cert-expired",
    description: "The certificate has expired.",
    targets: PEER,
    keys: &[CHOOSE],
    build: |_| Ok(Action::network(CertExpired)),
};

#[derive(Debug)]
struct CertExpired;

impl NetworkAction for CertExpired {
    fn counts_requests(&self) -> bool {
        false
    }

    fn misfit(&self, target: &Target) -> Option<&'static str> {
        target.lacks_tls()
    }

    fn certificate(&self) -> Option<Flaw> {
        Some(Flaw::Expired)
    }
}
