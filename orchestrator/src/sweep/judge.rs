//! What a faulted run came to.

use super::fault::{Family, Kind};
use super::points::is_open_to_faults;
use crate::audit::{Disposition, Finding, Status, StepResult, Verdict};
use crate::journal::process::Exit;
use crate::journal::{Entry, Event, FaultEvent};
use crate::scenario::{Check, FindingKind, Plan, Verb};

#[derive(Clone, Debug)]
pub enum Outcome {
    Recovered,
    FailedLoudly,
    Defect(Box<Defect>),
    /// A defect that the rerun did not show.
    Unconfirmed,
    /// The result is wrong, but the program had asked for more replies than the scenario has.
    OutOfScript,
    /// The point did not recur, so nothing was tested.
    Missed,
    /// The budget ran out first.
    NotTried,
    /// backlot could not run it, for this reason.
    Error(String),
}

#[derive(Clone, Debug)]
pub struct Defect {
    pub harm: Harm,
    pub family: Family,
    pub finding: Finding,
    /// How each step of its run went.
    pub steps: Vec<StepResult>,
}

/// A run with several is known by the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    Hang,
    Leak,
    Contract,
    Invariant,
    Silent,
}

impl Harm {
    pub fn word(self) -> &'static str {
        match self {
            Self::Hang => "hang",
            Self::Leak => "leak",
            Self::Contract => "contract",
            Self::Invariant => "invariant",
            Self::Silent => "silent",
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Hang => "hangs",
            Self::Leak => "leaks",
            Self::Contract => "breaks a contract",
            Self::Invariant => "breaks an invariant",
            Self::Silent => "exits 0 with a wrong result",
        }
    }
}

impl Outcome {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Recovered => "recovered",
            Self::FailedLoudly => "loud",
            Self::Defect(defect) => defect.harm.word(),
            Self::Unconfirmed => "unconfirmed",
            Self::OutOfScript => "unscripted",
            Self::Missed => "missed",
            Self::NotTried => "not tried",
            Self::Error(_) => "error",
        }
    }

    pub fn defect(&self) -> Option<&Defect> {
        match self {
            Self::Defect(defect) => Some(defect),
            _ => None,
        }
    }
}

impl Defect {
    /// Whether a rerun has shown it again. The subject may hold a temporary name, and is left out.
    pub fn is_repeated_by(&self, rerun: &Outcome) -> bool {
        rerun.defect().is_some_and(|again| self.symptom() == again.symptom())
    }

    /// The same symptom from the same family of faults is taken to have the same cause.
    pub fn has_cause_of(&self, other: &Self) -> bool {
        self.symptom() == other.symptom() && self.lasting_words().eq(other.lasting_words())
    }

    fn symptom(&self) -> (Harm, Family, FindingKind, Option<&str>) {
        (self.harm, self.family, self.finding.kind, self.finding.check.as_deref())
    }

    /// Those of the subject, without ports, process ids, times and most random names.
    fn lasting_words(&self) -> impl Iterator<Item = &str> {
        let words = self.finding.subject.split(|c: char| !c.is_alphanumeric());
        words.filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
    }
}

/// One run of a scenario with one fault added.
pub struct Faulted<'a> {
    pub plan: &'a Plan,
    pub verdict: &'a Verdict,
    pub journal: &'a [Entry],
    /// The added fault's name.
    pub fault: &'a str,
    pub kind: Kind,
}

impl Faulted<'_> {
    pub fn outcome(&self) -> Outcome {
        if matches!(self.verdict.status, Status::Error | Status::NotRun) {
            return Outcome::Error(self.verdict.reason.clone().unwrap_or_default());
        }
        if !self.has_fired() {
            return Outcome::Missed;
        }
        let harmful = self.failures().filter_map(|finding| Some((self.harm(finding)?, finding)));
        let has = |kind| self.failures().any(|finding| finding.kind == kind);
        match harmful.min_by_key(|(harm, _)| *harm) {
            Some((Harm::Silent, _)) if has(FindingKind::Unscripted) => Outcome::OutOfScript,
            Some((harm, finding)) => Outcome::Defect(Box::new(Defect {
                harm,
                family: self.kind.family(),
                finding: finding.clone(),
                steps: self.verdict.steps.clone(),
            })),
            None if has(FindingKind::Step) => Outcome::FailedLoudly,
            None => Outcome::Recovered,
        }
    }

    fn failures(&self) -> impl Iterator<Item = &Finding> {
        self.verdict.findings.iter().filter(|finding| finding.disposition == Disposition::Failed)
    }

    /// Where the point did not recur, the nth match may lie in an invariant, and that does not count.
    fn has_fired(&self) -> bool {
        self.journal.iter().any(|entry| {
            matches!(&entry.event, Event::Fault(FaultEvent::FaultFired { fault, .. }) if fault == self.fault)
                && is_open_to_faults(self.plan, entry.during)
        })
    }

    fn harm(&self, finding: &Finding) -> Option<Harm> {
        use FindingKind::*;
        let step = finding.step.as_deref().and_then(|name| self.plan.step(name));
        match finding.kind {
            Timeout => Some(Harm::Hang),
            ProcessLeak | ListenerLeak | CredentialLeak => Some(Harm::Leak),
            Contract => Some(Harm::Contract),
            Step if step?.always => Some(Harm::Invariant),
            Step => match (&step?.verb, finding.check.as_deref()) {
                (Verb::Stop { .. }, Some("within")) => Some(Harm::Hang),
                (Verb::Run { .. } | Verb::Wait { .. } | Verb::Stop { .. }, _)
                | (Verb::Check { check: Check::File(_) | Check::Sql(_), .. }, _) => {
                    self.is_silent().then_some(Harm::Silent)
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// No step's end gave the fault away. A program that is told to stop may exit 0 unfinished.
    fn is_silent(&self) -> bool {
        let gives_it_away = |(step, result): (&crate::scenario::Step, &StepResult)| {
            let Exit { exit, signal } = &result.exit;
            let ended_badly = exit.is_some_and(|code| code != 0) || signal.is_some();
            // A process that is stopped, by a step or at the end, ends by a signal as a rule.
            let is_stopped = matches!(step.verb, Verb::Start { .. } | Verb::Stop { .. });
            let failed_exit = self.failures().any(|it| {
                it.step.as_ref() == Some(&step.name) && it.check.as_deref() == Some("exit")
            });
            !step.always && ended_badly && (!is_stopped || failed_exit)
        };
        self.kind.family() != Family::Signal
            && !self.plan.steps.iter().zip(&self.verdict.steps).any(gives_it_away)
    }
}
