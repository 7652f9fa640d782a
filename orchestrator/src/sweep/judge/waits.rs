//! Tells a hang from a long deadline, and from a program that waits for its user.

use std::collections::HashSet;
use std::time::Duration;

use super::{Faulted, Report, headline};
use crate::audit::Finding;
use crate::journal::run::{Stuck, Timeout};
use crate::journal::{Entry, Event, FaultEvent, NetworkEvent, RunEvent};
use crate::model::{FindingKind, Step, Verb, spoken};
use crate::sweep::fault::Kind;
use crate::sweep::outcome::{Harm, Outcome};

/// With these a program tells its user that something went wrong.
const COMPLAINTS: [&str; 9] = [
    "error",
    "fail",
    "unable",
    "cannot",
    "could not",
    "no space",
    "timed out",
    "disconnect",
    "interrupt",
];

impl Faulted<'_> {
    /// Whether a step's own bound, or real time, ran out while the program may still have been on its way.
    pub fn deserves_more_time(&self) -> bool {
        let was_cut_short = |finding: &Finding| {
            let Some(step) = self.named_step(finding).filter(|step| !step.always) else {
                return false;
            };
            let is_own_bound = match (self.timeout_of(finding), &step.verb) {
                (Some(timeout), _) => !timeout.whole_scenario && timeout.ran_out.is_none(),
                (None, Verb::Stop { .. }) => false,
                (None, _) => self.is_wait(finding),
            };
            let is_at_work = self.is_held(finding) || self.is_still_retrying(finding);
            is_own_bound && self.has_deadline(finding) && (is_at_work || !self.is_interactive(step))
        };
        let was_too_slow = |finding: &Finding| {
            let is_on_its_way = self.has_used_up_real_time(finding) && self.was_jumping(finding);
            (is_on_its_way || self.was_retrying_in_real_time(finding))
                && !self.retries_without_end(finding)
        };
        self.patience.goes_by_the_clock()
            && self.failures().any(|finding| was_cut_short(finding) || was_too_slow(finding))
    }

    /// What a wait that ran out comes to, if it does not show a hang.
    pub(super) fn excuse_for_waiting(&self, finding: &Finding) -> Option<Outcome> {
        if !self.is_wait(finding) || self.harm_of_waiting(finding) == Harm::Retry {
            return None;
        }
        let step = self.named_step(finding);
        if step.is_some_and(|step| matches!(step.verb, Verb::Stop { .. })) {
            return None;
        }
        if let Some(step) = step.filter(|step| self.is_interactive(step) && !self.is_held(finding))
        {
            return Some(match self.has_complained(step, finding) {
                true => Outcome::FailedLoudly,
                false => Outcome::NotJudged(format!(
                    "{}, but the program may be waiting for its user",
                    headline(finding)
                )),
            });
        }
        if self.was_retrying_in_real_time(finding) {
            return Some(Outcome::NotJudged(
                "real time ran out among retries that may have an end; give `--timeout`".into(),
            ));
        }
        let is_undecided = self.has_used_up_real_time(finding)
            && (self.was_jumping(finding) || self.is_held(finding));
        is_undecided.then(|| {
            Outcome::NotJudged(format!(
                "the program still had deadlines after {} of real time; raise the scenario's \
                 `timeout`, or give `--timeout`",
                spoken(self.plan.timeout)
            ))
        })
    }

    /// Whether it is of the scenario's `timeout`, which a busy machine can use up too.
    pub fn is_in_real_time(&self, finding: &Finding) -> bool {
        self.timeout_of(finding).is_some_and(|it| it.whole_scenario && it.ran_out.is_none())
    }

    /// Whether real time ran out while the clock had further to go.
    fn has_used_up_real_time(&self, finding: &Finding) -> bool {
        self.patience.goes_by_the_clock()
            && self.is_in_real_time(finding)
            && self.has_deadline(finding)
    }

    fn was_retrying_in_real_time(&self, finding: &Finding) -> bool {
        !self.patience.is_given && self.is_in_real_time(finding) && self.is_still_retrying(finding)
    }

    /// Whether more time was skipped than spent between the fault and the finding.
    fn was_jumping(&self, finding: &Finding) -> bool {
        self.firings().next().zip(self.entry_of(finding)).is_some_and(|(fired, end)| {
            end.jumped_us.saturating_sub(fired.jumped_us) > end.at_us.saturating_sub(fired.at_us)
        })
    }

    pub(super) fn harm_of_waiting(&self, finding: &Finding) -> Harm {
        if self.retries_without_end(finding) { Harm::Retry } else { Harm::Hang }
    }

    /// A program with a user reports on its screen, and goes on or exits 0 when it is told to.
    pub(super) fn has_complained(&self, step: &Step, finding: &Finding) -> bool {
        let shown = finding.screen.as_ref().or(finding.actual.as_ref());
        let shown = shown.map(|text| text.to_lowercase()).unwrap_or_default();
        let usual = self.usual_journal.iter().filter_map(|entry| match &entry.event {
            Event::Run(RunEvent::Output { text, .. }) => Some(text.to_lowercase()),
            _ => None,
        });
        let usual: String = usual.collect();
        let is_driven = !matches!(self.launcher_of(step).verb, Verb::Run { .. });
        let is_new = |word: &&str| shown.contains(word) && !usual.contains(word);
        self.is_interactive(step)
            && (is_driven || self.is_wait(finding))
            && COMPLAINTS.iter().any(is_new)
    }

    fn is_wait(&self, finding: &Finding) -> bool {
        let is_patient_check = |step: &Step| {
            let is_alive = |it: &Step| {
                matches!(it.verb, Verb::Start { .. }) && self.report(it) == Report::Success
            };
            !step.always
                && matches!(step.verb, Verb::Check { within: Some(_), .. })
                && self.plan.steps.iter().take(step.index).any(is_alive)
        };
        finding.kind == FindingKind::Timeout
            || self.was_still_running(finding)
            || self.step_of(finding).is_some_and(is_patient_check)
    }

    /// Whether the step is about a program that has a terminal, or is sent requests.
    fn is_interactive(&self, step: &Step) -> bool {
        let takes_input = |launcher: &Step| {
            let is_sent_to = matches!(launcher.verb, Verb::Start { keep_stdin_open: true, .. });
            launcher.verb.launch().is_some_and(|it| it.tty.is_some())
                || (is_sent_to && !step.verb.ends_target())
        };
        match step.verb {
            Verb::Check { within: Some(_), .. } => {
                self.plan.steps.iter().take(step.index).any(takes_input)
            }
            _ => takes_input(self.launcher_of(step)),
        }
    }

    /// Whether the program was still waiting for the reply that the fault holds up.
    fn is_held(&self, finding: &Finding) -> bool {
        if !matches!(self.kind, Kind::NoReply | Kind::Stall) {
            return false;
        }
        let (mut open, mut struck) = (HashSet::new(), None);
        for entry in self.journal.iter().take_while(|entry| Some(entry.seq) != finding.seq) {
            match &entry.event {
                Event::Network(NetworkEvent::Request(request)) => _ = open.insert(request.id),
                Event::Network(NetworkEvent::Response(response)) => _ = open.remove(&response.id),
                Event::Fault(FaultEvent::FaultFired { fault, request, .. })
                    if fault == self.fault =>
                {
                    struck = *request;
                }
                _ => {}
            }
        }
        struck.map_or(!open.is_empty(), |id| open.contains(&id))
    }

    /// True also where that is not known.
    fn has_deadline(&self, finding: &Finding) -> bool {
        let time = self.stuck(finding).and_then(|stuck| stuck.time.as_ref());
        time.is_none_or(|time| time.next_deadline_ms.is_some())
    }

    fn named_step(&self, finding: &Finding) -> Option<&Step> {
        self.plan.step(finding.step.as_deref()?)
    }

    pub(super) fn entry_of(&self, finding: &Finding) -> Option<&Entry> {
        self.journal.get(finding.seq? as usize)
    }

    pub(super) fn timeout_of(&self, finding: &Finding) -> Option<&Timeout> {
        match &self.entry_of(finding)?.event {
            Event::Run(RunEvent::TimedOut(timeout)) => Some(timeout),
            _ => None,
        }
    }

    fn stuck(&self, finding: &Finding) -> Option<&Stuck> {
        match &self.entry_of(finding)?.event {
            Event::Run(RunEvent::TimedOut(timeout)) => Some(&timeout.stuck),
            Event::Run(RunEvent::CheckFailed(failed)) => failed.stuck.as_ref(),
            _ => None,
        }
    }
}

/// The sandbox time from one entry to a later one.
pub(super) fn between(earlier: &Entry, later: &Entry) -> Duration {
    Duration::from_micros(later.sandbox_us().saturating_sub(earlier.sandbox_us()))
}
