//! Decides what a faulted run came to.
//!
//! `recovered` and `loud` each need evidence. A run that gives none, and shows no defect either, is
//! not judged, and so is one with a kind of finding that is not provided for here.

mod retries;
mod waits;

use nix::sys::signal::Signal;

use super::deep::AGAIN;
use super::fault::{Family, Kind};
use super::outcome::{Defect, Harm, Outcome};
use super::patience::Patience;
use super::points::is_open_to_faults;
use crate::audit::{Disposition, Finding, Status, StepStatus, Verdict};
use crate::journal::process::Exit;
use crate::journal::{Entry, Event, FaultEvent, RunEvent};
use crate::model::{Check, Ending, FindingKind, Step, Verb};
use crate::scenario::Plan;
pub use retries::pause_check;

/// The limits that a program uses up. The others bound what backlot can see.
const RESOURCES: [&str; 4] = ["output", "memory", "pids", "disk"];

/// With this exit code, a test says that it failed in a way that the fault may rightly cause.
const TEST_CANNOT_TELL: i32 = 77;

/// One run of a scenario with one fault added.
pub struct Faulted<'a> {
    pub plan: &'a Plan,
    pub verdict: &'a Verdict,
    pub journal: &'a [Entry],
    /// The added fault's name.
    pub fault: &'a str,
    /// With `--deep`, that of the fault from which the program was recovering.
    pub first_fault: Option<&'a str>,
    pub kind: Kind,
    /// How many points of the clean run the fault could strike, if it lasts.
    pub usual_matches: usize,
    pub patience: Patience,
    /// The steps' own bounds on time were lifted.
    pub is_patient: bool,
    /// The step is a test runner, which has an exit code for "I cannot tell".
    pub is_test: bool,
    /// The journal of a clean run.
    pub usual_journal: &'a [Entry],
    /// How each step of `plan` ended without the fault.
    pub usual_exits: &'a [Exit],
    /// What was allowed or known without the fault.
    pub usual_findings: &'a [Finding],
    /// The steps after the fault were left out, and with them the use of their replies.
    pub is_shortened: bool,
}

/// What a process's end tells whoever started it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Report {
    /// It exited 0, or ended as it was asked to. Also stands for a step without a process.
    Success,
    /// It ended badly, and without the fault it does not end so.
    Failure,
    /// It exited with the same nonzero status as without the fault.
    Ambiguous,
}

impl Faulted<'_> {
    pub fn outcome(&self) -> Outcome {
        if matches!(self.verdict.status, Status::Error | Status::NotRun) {
            return Outcome::Error(self.verdict.reason.clone().unwrap_or_default());
        }
        if !self.first_fault.into_iter().chain([self.fault]).all(|fault| self.has_fired(fault)) {
            return Outcome::Missed;
        }
        if let Some(finding) = self.retries_without_pause() {
            return self.defect(Harm::Retry, &finding);
        }
        if self.may_have_only_cancelled() {
            return Outcome::NotJudged(
                "Ctrl-C may rightly cancel what a later step waits for".into(),
            );
        }
        let harmful = self.failures().filter_map(|finding| Some((self.harm(finding)?, finding)));
        let first_failed =
            self.failures().find_map(|finding| Some((self.step_of(finding)?, finding)));
        let by_steps = first_failed.map(|(step, finding)| self.failed_step(step, finding));
        let by_steps = self.failures().find_map(|it| self.excuse_for_waiting(it)).or(by_steps);
        let worst = harmful.min_by_key(|(harm, _)| *harm);
        match (worst, by_steps) {
            (Some((harm, _)), Some(Outcome::Defect(own))) if own.harm < harm => {
                Outcome::Defect(own)
            }
            (Some((harm, finding)), _) => self.defect(harm, finding),
            (None, Some(Outcome::Defect(_))) if self.ran_out_of_replies() => Outcome::OutOfScript,
            (None, Some(Outcome::FailedLoudly)) => {
                self.unexplained_finding(true).unwrap_or(Outcome::FailedLoudly)
            }
            (None, Some(outcome)) => outcome,
            (None, None) if self.ran_out_of_replies() => Outcome::OutOfScript,
            (None, None) => self
                .unexplained_finding(false)
                .or_else(|| self.skipped_step())
                .unwrap_or(Outcome::Recovered),
        }
    }

    /// An interactive program takes Ctrl-C as "stop this turn", and goes on running.
    fn may_have_only_cancelled(&self) -> bool {
        let waited_in_vain = |finding: &Finding| {
            let step = finding.step.as_deref().and_then(|name| self.plan.step(name));
            (finding.kind == FindingKind::Timeout || self.was_still_running(finding))
                && step.is_some_and(|step| {
                    matches!(step.verb, Verb::Until { .. } | Verb::Wait { .. })
                        && self.launcher_of(step).verb.launch().is_some_and(|it| it.tty.is_some())
                })
        };
        let is_defect = |finding: &Finding| self.harm(finding).is_some_and(|it| it != Harm::Hang);
        self.kind == Kind::CtrlC
            && self.failures().any(waited_in_vain)
            && !self.failures().any(is_defect)
    }

    fn failures(&self) -> impl Iterator<Item = &Finding> {
        self.verdict.findings.iter().filter(|finding| finding.disposition == Disposition::Failed)
    }

    fn ran_out_of_replies(&self) -> bool {
        self.failures().any(|finding| finding.kind == FindingKind::Unscripted)
    }

    /// The step whose own check this finding is about.
    fn step_of(&self, finding: &Finding) -> Option<&Step> {
        self.plan.step(finding.step.as_deref().filter(|_| finding.kind == FindingKind::Step)?)
    }

    fn defect(&self, harm: Harm, finding: &Finding) -> Outcome {
        Outcome::Defect(Box::new(Defect {
            harm,
            kind: self.kind,
            is_patient: self.is_patient,
            finding: finding.clone(),
            steps: self.verdict.steps.clone(),
        }))
    }

    /// Where the point did not recur, the nth match may lie in an invariant, and that does not count.
    fn has_fired(&self, name: &str) -> bool {
        self.journal.iter().any(|entry| {
            matches!(&entry.event, Event::Fault(FaultEvent::FaultFired { fault, .. }) if fault == name)
                && is_open_to_faults(self.plan, entry.during)
        })
    }

    /// The harm of a finding that is a defect however the steps ended.
    fn harm(&self, finding: &Finding) -> Option<Harm> {
        use FindingKind::*;
        let check = finding.check.as_deref().unwrap_or_default();
        match finding.kind {
            Timeout => {
                self.excuse_for_waiting(finding).is_none().then(|| self.harm_of_waiting(finding))
            }
            Limit if RESOURCES.contains(&check) => Some(Harm::Runaway),
            ProcessLeak | ListenerLeak | CredentialLeak => Some(Harm::Leak),
            Contract => Some(Harm::Contract),
            Egress => Some(Harm::Egress),
            _ => {
                let step = self.step_of(finding)?;
                let launcher = self.verdict.steps.get(self.launcher_of(step).index);
                let is_stopped = matches!(step.verb, Verb::Start { .. } | Verb::Stop { .. });
                if step.always {
                    // An invariant about a step that was skipped has nothing to look at.
                    let is_skipped = launcher.is_none_or(|it| it.status == StepStatus::NotRun);
                    let lacks_a_server = step.name.starts_with(AGAIN) && self.has_lost_a_server();
                    (!is_skipped && !lacks_a_server).then_some(Harm::Invariant)
                } else {
                    (is_stopped && check == "within").then_some(Harm::Hang)
                }
            }
        }
    }

    fn has_lost_a_server(&self) -> bool {
        let mut started = self.plan.steps.iter().filter(|it| matches!(it.verb, Verb::Start { .. }));
        started.any(|step| self.report(step) == Report::Failure)
    }

    /// Judges the first step that failed. What fails after it may only be a consequence.
    fn failed_step(&self, step: &Step, finding: &Finding) -> Outcome {
        let not_judged = |why: &str| Outcome::NotJudged(format!("{}, {why}", headline(finding)));
        let exit = self.verdict.steps.get(step.index).and_then(|result| result.exit.exit);
        if self.is_test && exit == Some(TEST_CANNOT_TELL) {
            return Outcome::NotJudged(
                "the test failed on requests, a status or an expected error, which a fault may rightly change".into(),
            );
        }
        let is_check = match &step.verb {
            Verb::Check { check: Check::File(_) | Check::Sql(_), .. } => true,
            Verb::Check { .. } => return not_judged("which a retry may rightly change"),
            _ => false,
        };
        let own = if step.verb.ends_target() { step } else { self.launcher_of(step) };
        let others = || {
            let others =
                self.plan.steps.iter().filter(|other| !other.always && other.index != own.index);
            others.filter(|other| self.report(other) == Report::Failure)
        };
        let harm = match (self.was_still_running(finding), self.report(own)) {
            (true, _) if !is_check => self.harm_of_waiting(finding),
            (_, Report::Failure) => return Outcome::FailedLoudly,
            (_, Report::Ambiguous) => {
                return not_judged("and the step's exit is nonzero without the fault too");
            }
            _ if self.has_complained(step, finding) => return Outcome::FailedLoudly,
            _ => Harm::Silent,
        };
        // A step in the background has its end judged only after the check that it let down.
        if is_check && others().any(|other| self.has_failed_exit(other)) {
            return Outcome::FailedLoudly;
        }
        match others().next() {
            _ if harm != Harm::Silent => self.defect(harm, finding),
            Some(other) => not_judged(&format!("but only step `{}` ended badly", other.name)),
            None if self.kind.family() == Family::Signal => {
                not_judged("but a program that is told to stop may exit 0 unfinished")
            }
            None => self.defect(harm, finding),
        }
    }

    /// The step that started the process which `step` acts on, or else `step` itself.
    fn launcher_of<'s>(&'s self, step: &'s Step) -> &'s Step {
        step.verb.target().and_then(|name| self.plan.step(name)).unwrap_or(step)
    }

    /// Whether the finding is of a wait that ran out while its process lived on.
    fn was_still_running(&self, finding: &Finding) -> bool {
        self.journal.iter().any(|entry| {
            Some(entry.seq) == finding.seq
                && matches!(&entry.event, Event::Run(RunEvent::CheckFailed(it)) if it.stuck.is_some())
        })
    }

    fn report(&self, step: &Step) -> Report {
        let Some(exit) = self.verdict.steps.get(step.index).map(|result| &result.exit) else {
            return Report::Success;
        };
        let is_usual = self.usual_exits.get(step.index) == Some(exit);
        let term = Signal::SIGTERM as i32;
        let is_as_asked = matches!(step.verb, Verb::Start { .. } | Verb::Stop { .. })
            && (is_usual
                || [Ending::Signal(term), Ending::Code(128 + term)].map(Exit::from).contains(exit));
        if exit.signal.is_none() && exit.exit.is_none_or(|code| code == 0) {
            Report::Success
        } else if self.has_failed_exit(step) {
            Report::Failure
        } else if is_as_asked {
            Report::Success
        } else if is_usual {
            Report::Ambiguous
        } else {
            Report::Failure
        }
    }

    fn has_failed_exit(&self, step: &Step) -> bool {
        self.failures()
            .any(|it| it.step.as_ref() == Some(&step.name) && it.check.as_deref() == Some("exit"))
    }

    /// A finding that is no defect, and yet keeps the run from showing that all was well.
    fn unexplained_finding(&self, has_failed_loudly: bool) -> Option<Outcome> {
        use FindingKind::*;
        let is_usual = |finding: &Finding| {
            self.usual_findings.iter().any(|usual| {
                (usual.kind, &usual.check, &usual.actual)
                    == (finding.kind, &finding.check, &finding.actual)
            })
        };
        self.verdict.findings.iter().find_map(|finding| {
            let why = match (finding.disposition, finding.kind) {
                (Disposition::Failed, Step | Unscripted | Unused) if has_failed_loudly => {
                    return None;
                }
                (Disposition::Failed, Unused) if self.is_shortened => return None,
                (Disposition::Failed, _) => "",
                _ if is_usual(finding) => return None,
                (Disposition::Known, _) => {
                    ", which a `known` entry covers but only the fault causes"
                }
                (Disposition::Allowed, Step | Timeout | Limit) => {
                    ", which an `allow` entry covers but only the fault causes"
                }
                (Disposition::Allowed, _) => return None,
            };
            Some(Outcome::NotJudged(format!("{}{why}", headline(finding))))
        })
    }

    fn skipped_step(&self) -> Option<Outcome> {
        let step = self.verdict.steps.iter().find(|step| step.status == StepStatus::NotRun)?;
        Some(Outcome::NotJudged(format!("step `{}` did not run", step.name)))
    }
}

/// The finding on one line, with its step.
pub fn headline(finding: &Finding) -> String {
    let step = finding.step.as_ref().map(|step| format!("step `{step}`: ")).unwrap_or_default();
    format!("{step}{}", finding.message.lines().next().unwrap_or_default())
}
