//! Retrying without end or without pause, under a fault that lasts.

use std::time::Duration;

use toml::{Table, toml};

use super::Faulted;
use super::waits::between;
use crate::audit::Finding;
use crate::journal::{Entry, Event, FaultEvent};
use crate::model::{FindingKind, spoken};
use crate::sweep::fault::Kind;
use crate::sweep::subject::Trial;

/// A few tries in a row are common practice. This many for each request of the clean run are not.
const TRIES_PER_REQUEST: usize = 10;
const FEWEST_HASTY_TRIES: usize = 20;
/// Half of the firings that a journal holds.
const MOST_HASTY_TRIES: usize = 500;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// Past the clock's limit, this many tries show that the program was retrying and not just waiting.
const FEWEST_ENDLESS_TRIES: usize = 10;
/// Where it is real time that ran out, a bounded retry may have been under way with fewer than this.
const TRIES_BEYOND_ANY_BOUND: usize = 200;
const PAUSE_STEP: &str = "retries have pauses";

impl Faulted<'_> {
    pub(super) fn firings(&self) -> impl Iterator<Item = &Entry> {
        self.journal.iter().filter(|entry| {
            matches!(&entry.event, Event::Fault(FaultEvent::FaultFired { fault, .. }) if fault == self.fault)
        })
    }

    /// Only for requests, since no scenario can count connections that were refused.
    pub(super) fn retries_without_pause(&self) -> Option<Finding> {
        let is_error = self.plan.fault(self.fault)?.action_name == "error";
        let firings: Vec<_> =
            self.firings().filter(|_| self.kind == Kind::Outage && is_error).collect();
        let tries = hasty_tries(self.usual_matches);
        let spans = firings.windows(tries).map(|run| between(run[0], run[tries - 1]));
        let shortest = spans.min().filter(|span| *span < SHORTEST_PAUSE * (tries as u32 - 1))?;
        let message = format!("{tries} tries came within {}", spoken(shortest));
        let mut finding = Finding::new(FindingKind::Step, "", message).with_check("count");
        finding.step = Some(PAUSE_STEP.to_owned());
        Some(finding)
    }

    pub(super) fn retries_without_end(&self, finding: &Finding) -> bool {
        let is_past_the_limit = self.timeout_of(finding).is_some_and(|it| it.ran_out.is_some());
        let fewest = match is_past_the_limit || self.patience.is_given {
            true => FEWEST_ENDLESS_TRIES,
            false => TRIES_BEYOND_ANY_BOUND,
        };
        self.firings().count() >= fewest && self.is_still_retrying(finding)
    }

    /// Whether the fault struck again in the second half of the wait, or too often to be recorded.
    pub(super) fn is_still_retrying(&self, finding: &Finding) -> bool {
        let firings: Vec<_> = self.firings().collect();
        let (Some(end), [first, .., last]) = (self.entry_of(finding), &firings[..]) else {
            return false;
        };
        between(last, end) < between(first, last) || firings.len() >= 2 * MOST_HASTY_TRIES
    }
}

fn hasty_tries(usual_matches: usize) -> usize {
    (usual_matches * TRIES_PER_REQUEST).clamp(FEWEST_HASTY_TRIES, MOST_HASTY_TRIES)
}

/// The step with which a written scenario shows retries without pause, if `finding` is of those.
pub fn pause_check(trial: &Trial, finding: &Finding) -> Option<Table> {
    let mut fault = trial.point.fault(trial.kind);
    let fake = fault.remove("fake").filter(|_| finding.step.as_deref() == Some(PAUSE_STEP))?;
    let most = hasty_tries(trial.usual_matches()) as i64 - 1;
    let mut step = toml! { name = PAUSE_STEP always = true requests = fake count = { max = most } };
    step.extend(fault.remove_entry("when"));
    Some(step)
}
