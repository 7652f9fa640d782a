//! What a faulted run can come to.

use std::time::Duration;

use super::fault::Kind;
use super::points::Point;
use crate::audit::{Finding, StepResult};

/// All that is kept of a trial.
#[derive(Clone, Debug, Default)]
pub struct Tried {
    pub outcome: Outcome,
    /// How much longer than the clean run the program waited, if that is worth saying.
    pub waited: Option<Duration>,
    /// With `--deep`, the points that only the fault led to.
    pub recovery: Vec<Point>,
}

#[derive(Clone, Debug, Default)]
pub enum Outcome {
    /// Every check ran and held, with no new finding.
    Recovered,
    /// The step that failed said so by its exit.
    FailedLoudly,
    Defect(Box<Defect>),
    /// A defect that the rerun did not show.
    Unconfirmed,
    /// The run shows neither a defect nor that all was well, for this reason.
    NotJudged(String),
    /// The program asked for more replies than the scenario has.
    OutOfScript,
    /// The point did not recur, so nothing was tested.
    Missed,
    /// Others stand in for it, or the budget ran out first.
    #[default]
    NotTried,
    /// backlot could not run it, for this reason.
    Error(String),
}

#[derive(Clone, Debug)]
pub struct Defect {
    pub harm: Harm,
    pub kind: Kind,
    pub finding: Finding,
    /// How each step of its run went.
    pub steps: Vec<StepResult>,
    /// That run was without the steps' own bounds on time.
    pub is_patient: bool,
}

/// A run with several is known by the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    Retry,
    Hang,
    Runaway,
    Leak,
    Contract,
    Egress,
    Invariant,
    Silent,
}

impl Harm {
    pub fn word(self) -> &'static str {
        match self {
            Self::Retry => "retry",
            Self::Hang => "hang",
            Self::Runaway => "runaway",
            Self::Egress => "egress",
            Self::Leak => "leak",
            Self::Contract => "contract",
            Self::Invariant => "invariant",
            Self::Silent => "silent",
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Retry => "retries without end or pause",
            Self::Hang => "hangs",
            Self::Runaway => "runs into a limit",
            Self::Egress => "turns to an undeclared host",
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
            Self::NotJudged(_) => "not judged",
            Self::OutOfScript => "unscripted",
            Self::Missed => "missed",
            Self::NotTried => "not tried",
            Self::Error(_) => "error",
        }
    }

    /// Whether the run has shown how the program takes the fault.
    pub fn is_judged(&self) -> bool {
        matches!(self, Self::Recovered | Self::FailedLoudly | Self::Defect(_))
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

    /// Equal for the defects that are taken to have the same cause.
    pub fn cause(&self) -> String {
        self.lasting_words().fold(self.symptom(), |text, word| format!("{text} {word}"))
    }

    /// To take a part for the whole is another mistake than to swallow an error.
    fn symptom(&self) -> String {
        let is_partial = self.harm == Harm::Silent && self.kind.cuts_quietly();
        let harm = if is_partial { "partial" } else { self.harm.word() };
        let check = self.finding.check.as_deref().unwrap_or_default();
        format!("{harm} {:?} {} {check}", self.kind.family(), self.finding.kind)
    }

    /// Those of the subject, without ports, process ids, times and most random names.
    fn lasting_words(&self) -> impl Iterator<Item = &str> {
        let words = self.finding.subject.split(|c: char| !c.is_alphanumeric());
        words.filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
    }
}
