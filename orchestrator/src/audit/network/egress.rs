//! `egress`: the program went to a host, an address or a port that no fake declares, or sent
//! something that no fake can account for.

use indexmap::{IndexMap, IndexSet};

use super::events;
use crate::audit::Finding;
use crate::audit::Terms;
use crate::journal::network::Transport;
use crate::journal::{Entry, NetworkEvent};
use crate::model::FindingKind;

/// How many of the things that it did there a finding lists.
const LISTED: usize = 5;

/// All that one step did at one place.
struct Visit<'a> {
    first: &'a Entry,
    deeds: IndexSet<String>,
    /// Nothing but unexplained bytes went there, so the place itself may be a declared one.
    is_only_unexplained: bool,
}

pub(super) fn findings(terms: &Terms, journal: &[Entry]) -> Vec<Finding> {
    let declared: IndexSet<&str> = events(journal)
        .filter_map(|(_, event)| match event {
            NetworkEvent::Lookup { name, fake: Some(_) } => Some(name.as_str()),
            _ => None,
        })
        .collect();
    let mut visits = IndexMap::new();
    for (entry, event) in events(journal) {
        let Some((host, port, deed)) = deed(event) else {
            continue;
        };
        // On a declared host it is the port that is not.
        let subject = match port.filter(|_| declared.contains(host)) {
            Some(port) => format!("{host}:{port}"),
            None => host.to_owned(),
        };
        let visit = visits.entry((subject, entry.step())).or_insert_with(|| Visit {
            first: entry,
            deeds: IndexSet::new(),
            is_only_unexplained: true,
        });
        visit.is_only_unexplained &= matches!(event, NetworkEvent::Unexplained { .. });
        if visit.deeds.len() <= LISTED {
            visit.deeds.insert(deed);
        }
    }
    let found = visits.into_iter().map(|((subject, _), visit)| {
        let message = match visit.is_only_unexplained {
            true => format!("the program sent {subject} something that no fake accounts for"),
            false => format!("the program went to {subject}, which no fake declares"),
        };
        let mut deeds: Vec<_> = visit.deeds.into_iter().collect();
        if let Some(more) = deeds.get_mut(LISTED) {
            *more = "and more".into();
        }
        let finding = Finding::new(FindingKind::Egress, subject, message);
        finding.explained([format!("It {}.", deeds.join(", "))]).shown_by(visit.first, terms)
    });
    found.collect()
}

/// The host, the port and the deed, for an event that no fake was there for.
fn deed(event: &NetworkEvent) -> Option<(&str, Option<u16>, String)> {
    Some(match event {
        NetworkEvent::Lookup { name, fake: None } => (name, None, "looked the name up".into()),
        NetworkEvent::Connection { host, address, fake: None, .. } => {
            let port = address.port();
            (host, Some(port), format!("connected to port {port}"))
        }
        NetworkEvent::Attempt { host, address, transport, fake: None } => {
            let port = address.port();
            let deed = match transport {
                Transport::Tcp => format!("tried TCP port {port}"),
                Transport::Udp => format!("sent to UDP port {port}"),
            };
            (host, Some(port), deed)
        }
        NetworkEvent::Unexplained { host, port, deed, .. } => (host, *port, deed.clone()),
        NetworkEvent::Request(request) if request.fake.is_none() => {
            let path = request.path.split('?').next().unwrap_or_default();
            (&request.host, request.port, format!("sent {} {path}", request.method))
        }
        _ => return None,
    })
}
