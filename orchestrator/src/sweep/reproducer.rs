//! Groups the defects by cause, and makes for each cause the scenario that shows it.

use toml::{Table, toml};

use super::outcome::{Defect, Harm, Outcome};
use super::runner::Runner;
use super::script::{Script, Step};
use super::subject::Trial;
use super::view::Cell;
use super::{judge, pin};
use crate::audit::{self, Disposition, Finding, Status, StepStatus};
use crate::model::FindingKind;
use crate::run::Record;
use crate::scenario::literal;

/// The keys with which a step expects its program to succeed.
const EXPECTATIONS: [&str; 6] = ["stdout", "stderr", "output", "screen", "capture", "facts"];

pub struct Cause<'a> {
    pub defect: &'a Defect,
    /// The earliest trial that shows it, which the scenario repeats.
    pub first: Trial<'a>,
    pub others: Vec<Trial<'a>>,
}

pub struct Reproducer {
    pub text: String,
    /// Of a run of this scenario. It has failed.
    pub record: Record,
}

pub fn group<'a>(cells: &[Cell<'a>]) -> Vec<Cause<'a>> {
    let mut causes: Vec<Cause> = Vec::new();
    for &(&trial, tried) in cells {
        let Some(defect) = tried.outcome.defect() else {
            continue;
        };
        match causes.iter_mut().find(|cause| cause.explains(&trial, defect)) {
            Some(cause) => cause.others.push(trial),
            None => causes.push(Cause { defect, first: trial, others: Vec::new() }),
        }
    }
    causes
}

impl Cause<'_> {
    pub fn explains(&self, trial: &Trial, defect: &Defect) -> bool {
        self.first.cause_of(self.defect) == trial.cause_of(defect)
    }

    pub fn headline(&self) -> String {
        format!("{} after {}", self.defect.harm.in_words(), self.first.label())
    }

    /// Of its file, without a number.
    pub fn stem(&self) -> String {
        format!("{}-after-{}", self.defect.harm.word(), self.first.kind.name())
    }

    /// The trimmed scenario if a run of it still shows the defect, and otherwise the trial's own.
    pub async fn reproduce(&self, runner: &Runner) -> Reproducer {
        let mut script = self.first.script(self.defect.is_patient);
        script.set(
            "description",
            literal(&format!("{} {}", self.first.subject.scenario.name(), self.headline())),
        );
        if self.defect.finding.kind != FindingKind::Timeout && !self.defect.is_patient {
            script.copy_timeout(&self.first.subject.script);
        }
        let mut trimmed = script.clone();
        self.trim(&mut trimmed);
        if let Some(check) = judge::pause_check(&self.first, &self.defect.finding) {
            trimmed.steps().push(Step::added(check.clone()));
            script.steps().push(Step::added(check));
        }
        let (outcome, mut record) = self.first.repeat(&trimmed, runner).await;
        if runner.control.is_some() {
            self.make_failed(&mut record);
            return Reproducer {
                text: script.faults_alone(&self.first.subject.fault_names()),
                record,
            };
        }
        if self.defect.is_repeated_by(&outcome) {
            excuses(&trimmed, &record).into_iter().for_each(|rule| trimmed.allow(rule));
            return Reproducer { text: trimmed.text() + &self.pin(&outcome), record };
        }
        let (outcome, mut record) = self.first.repeat(&script, runner).await;
        self.make_failed(&mut record);
        Reproducer { text: script.text() + &self.pin(&outcome), record }
    }

    /// Two runs have shown the defect, so it stands even if this one was interrupted or lucky.
    fn make_failed(&self, record: &mut Record) {
        if record.verdict.status != Status::Failed {
            (record.verdict.status, record.verdict.reason) = (Status::Failed, None);
            record.verdict.findings = vec![self.defect.finding.clone()];
        }
    }

    /// `rerun` is of the scenario that gets the pin, whose steps may have other numbers.
    fn pin(&self, rerun: &Outcome) -> String {
        let again = rerun.defect().filter(|_| self.defect.is_repeated_by(rerun));
        again.map(|again| pin::offer(&again.finding, &self.defect.finding)).unwrap_or_default()
    }

    /// Drops the steps that have no part in the defect. Failing loudly is no part of it either, so
    /// the scenario will pass once the defect is mended.
    fn trim(&self, script: &mut Script) {
        let Defect { harm, finding, steps: results, .. } = self.defect;
        let culprit = results.iter().position(|result| Some(&result.name) == finding.step.as_ref());
        let mut results = results.iter().enumerate().skip(script.services().count());
        script.steps().retain_mut(|step| {
            let Some((index, result)) = results.next() else {
                return false;
            };
            if Some(index) == culprit && matches!(harm, Harm::Invariant | Harm::Silent) {
                return true;
            }
            let is_check = ["file", "sql", "processes", "requests"]
                .iter()
                .any(|verb| step.keys.contains_key(*verb))
                && !step.keys.contains_key("capture");
            let is_too_late = culprit.is_some_and(|culprit| index > culprit)
                && (*harm != Harm::Leak || step.is_invariant());
            if is_check || is_too_late || result.status == StepStatus::NotRun {
                return false;
            }
            let ends_a_process =
                ["run", "wait", "stop", "hangup"].iter().any(|verb| step.keys.contains_key(*verb));
            let was_cut_off = Some(index) == culprit && *harm == Harm::Runaway;
            if (result.status == StepStatus::Failed || was_cut_off) && ends_a_process {
                step.keys.retain(|key, _| !EXPECTATIONS.contains(&key));
                step.keys.insert("exit".into(), "any".into());
            }
            true
        });
    }
}

/// A failed step hides unused replies, and pinning it brings them out, so they get theirs too.
fn excuses(script: &Script, record: &Record) -> Vec<Table> {
    let plan = script.load(&record.name).and_then(|scenario| Ok(scenario.draft()?));
    let unused = plan
        .map(|plan| audit::unused(&crate::run::terms(&plan), &record.journal))
        .unwrap_or_default();
    let mut rules = Vec::new();
    for rule in record.verdict.findings.iter().chain(&unused).filter_map(excuse) {
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    }
    rules
}

/// A program that gives up leaves replies unused, and one that retries may want more.
fn excuse(finding: &Finding) -> Option<Table> {
    let kind = match finding.kind {
        FindingKind::Unused => "unused",
        FindingKind::Unscripted => "unscripted",
        _ => return None,
    };
    let subject = pin::exactly(&finding.subject);
    (finding.disposition == Disposition::Failed).then(|| toml! { kind = kind matches = subject })
}
