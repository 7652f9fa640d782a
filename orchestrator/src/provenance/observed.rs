//! Facts from the journal: models, endpoints, and what steps published.

use std::collections::{BTreeMap, BTreeSet};

use super::{Fact, Gap, WhatRan};
use crate::journal::fake::Observation;
use crate::journal::network::{Protocol, Request};
use crate::journal::{Entry, Event, NetworkEvent, RunEvent};
use crate::scenario::Plan;

pub(super) fn describe(what_ran: &mut WhatRan, plan: &Plan, journal: &[Entry]) {
    let mut seen: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let mut note =
        |name: String, value: &str| seen.entry(name).or_default().insert(value.to_owned());
    for entry in journal {
        match &entry.event {
            Event::Network(NetworkEvent::Request(request)) => {
                let (name, value) = endpoint(request);
                note(name, &value);
            }
            Event::Network(NetworkEvent::Observed {
                fake,
                observation: Observation::Model { requested, served },
            }) => {
                note(format!("model.{fake}.requested"), requested);
                note(format!("model.{fake}.served"), served);
            }
            // Under a word of their own, the program's claims cannot replace what backlot saw.
            Event::Run(RunEvent::Fact { step, name, value }) => {
                let step = plan.steps.get(*step).map_or("", |step| &step.name);
                what_ran.set(format!("reported.{step}.{name}"), Fact::reported(value));
            }
            _ => {}
        }
    }
    let vendors = plan
        .fakes
        .iter()
        .filter(|(name, fake)| fake.kind_of(name).is_some_and(|kind| kind.is_vendor()));
    for name in vendors
        .map(|(name, _)| format!("model.{name}.requested"))
        .filter(|name| !seen.contains_key(name))
    {
        what_ran.set(name, Fact::missing(Gap::NotApplicable, "no model was asked for"));
    }
    for (name, values) in seen {
        what_ran.set(name, Fact::observed(Vec::from_iter(values).join(", ")));
    }
}

/// Without the query, which is where signatures and tokens travel.
fn endpoint(request: &Request) -> (String, String) {
    let Request { fake, protocol, host, method, path, .. } = request;
    let peer = fake.as_ref().filter(|_| host.is_empty()).unwrap_or(host);
    let call = match protocol {
        Protocol::Http1 | Protocol::Http2 => {
            format!("{method} {}", path.split('?').next().unwrap_or_default())
        }
        Protocol::Tcp => "TCP".into(),
        Protocol::WebSocket | Protocol::Stdio => method.clone(),
    };
    (format!("endpoint.{peer}"), call)
}
