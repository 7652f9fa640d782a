//! `untrusted-ca`: a client refused the sandbox's certificate, which from outside looks like a hang.

use std::collections::HashSet;

use super::{events, without_repeats};
use crate::audit::Finding;
use crate::audit::Terms;
use crate::journal::network::HandshakeFailure;
use crate::journal::{Entry, NetworkEvent};
use crate::model::FindingKind;

const REMEDY: &str = "It has roots of its own, or pins a certificate. \
    Have it read the system's bundle, or the file that SSL_CERT_FILE names.";

pub(super) fn findings(terms: &Terms, journal: &[Entry]) -> Vec<Finding> {
    let reached: HashSet<&str> = events(journal)
        .filter_map(|(_, event)| match event {
            NetworkEvent::Request(request) if request.tls => Some(request.host.as_str()),
            _ => None,
        })
        .collect();
    let found = events(journal).filter_map(|(entry, event)| {
        let NetworkEvent::HandshakeFailed { host, fake, failure, flawed: false, .. } = event else {
            return None;
        };
        // A client that trusts the CA may leave a handshake too: it exits, or another connection
        // won a race. So silence counts only where nothing shows that the CA was accepted.
        let is_trusted = reached.contains(host.as_str()) || fake.is_none() && !reached.is_empty();
        let message = match failure {
            HandshakeFailure::Abandoned if is_trusted => return None,
            HandshakeFailure::Abandoned => {
                format!("a client hung up on seeing the sandbox's certificate for {host}\n{REMEDY}")
            }
            HandshakeFailure::Refused(alert) => format!(
                "a client refused the sandbox's certificate for {host} (TLS alert: {alert})\n{REMEDY}"
            ),
            HandshakeFailure::Incompatible(reason) => format!(
                "a client could not complete a TLS handshake with {host}: {reason}\n\
                 The sandbox offers TLS 1.2 and 1.3 with a P-256 certificate, for HTTP only."
            ),
        };
        Some(Finding::new(FindingKind::UntrustedCa, host, message).shown_by(entry, terms))
    });
    without_repeats(found)
}
