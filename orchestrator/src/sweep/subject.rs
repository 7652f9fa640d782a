//! A scenario that has passed without faults, and the trials that it gives.

use std::sync::Arc;
use std::time::Duration;

use toml::toml;

use super::Settings;
use super::clean::Clean;
use super::deep::{self, Invariants};
use super::fault::{Family, Kind};
use super::judge::Faulted;
use super::outcome::{Defect, Harm, Outcome, Tried};
use super::patience::Patience;
use super::points::{self, Point};
use super::runner::Runner;
use super::script::{Script, Step};
use crate::audit::{Status, StepResult, Verdict};
use crate::journal::{Event, FaultEvent};
use crate::run::Record;
use crate::scenario::{Plan, Problems, Scenario};

/// The keys of a `requests` step whose values a retry changes.
const COUNTING: [&str; 5] = ["count", "statuses", "methods", "gaps", "same_body_as"];
/// How many clean runs must fit into the real time that a run gets.
const ROOM_FOR_A_RETRY: u32 = 3;
/// A killed program cannot stop its children, so one that merely finishes its work is no leak.
const GRACE_AFTER_SIGKILL: Duration = Duration::from_secs(30);
/// The same for a program that could have stopped them. A busy machine needs this long.
const GRACE_AFTER_A_SIGNAL: Duration = Duration::from_secs(10);
/// A shorter wait is not shown.
const NOTABLE_WAIT: Duration = Duration::from_secs(2);

pub struct Subject {
    /// Its place among the scenarios of the sweep.
    pub number: usize,
    pub scenario: Scenario,
    pub points: Vec<Point>,
    pub patience: Patience,
    pub script: Script,
    pub clean: Arc<Clean>,
    /// With `--deep`.
    pub invariants: Option<Arc<Invariants>>,
    plan: Arc<Plan>,
    /// With the clock, if the trials have it.
    unfaulted: Scenario,
    fault_name: String,
    /// The name of the fault in `script` from whose recovery the points come, if they do.
    first_fault: Option<String>,
    takes_all: bool,
}

/// One fault at one point.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub subject: &'a Subject,
    pub point: &'a Point,
    pub kind: Kind,
}

/// One run of a trial.
struct Ran {
    tried: Tried,
    record: Record,
    deserves_more_time: bool,
}

impl Subject {
    pub async fn new(
        number: usize,
        scenario: &Scenario,
        script: Script,
        clean: Arc<Clean>,
        settings: &Settings,
        runner: &Runner,
    ) -> Result<Self, Problems> {
        let plan = scenario.draft()?;
        let patience = Patience::new(&plan, &script, &clean, settings.patience);
        let invariants = match settings.deep {
            true => {
                Some(Arc::new(Invariants::find(&plan, &script, &clean, patience, runner).await?))
            }
            false => None,
        };
        let mut subject = Self {
            number,
            scenario: scenario.clone(),
            points: Vec::new(),
            patience,
            fault_name: script.unused_fault_name("sweep"),
            unfaulted: script.load(scenario.name())?,
            script,
            clean,
            invariants,
            plan: Arc::new(plan),
            first_fault: None,
            takes_all: settings.takes_all,
        };
        subject.points = subject.points_of(&subject.plan, &subject.clean.first);
        points::rank(&mut subject.points, settings.takes_all);
        Ok(subject)
    }

    fn points_of(&self, plan: &Plan, run: &Record) -> Vec<Point> {
        let has_invariants = self.plan.steps.iter().any(|step| step.always)
            || self.invariants.as_ref().is_some_and(|it| !it.is_empty());
        points::find(plan, &run.journal, &self.clean.second.journal, has_invariants)
    }

    pub fn trials(&self) -> impl Iterator<Item = Trial<'_>> {
        self.points.iter().flat_map(move |point| {
            point.fitting.iter().map(move |&kind| Trial { subject: self, point, kind })
        })
    }

    /// Whether a run without faults, made now, takes so much of `timeout` that a retry would not fit.
    async fn is_too_slow_for(&self, timeout: Duration, runner: &Runner) -> bool {
        if self.patience.is_given {
            return false;
        }
        let verdict = runner.run(&self.unfaulted).await.verdict;
        Duration::from_millis(verdict.duration_ms) * ROOM_FOR_A_RETRY > timeout
    }

    pub fn is_recovery(&self) -> bool {
        self.first_fault.is_some()
    }

    /// Those that each of its trials has added to the scenario.
    pub fn fault_names(&self) -> Vec<&str> {
        self.first_fault.iter().chain([&self.fault_name]).map(String::as_str).collect()
    }
}

impl Trial<'_> {
    pub fn name(&self) -> String {
        format!("{}: {}", self.subject.scenario.name(), self.label())
    }

    pub fn label(&self) -> String {
        format!("{} at {}", self.kind.name(), self.point.label)
    }

    /// Equal for the defects of a sweep that count as one.
    pub fn cause_of(&self, defect: &Defect) -> String {
        format!("{}: {}", self.subject.scenario.name(), defect.cause())
    }

    pub fn usual_matches(&self) -> usize {
        self.subject.points.iter().filter(|point| point.series == self.point.series).count()
    }

    /// The subject that has this fault in it already, with the points of the recovery from it.
    pub fn followed_by(&self, recovery: &[Point]) -> Subject {
        let subject = self.subject;
        let mut script = subject.script.clone();
        script.add_fault(&subject.fault_name, self.point.fault(self.kind));
        let mut points = recovery.to_vec();
        for point in &mut points {
            point.label += &format!(", after {}", self.label());
            point.group = "the recovery from a first fault".to_owned();
        }
        Subject {
            scenario: subject.scenario.clone(),
            points,
            fault_name: script.unused_fault_name(&subject.fault_name),
            script,
            clean: Arc::clone(&subject.clean),
            invariants: subject.invariants.clone(),
            plan: Arc::clone(&subject.plan),
            unfaulted: subject.unfaulted.clone(),
            first_fault: Some(subject.fault_name.clone()),
            ..*subject
        }
    }

    /// With `is_patient`, the steps have no bounds on time of their own.
    pub fn script(&self, is_patient: bool) -> Script {
        let Subject { script, fault_name, patience, plan, invariants, .. } = self.subject;
        let (mut script, name) = (script.clone(), fault_name.as_str());
        patience.apply(&mut script, plan, is_patient);
        script.add_fault(name, self.point.fault(self.kind));
        let grace = match self.kind {
            Kind::Kill | Kind::Sigkill => Some(GRACE_AFTER_SIGKILL),
            kind => (kind.family() == Family::Signal).then_some(GRACE_AFTER_A_SIGNAL),
        };
        if let Some(grace) = grace.filter(|_| patience.goes_by_the_clock()) {
            script.set_grace(plan.sandbox.grace.max(grace));
        }
        let steps = script.steps();
        let struck = self.point.step.map_or(0, |index| (index + 1).saturating_sub(plan.services));
        if self.point.after_step.is_some() {
            // What later steps expect may rightly be lost, so only the invariants follow.
            let later = steps.split_off(steps.len().min(struck));
            steps.push(Step::added(toml! { inject = name }));
            steps.extend(later.into_iter().filter(Step::is_invariant));
        }
        steps.extend(invariants.iter().flat_map(|it| it.steps(self.point)));
        // The invariants get no faults.
        let next_invariant = steps.iter().skip(struck).position(Step::is_invariant);
        if let Some(offset) = next_invariant.filter(|_| self.kind.lasts()) {
            steps.insert(struck + offset, Step::added(toml! { always = true heal = name }));
        }
        // Retries change times and what `requests` checks see, but later steps need their captures.
        steps.retain_mut(|step| {
            if step.is_invariant() {
                return true;
            }
            step.keys.remove("elapsed");
            if step.keys.contains_key("requests") {
                step.keys.retain(|key, _| !COUNTING.contains(&key));
            }
            !step.keys.contains_key("requests") || step.keys.contains_key("capture")
        });
        script
    }

    /// The scenario's bounds were set for a run without faults, so what outlasts them gets a second run.
    pub async fn attempt(&self, runner: &Runner) -> Tried {
        let run = async |is_patient| {
            let mut script = self.script(is_patient);
            if self.is_followed() && self.subject.clean.has_file_layer {
                script.watch_every_file();
            }
            self.run(&script, is_patient, runner).await
        };
        let first = run(false).await;
        if !first.deserves_more_time {
            return first.tried;
        }
        let second = run(true).await.tried;
        let has_given_up = second.outcome.defect().is_some_and(|it| it.harm == Harm::Silent);
        if has_given_up && first.tried.outcome.defect().is_some() { first.tried } else { second }
    }

    /// Runs `script`, which was made from this trial's.
    pub async fn repeat(&self, script: &Script, runner: &Runner) -> (Outcome, Record) {
        let Ran { tried, record, .. } = self.run(script, false, runner).await;
        (tried.outcome, record)
    }

    async fn run(&self, script: &Script, is_patient: bool, runner: &Runner) -> Ran {
        let unjudged = |outcome, record| Ran {
            tried: Tried { outcome, ..Tried::default() },
            record,
            deserves_more_time: false,
        };
        let loaded =
            script.load(&self.name()).and_then(|scenario| Ok((scenario.draft()?, scenario)));
        let (plan, scenario) = match loaded {
            Ok(loaded) => loaded,
            Err(problems) => {
                let (scenario, reason) = (&self.subject.scenario, problems.to_string());
                let record = Record::without_running(
                    scenario,
                    &runner.options,
                    Status::Error,
                    reason.clone(),
                );
                return unjudged(Outcome::Error(reason), record);
            }
        };
        let record = runner.run(&scenario).await;
        if runner.is_interrupted() {
            return unjudged(Outcome::NotTried, record);
        }
        let usual = &self.subject.clean.first;
        let usual_exit = |name| {
            let step = usual.verdict.steps.iter().find(|step| step.name == name);
            step.map(|step| step.exit.clone()).unwrap_or_default()
        };
        let usual_exits: Vec<_> = script.original_names().map(usual_exit).collect();
        let faulted = Faulted {
            plan: &plan,
            verdict: &record.verdict,
            journal: &record.journal,
            fault: &self.subject.fault_name,
            first_fault: self.subject.first_fault.as_deref(),
            kind: self.kind,
            usual_matches: self.usual_matches(),
            patience: self.subject.patience,
            is_patient,
            is_test: runner.control.is_some(),
            usual_journal: &usual.journal,
            usual_exits: &usual_exits,
            usual_findings: &usual.verdict.findings,
            is_shortened: self.point.after_step.is_some(),
        };
        let (mut outcome, deserves_more_time) = (faulted.outcome(), faulted.deserves_more_time());
        let hang = outcome.defect().filter(|it| it.harm == Harm::Hang && !deserves_more_time);
        if hang.is_some_and(|it| faulted.is_in_real_time(&it.finding))
            && self.subject.is_too_slow_for(plan.timeout, runner).await
        {
            outcome = Outcome::NotJudged(
                "real time ran out, but the machine is too busy for that to show a hang".into(),
            );
        }
        let is_well = matches!(outcome, Outcome::Recovered | Outcome::FailedLoudly);
        let tried = Tried {
            outcome,
            waited: waited(&record.verdict, &usual.verdict).filter(|_| is_well),
            recovery: if is_well { self.recovery(&plan, &record) } else { Vec::new() },
        };
        Ran { tried, record, deserves_more_time }
    }

    /// Whether a second fault is tried in the recovery from this one.
    fn is_followed(&self) -> bool {
        let Self { subject, point, kind } = *self;
        subject.invariants.is_some()
            && !subject.is_recovery()
            && !kind.lasts()
            && point.after_step.is_none()
            && (subject.takes_all || point.rank == Some(0))
    }

    fn recovery(&self, plan: &Plan, record: &Record) -> Vec<Point> {
        let Self { subject, point, kind } = *self;
        let fired = record.journal.iter().find(|entry| {
            matches!(&entry.event, Event::Fault(FaultEvent::FaultFired { fault, .. }) if *fault == subject.fault_name)
        });
        let Some(fired) = fired.filter(|_| self.is_followed()) else {
            return Vec::new();
        };
        let mut points = subject.points_of(plan, record);
        // A second signal is a user who insists, and may rightly cut the cleaning up short.
        if kind.family() == Family::Signal {
            points.retain(|point| point.fitting.iter().all(|it| it.family() != Family::Signal));
        }
        // The trial's steps are numbered differently.
        points.iter_mut().for_each(|it| it.step = point.step);
        deep::recovery_points(&subject.points, points, fired.seq, subject.takes_all)
    }
}

/// How much longer the scenario's own steps took than usual, if that is worth saying. With the
/// clock, only jumps tell a wait from a busy machine.
fn waited(faulted: &Verdict, usual: &Verdict) -> Option<Duration> {
    let more = |time: fn(&StepResult) -> u64| {
        let [faulted, usual] = [faulted, usual].map(|verdict| {
            let own = verdict.steps.iter().filter(|step| !step.name.starts_with(deep::AGAIN));
            own.map(time).sum::<u64>()
        });
        Duration::from_millis(faulted.saturating_sub(usual))
    };
    let sure =
        more(|it| it.sandbox_ms.map_or(it.duration_ms, |all| all.saturating_sub(it.duration_ms)));
    (sure >= NOTABLE_WAIT).then(|| sure.max(more(|it| it.sandbox_ms.unwrap_or(it.duration_ms))))
}
