//! Carries out the steps of one scope. What does not hold goes into its journal.

mod background;
mod body_diff;
mod capture;
mod checks;
mod expect;
mod file;
mod formats;
mod ready;
mod skipped;
mod terminal;
mod time;
mod until;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backlot_clock::{Claim, Clock};
use parking_lot::Mutex;

use super::{Machinery, signals};
use crate::faults::Faults;
use crate::journal::run::{FailedCheck, Stream, Stuck};
use crate::journal::{Journal, RunEvent};
use crate::model::{Ending, Expect, ExpectedExit, Launch, ScopeId, Step, Unmet, Verb};
use crate::process::{self, Attachment, Budget, Display, Launched, Launcher};
use crate::sandbox::{Error, Result};
use background::Stop;
use capture::Values;
pub(super) use checks::cell_to_json;
pub(super) use file::{LARGEST_FILE, text_of};

/// How much of an actual value a failed check keeps.
const ACTUAL_BYTES: usize = 4096;

/// A step's process as it is now. Not masked.
pub struct ProcessView {
    pub ending: Option<Ending>,
    pub stdout: String,
    pub stderr: String,
    /// What is visible, if it has a terminal.
    pub screen: Option<String>,
}

pub(super) struct Steps {
    machinery: Arc<Machinery>,
    journal: Journal,
    faults: Faults,
    pub launcher: Arc<Launcher>,
    /// Those that have begun, by index.
    begun: BTreeMap<usize, Arc<Step>>,
    /// By the index of the step that launched it.
    launched: BTreeMap<usize, Launched>,
    /// Started steps whose end nobody has judged yet.
    unjudged: Vec<usize>,
    /// By the index of a `start`, `send` or `until`: how far its program's output had got.
    output_marks: Mutex<BTreeMap<usize, Vec<until::Mark>>>,
    /// The scope's variables, for the current step.
    environment: Vec<(String, String)>,
    /// When the current step began, by the sandbox's clock.
    step_began: Duration,
    /// What the current step has captured.
    captured: Mutex<Values>,
    /// What the current step last found missing, for when the scope's time runs out.
    awaited: Mutex<Option<Unmet>>,
}

impl Steps {
    pub fn new(machinery: &Arc<Machinery>, journal: &Journal, faults: &Faults) -> Self {
        let world = Arc::clone(&machinery.world);
        let launcher = Launcher {
            sandbox: Arc::clone(&machinery.sandbox),
            processes: machinery.processes.clone(),
            tracer: machinery.tracer.clone(),
            causes: machinery.causes.clone(),
            clock: machinery.clock.clone(),
            grace: machinery.abilities.grace,
            are_joinable: machinery.abilities.joinable,
            journal: journal.clone(),
            output_budget: Budget::default(),
            open_connections: Box::new(move || world.open_connections()),
        };
        Self {
            machinery: Arc::clone(machinery),
            journal: journal.clone(),
            faults: faults.clone(),
            launcher: Arc::new(launcher),
            begun: BTreeMap::new(),
            launched: BTreeMap::new(),
            unjudged: Vec::new(),
            output_marks: Mutex::default(),
            environment: Vec::new(),
            step_began: Duration::ZERO,
            captured: Mutex::default(),
            awaited: Mutex::default(),
        }
    }

    fn scope(&self) -> ScopeId {
        self.journal.scope()
    }

    /// Gives what the step captured. May be dropped at any point, when time runs out.
    pub async fn carry_out(
        &mut self,
        step: Step,
        environment: Vec<(String, String)>,
        attach: bool,
    ) -> Result<Values> {
        let step = Arc::new(step);
        self.begun.insert(step.index, Arc::clone(&step));
        self.environment = environment;
        self.journal.set_current_step(Some(step.index));
        self.journal.record(RunEvent::StepStarted { step: step.index });
        self.machinery.inspector.settle().await?;
        let waiting = self.machinery.clock.claim(Claim::Waiting);
        self.step_began = self.machinery.clock.now();
        self.run_verb(&step, attach).await?;
        drop(waiting);
        *self.awaited.lock() = None;
        self.machinery.inspector.settle().await?;
        if step.verb.has_process() {
            self.inspect().await?;
        }
        self.journal.record(RunEvent::StepFinished { step: step.index });
        Ok(std::mem::take(&mut self.captured.lock()))
    }

    /// Looks at all that processes have sent and written, and then clears the steps that are over.
    async fn inspect(&self) -> Result<()> {
        let Machinery { processes, world, inspector, causes, .. } = &*self.machinery;
        let over = processes.steps_that_are_over();
        // Another scope may be waiting meanwhile, and these looks have deadlines in real time.
        let _real_time = self.machinery.clock.claim(Claim::InFlight);
        world.settle().await;
        inspector.after_processes(&self.journal).await?;
        self.launcher.note_late_listeners().await?;
        causes.clear(|step| over.contains(&step));
        Ok(())
    }

    async fn run_verb(&mut self, step: &Step, attach: bool) -> Result<()> {
        if self.lacks_terminal(step) {
            return Ok(());
        }
        match &step.verb {
            Verb::Run { launch, expect } => self.run(step, launch, expect, attach).await,
            Verb::Start { launch, ready, expect, keep_stdin_open } => {
                self.start(step, launch, ready.as_ref(), expect, *keep_stdin_open).await
            }
            Verb::Until { step: target, output, screen, capture, since, within, new: _ } => {
                let (output, screen) = (output.as_ref(), screen.as_ref());
                let wanted = until::Wanted { output, screen, capture, since: *since };
                self.until(step, target, wanted, *within).await
            }
            Verb::Send { step: target, text, keys, eof } => {
                self.send(step, target, text.clone().unwrap_or_default(), keys, *eof).await
            }
            Verb::Resize { step: target, size } => {
                self.resize(step, target, *size).await;
                Ok(())
            }
            Verb::Wait { step: target, timeout, expect } => {
                self.wait(step, target, *timeout, expect).await
            }
            Verb::Stop { step: target, signal, group, hangup, within, expect } => {
                let how = if *hangup { Stop::Hangup } else { Stop::Signal(*signal, *group) };
                self.stop(step, target, how, *within, expect).await
            }
            Verb::Inject { fault } => {
                self.faults.named(fault).inspect(|fault| self.faults.inject(fault));
                Ok(())
            }
            Verb::Heal { fault } => {
                self.faults.named(fault).inspect(|fault| self.faults.heal(fault));
                Ok(())
            }
            Verb::Rewind { fake } => {
                let rewound = self.machinery.world.rewind(self.scope(), fake).await;
                if let Err(error) = rewound {
                    self.fail(step.index, fake, Unmet::new("rewind", "a fake", error), None);
                }
                Ok(())
            }
            Verb::Advance { by } => self.advance(*by).await,
            Verb::Check { check, capture, within } => {
                self.check(step, check, capture, *within).await
            }
        }
    }

    async fn run(
        &mut self,
        step: &Step,
        launch: &Launch,
        expect: &Expect,
        attach: bool,
    ) -> Result<()> {
        let attachment = if attach { Attachment::Caller } else { Attachment::Closed };
        self.launch(step, launch, attachment).await?;
        let launched = self.launched(step.index)?;
        if step.elapsed.is_some() {
            tokio::select! {
                _ = launched.ended() => {}
                settled = launched.settled() => drop(settled?),
            }
            self.judge_elapsed(step, launched);
        }
        self.judge_end(step.index, launched, expect, Some(ExpectedExit::success())).await?;
        self.capture(step.index, launched, &expect.capture).await?;
        self.publish_facts(step.index, launched, expect).await;
        self.machinery.world.step_ended(self.scope(), &step.name).await;
        Ok(())
    }

    async fn launch(&mut self, step: &Step, launch: &Launch, attachment: Attachment) -> Result<()> {
        let Machinery { world, faults, processes, sandbox, .. } = &*self.machinery;
        world.step_started(self.scope(), &step.name);
        let environment = self.environment.clone();
        let launched =
            Launched::start(&self.launcher, step, launch, environment, attachment).await?;
        self.launched.insert(step.index, launched);
        signals::send_due(faults, processes, sandbox).await;
        Ok(())
    }

    /// The process of the step with this name, if that step has run.
    fn launched_by(&self, name: &str) -> Option<&Launched> {
        self.launched.get(&self.begun.values().find(|step| step.name == name)?.index)
    }

    pub async fn view(&self, name: &str) -> Option<ProcessView> {
        let launched = self.launched_by(name)?;
        let ending = if launched.has_ended() { Some(launched.ended().await) } else { None };
        let printed = launched.printed().await;
        let text = |stream| printed.borrow().text(Some(stream));
        let (stdout, stderr) = (text(Stream::Stdout), text(Stream::Stderr));
        let screen = printed.borrow().display().map(Display::visible);
        Some(ProcessView { ending, stdout, stderr, screen })
    }

    /// What a step acts on: a command line, a fake or a path.
    fn subject_of(&self, step: &Step) -> Option<String> {
        let launched = match (&step.verb, step.verb.target()) {
            (Verb::Check { check, .. }, _) => return Some(checks::subject(check)),
            (_, Some(target)) => self.launched_by(target),
            (_, None) => self.launched.get(&step.index),
        };
        Some(launched?.command.clone())
    }

    pub fn fail_step(&self, index: usize, unmet: Unmet) {
        let subject = self.begun.get(&index).and_then(|step| self.subject_of(step));
        self.fail(index, &subject.unwrap_or_default(), unmet, None);
    }

    fn launched(&self, index: usize) -> Result<&Launched> {
        self.launched
            .get(&index)
            .ok_or_else(|| Error::new("a step lost its process; this is a bug in backlot"))
    }

    async fn stuck(&self) -> Result<Stuck> {
        self.launcher.stuck().await
    }

    fn fail(&self, step: usize, subject: &str, unmet: Unmet, stuck: Option<Stuck>) {
        let Unmet { check, expected, actual, notes, .. } = unmet;
        // The screen may have moved on since a `screen` check looked at it.
        let screen = self.screen_for(Some(step));
        let screen = screen.map(|now| if check == "screen" { actual.clone() } else { now });
        let failed = FailedCheck {
            step,
            check: check.into(),
            subject: subject.into(),
            expected,
            actual: match &screen {
                Some(screen) if *screen == actual => actual,
                _ => self.shown(&actual),
            },
            notes: self.shown(&notes),
            stuck,
            screen,
        };
        self.journal.record(RunEvent::CheckFailed(failed));
    }

    fn shown(&self, text: &str) -> String {
        process::shorten(&self.journal.masker().text(text), ACTUAL_BYTES)
    }

    /// Call it before killing the steps' processes, so that their deaths are no findings.
    pub fn stop_auditing(&self) {
        self.launched.values().for_each(|launched| launched.stop_auditing());
    }

    /// Kills all that is left of this scope, looks at what that did, and records the output.
    pub async fn kill_the_rest(&mut self) -> Result<()> {
        if self.launched.is_empty() {
            return Ok(());
        }
        let scope = self.scope();
        self.stop_auditing();
        self.launcher.kill(|step| step.scope == scope).await?;
        self.inspect().await?;
        // A process of another scope may have been handed a step's pipe, so the streams need not end.
        for launched in self.launched.values() {
            launched.record_output_so_far().await;
        }
        self.machinery.sandbox.forget_scope(scope).await
    }

    /// Lets go of the processes' pipes, and of the caller's terminal.
    pub fn clear(&mut self) {
        self.launched.clear();
        self.unjudged.clear();
    }

    /// Call it when every process is dead, so that the streams end.
    pub async fn record_output(&mut self) {
        for launched in std::mem::take(&mut self.launched).into_values() {
            launched.record_output().await;
        }
    }
}

/// Paces the looks at something whose change nothing announces, such as a port or a table.
struct Pace(Duration);

impl Pace {
    const SLOWEST: Duration = Duration::from_millis(50);

    fn new() -> Self {
        Self(Duration::from_millis(1))
    }

    async fn pause(&mut self, clock: &Clock) {
        clock.pause(self.0).await;
        self.0 = (self.0 * 3 / 2).min(Self::SLOWEST);
    }
}
