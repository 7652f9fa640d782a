//! `unused`: a fault never fired, so the scenario did not test what it says.

use crate::audit::Finding;
use crate::audit::Terms;
use crate::journal::{Entry, Event, FaultEvent};
use crate::model::{Arming, Effect, Fault, FindingKind};

pub(super) fn findings(terms: &Terms, journal: &[Entry]) -> Vec<Finding> {
    let unfired = terms.faults.iter().filter_map(|fault| {
        let mut was_armed = matches!(fault.arming, Arming::FromStart);
        for entry in journal {
            match &entry.event {
                Event::Fault(FaultEvent::FaultFired { fault: name, .. }) if *name == fault.name => {
                    return None;
                }
                Event::Fault(FaultEvent::FaultArmed { fault: name, .. }) => {
                    was_armed |= *name == fault.name;
                }
                _ => {}
            }
        }
        let message = format!("the fault `{}` ({}) never fired", fault.name, fault.action_name);
        let finding = Finding::new(FindingKind::Unused, &fault.name, message);
        let finding = finding.explained([why(fault, was_armed)]);
        Some(finding.with_check("fault").at(["fault", &fault.name]))
    });
    unfired.collect()
}

fn why(fault: &Fault, was_armed: bool) -> &'static str {
    match (&fault.arming, &fault.effect) {
        (Arming::After(_), _) if !was_armed => "The event in its `after` never happened.",
        _ if !was_armed => "No step injected it.",
        (_, Effect::Signal(_)) => "Its step was not running while it was armed.",
        _ if fault.probability.is_some() => {
            "Nothing matched it, or no match was drawn with this seed."
        }
        _ if !fault.nth.is_empty() => {
            "It had fewer matches than `nth`, or the reply ended before its cut."
        }
        _ => "Nothing matched it while it was armed, or the reply ended before its cut.",
    }
}
