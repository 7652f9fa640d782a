//! Steps, processes, requests and faults on one axis of time.
//!
//! The bars go by real time, so a wait that the virtual clock skipped is folded into a row of its own.

use std::collections::HashMap;

use super::processes::{Process, Tree, ending};
use crate::audit::{StepStatus, Verdict};
use crate::journal::network::ResponseEnd;
use crate::journal::{Entry, Event, FaultEvent, NetworkEvent, RunEvent, StorageEvent};
use crate::report::exchange::{Exchange, exchanges};
use crate::report::text;

/// Counted for each lane, and apart for what went wrong, so that a flood hides nothing else.
const MOST_OF_A_KIND: usize = 60;
/// Shorter jumps between two events get no row.
const SHORTEST_FOLD_US: u64 = 1_000_000;

pub(super) struct Span {
    /// Also its class in the style sheet.
    pub lane: &'static str,
    pub label: String,
    pub outcome: String,
    pub is_bad: bool,
    began_us: u64,
    /// `None` if it lasted until the sandbox was torn down.
    ended_us: Option<u64>,
}

pub(super) struct Timeline {
    pub spans: Vec<Span>,
    pub left_out: usize,
    whole_us: u64,
    /// The real time of each entry before which the clock jumped, and all jumps up to it.
    jumps: Vec<(u64, u64)>,
}

impl Timeline {
    pub fn new(verdict: &Verdict, journal: &[Entry], tree: &Tree) -> Self {
        let mut spans: Vec<_> = journal.windows(2).filter_map(fold).collect();
        spans.extend(steps(verdict, journal));
        spans.extend(tree.processes.iter().map(process));
        spans.extend(exchanges(journal).iter().map(request));
        spans.extend(journal.iter().filter_map(moment));
        spans.sort_by_key(|span| span.began_us);

        let all = spans.len() + tree.left_out;
        let mut counts: HashMap<(&str, bool), usize> = HashMap::new();
        spans.retain(|span| {
            *counts.entry((span.lane, span.is_bad)).and_modify(|count| *count += 1).or_insert(1)
                <= MOST_OF_A_KIND
        });
        let whole_us = journal.iter().map(|entry| entry.at_us).max().unwrap_or(0).max(1);
        let mut jumps: Vec<_> =
            journal.iter().map(|entry| (entry.at_us, entry.jumped_us)).collect();
        jumps.dedup_by_key(|(_, jumped_us)| *jumped_us);
        Self { left_out: all - spans.len(), spans, whole_us, jumps }
    }

    /// The style of a span's bar.
    pub fn bar(&self, span: &Span) -> String {
        let percent = |microseconds: u64| microseconds as f64 * 100.0 / self.whole_us as f64;
        let length = span.ended_us.unwrap_or(self.whole_us).saturating_sub(span.began_us);
        format!("left:{:.1}%;width:{:.1}%", percent(span.began_us), percent(length))
    }

    pub fn whole(&self) -> String {
        self.both_times(self.whole_us)
    }

    pub fn began(&self, span: &Span) -> String {
        self.both_times(span.began_us)
    }

    fn both_times(&self, real_us: u64) -> String {
        let earlier = &self.jumps[..self.jumps.partition_point(|(at_us, _)| *at_us <= real_us)];
        match earlier.last() {
            Some((_, jumped_us @ 1..)) => {
                let lived = text::duration(real_us.saturating_add(*jumped_us) / 1000);
                format!("{lived} ({} real)", milliseconds(real_us))
            }
            _ => milliseconds(real_us),
        }
    }
}

fn fold(pair: &[Entry]) -> Option<Span> {
    let [before, after] = pair else { return None };
    let jumped_us = after.jumped_us.checked_sub(before.jumped_us)?;
    (jumped_us >= SHORTEST_FOLD_US).then(|| Span {
        lane: "clock",
        label: format!("{} pass", text::duration(jumped_us / 1000)),
        outcome: "skipped".into(),
        is_bad: false,
        // After whatever began with the earlier entry.
        began_us: before.at_us.saturating_add(1),
        ended_us: Some(after.at_us),
    })
}

fn milliseconds(microseconds: u64) -> String {
    format!("{} ms", microseconds / 1000)
}

fn steps(verdict: &Verdict, journal: &[Entry]) -> Vec<Span> {
    let span = |entry: &Entry| {
        let Event::Run(RunEvent::StepStarted { step }) = entry.event else {
            return None;
        };
        let step = verdict.steps.get(step)?;
        let parts = [text::word(step.status).replace('_', " "), ending(&step.exit)];
        Some(Span {
            lane: "step",
            label: format!("{} ({})", step.name, step.verb),
            outcome: parts
                .into_iter()
                .filter(|part| !part.is_empty())
                .collect::<Vec<_>>()
                .join(", "),
            is_bad: step.status == StepStatus::Failed,
            began_us: entry.at_us,
            ended_us: Some(entry.at_us.saturating_add(step.duration_ms.saturating_mul(1000))),
        })
    };
    journal.iter().filter_map(span).collect()
}

fn process(process: &Process) -> Span {
    let is_bad = process.survival.is_some();
    let outcome = if is_bad { "survived".into() } else { process.ending.clone() };
    Span {
        lane: "process",
        label: text::brief(&process.label(), 120),
        outcome,
        is_bad,
        began_us: process.began_us,
        ended_us: process.ended_us,
    }
}

fn request(exchange: &Exchange) -> Span {
    let (request, response) = (exchange.request, exchange.response.map(|(_, response)| response));
    let target = match &request.fake {
        Some(fake) if !exchange.is_http() => {
            format!("to {fake} over {}", text::word(request.protocol))
        }
        _ => exchange.url(),
    };
    let status = response.and_then(|response| response.status);
    let broken = response.map(|response| response.end).filter(|end| *end != ResponseEnd::Complete);
    let undeclared = request.fake.is_none().then(|| "undeclared".to_owned());
    let notes: Vec<String> =
        [status.map(|status| status.to_string()), broken.map(text::word), undeclared]
            .into_iter()
            .flatten()
            .collect();
    Span {
        lane: "request",
        label: text::brief(&format!("{} {target}", request.method), 300),
        outcome: notes.join(", "),
        is_bad: broken.is_some()
            || request.fake.is_none()
            || status.is_some_and(|status| status >= 400),
        began_us: exchange.began_us,
        ended_us: exchange.response.map(|(ended_us, _)| ended_us),
    }
}

fn moment(entry: &Entry) -> Option<Span> {
    let (lane, label, outcome, is_bad) = match &entry.event {
        Event::Fault(FaultEvent::FaultArmed { fault, by }) => {
            ("fault", format!("{fault}, by {by}"), "armed", false)
        }
        Event::Fault(FaultEvent::FaultHealed { fault }) => {
            ("fault", fault.clone(), "healed", false)
        }
        Event::Fault(FaultEvent::FaultFired { fault, action, hit, .. }) => {
            ("fault", format!("{fault}: {action} on {hit}"), "fired", false)
        }
        Event::Network(NetworkEvent::Lookup { name, fake: None, .. }) => {
            ("network", format!("look up {name}"), "undeclared", true)
        }
        Event::Network(NetworkEvent::Attempt { host, address, transport, .. }) => (
            "network",
            format!("{} to {host}:{}", text::word(transport), address.port()),
            "no server",
            true,
        ),
        Event::Network(NetworkEvent::Unexplained { host, deed, .. }) => {
            ("network", format!("{host}: {deed}"), "unexplained", true)
        }
        Event::Network(NetworkEvent::HandshakeFailed { host, .. }) => {
            ("network", format!("TLS with {host}"), "failed", true)
        }
        Event::Storage(StorageEvent::FileChange { op, path, .. }) => {
            ("file", format!("{} {path}", text::word(op)), "", false)
        }
        Event::Storage(StorageEvent::PowerRestored) => {
            ("fault", "power restored".into(), "", false)
        }
        _ => return None,
    };
    Some(Span {
        lane,
        label: text::brief(&label, 300),
        outcome: outcome.into(),
        is_bad,
        began_us: entry.at_us,
        ended_us: Some(entry.at_us),
    })
}
