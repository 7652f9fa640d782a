//! Makes one run of a test runner and the scopes that it opened.

use crate::audit::{Disposition, Status};
use crate::journal::{Entry, Event, NetworkEvent, RunEvent};
use crate::model::FindingKind;
use crate::run::Record;

/// Gives the root's record the traffic and the findings of the inner scopes, in the order of time.
pub fn flatten(mut root: Record) -> Record {
    let Some(origin) = began(&root.journal) else {
        return root;
    };
    let own = std::mem::take(&mut root.journal);
    let mut others = Vec::new();
    for (number, inner) in (1..).zip(std::mem::take(&mut root.inner)) {
        let Record { journal, verdict, .. } = inner.record;
        let start =
            began(&journal).map_or(0, |time| time.duration_since(origin).as_micros() as u64);
        let around = own.get(own.partition_point(|it| it.at_us <= start).saturating_sub(1));
        let (during, jumped_us) = around.map_or((None, 0), |it| (it.during, it.jumped_us));
        others.extend(journal.into_iter().filter_map(|entry| {
            let Event::Network(event) = entry.event else {
                return None;
            };
            Some(Entry {
                at_us: start + entry.at_us,
                jumped_us: jumped_us + entry.jumped_us,
                during,
                cause: Default::default(),
                event: renumbered(event, number)?.into(),
                seq: u64::MAX,
            })
        }));
        // The test itself has heard of its steps, and the root has taken on what nobody heard of.
        let findings = verdict.findings.into_iter().filter(|_| inner.was_reported);
        for mut finding in findings.filter(|it| it.kind != FindingKind::Step) {
            (finding.step, finding.seq) = (None, None);
            let has_passed = matches!(root.verdict.status, Status::Passed | Status::Known);
            if has_passed && finding.disposition == Disposition::Failed {
                root.verdict.status = Status::Failed;
            }
            root.verdict.findings.push(finding);
        }
    }
    root.journal = own.into_iter().chain(others).collect();
    root.journal.sort_by_key(|entry| entry.at_us);
    for finding in &mut root.verdict.findings {
        let position = root.journal.iter().position(|entry| Some(entry.seq) == finding.seq);
        finding.seq = position.map(|position| position as u64);
    }
    (0..).zip(&mut root.journal).for_each(|(seq, entry)| entry.seq = seq);
    root
}

fn began(journal: &[Entry]) -> Option<jiff::Timestamp> {
    match journal.first()?.event {
        Event::Run(RunEvent::Began { time }) => Some(time),
        _ => None,
    }
}

/// Each scope numbers its own requests. `None` for an event whose finding the scope has made.
fn renumbered(mut event: NetworkEvent, scope: u64) -> Option<NetworkEvent> {
    const REQUESTS_PER_SCOPE: u64 = 1_000_000;
    let id = match &mut event {
        NetworkEvent::Request(request) => &mut request.id,
        NetworkEvent::Response(response) => &mut response.id,
        NetworkEvent::RequestContent(content) | NetworkEvent::ResponseContent(content) => {
            &mut content.id
        }
        NetworkEvent::UnusedReply { .. } => return None,
        _ => return Some(event),
    };
    *id += scope * REQUESTS_PER_SCOPE;
    Some(event)
}
