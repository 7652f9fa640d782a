//! Findings about traffic, fakes and faults.

mod egress;
mod fakes;
mod trust;
mod unfired;

use indexmap::IndexMap;

use super::Finding;
use crate::audit::Terms;
use crate::journal::{Entry, Event, NetworkEvent};
use crate::model::FindingKind;

pub(super) fn findings(terms: &Terms, journal: &[Entry]) -> Vec<Finding> {
    let sources = [egress::findings, trust::findings, fakes::findings, unfired::findings, limits];
    sources.iter().flat_map(|source| source(terms, journal)).collect()
}

fn events(journal: &[Entry]) -> impl Iterator<Item = (&Entry, &NetworkEvent)> {
    journal.iter().filter_map(|entry| match &entry.event {
        Event::Network(event) => Some((entry, event)),
        _ => None,
    })
}

fn limits(terms: &Terms, journal: &[Entry]) -> Vec<Finding> {
    let found = events(journal).filter_map(|(entry, event)| {
        let NetworkEvent::NetworkLimit { limit, host } = event else {
            return None;
        };
        let message = format!("the sandbox's network refused {limit}, to {host}");
        Some(
            Finding::new(FindingKind::Limit, host, message)
                .with_check("network")
                .shown_by(entry, terms),
        )
    });
    found.collect()
}

/// Keeps the first of findings that no `allow` or `known` entry could tell apart.
fn without_repeats(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let mut distinct = IndexMap::new();
    for finding in findings {
        let key =
            (finding.kind, finding.subject.clone(), finding.step.clone(), finding.check.clone());
        distinct.entry(key).or_insert((finding, 0)).1 += 1;
    }
    let counted = distinct.into_values().map(|(finding, times)| {
        finding.explained((times > 1).then(|| format!("It happened {times} times.")))
    });
    counted.collect()
}
