//! A span with its own scripts, faults, bounds and verdict, and the commands that it takes.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::steps::Steps;
use super::{Command, CommandError, Machinery, Outcome, Part};
use crate::audit::{self, Finding, StepLabel, Terms};
use crate::faults::Faults;
use crate::journal::Journal;
use crate::model::{Effect, Fault, ScopeId, Step, StepId, Unmet};
use crate::sandbox;

/// Steps take turns. Any other command can be given while a step runs.
pub struct Scope {
    machinery: Arc<Machinery>,
    outer: Option<Arc<Scope>>,
    /// This scope and those around it, innermost first.
    lineage: Vec<ScopeId>,
    journal: Journal,
    faults: Faults,
    state: Mutex<State>,
    steps: tokio::sync::Mutex<Steps>,
}

#[derive(Default)]
struct State {
    /// Without the rules of outer scopes.
    terms: Terms,
    variables: Vec<(String, String)>,
    /// The index that the next step must have at least.
    next_step: usize,
    /// How much of the journal has been searched for a failed step.
    searched_entries: usize,
    has_failed: bool,
    was_joined: bool,
    is_closed: bool,
}

impl Scope {
    pub(super) fn new(
        machinery: &Arc<Machinery>,
        outer: Option<&Arc<Self>>,
        journal: Journal,
    ) -> Self {
        let outer_scopes = outer.iter().flat_map(|outer| &outer.lineage).copied();
        let lineage: Vec<_> = std::iter::once(journal.scope()).chain(outer_scopes).collect();
        machinery.faults.open_scope(&lineage);
        let faults = machinery.faults.of_scope(journal.scope());
        let terms = Terms {
            grace: machinery.abilities.grace,
            is_traced: machinery.processes.are_traced(),
            ..Terms::default()
        };
        Self {
            steps: Steps::new(machinery, &journal, &faults).into(),
            machinery: Arc::clone(machinery),
            outer: outer.cloned(),
            state: Mutex::new(State { terms, ..State::default() }),
            lineage,
            journal,
            faults,
        }
    }

    pub fn id(&self) -> ScopeId {
        self.journal.scope()
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub(super) fn machinery(&self) -> &Machinery {
        &self.machinery
    }

    pub(super) fn faults(&self) -> &Faults {
        &self.faults
    }

    pub(super) async fn steps(&self) -> tokio::sync::MutexGuard<'_, Steps> {
        self.steps.lock().await
    }

    /// A step may be dropped at any point, when time runs out. Then call [`Self::time_out`].
    pub async fn apply(&self, command: Command) -> Result<Outcome, CommandError> {
        if self.state.lock().is_closed {
            return Err(CommandError::Closed);
        }
        let (Machinery { abilities, world, tracer, .. }, id) = (&*self.machinery, self.id());
        tracing::debug!(scope = ?id, command = command.name(), "applying");
        match command {
            Command::AddCredential(mut credential) => {
                // A process that runs already does not stop at the files that it opens.
                credential.are_reads_watched = self.machinery.processes.idle_since().is_some();
                if credential.spec.readers.is_some() && !credential.are_reads_watched {
                    return Err(CommandError::ReadsUnwatched(credential.name));
                }
                let name = credential.name.clone();
                if !tracer.add(id, credential) {
                    return Err(CommandError::Duplicate { kind: "credential", name });
                }
            }
            Command::AddFake { name, spec } => {
                abilities.admit_fake(&name, &spec)?;
                // Without its credential, the fake would accept any.
                if let Some(name) =
                    spec.credential_of(&name).filter(|it| tracer.minted(it).is_none())
                {
                    return Err(CommandError::Unknown { kind: "credential", name: name.into() });
                }
                tracer.add_receiver(id, &name, &spec);
                world.add_fake(id, &name, spec).await?;
            }
            Command::UpdateFake { name, spec } => world.update_fake(id, &name, spec)?,
            Command::AddReplies { fake, replies } => world.add_replies(id, &fake, replies).await?,
            Command::AddFault(fault) => self.add_fault(fault)?,
            Command::AddRules { allow, known } => {
                let terms = &mut self.state.lock().terms;
                terms.allow.extend(allow);
                terms.known.extend(known);
            }
            Command::AddVariables(variables) => self.state.lock().variables.extend(variables),
            Command::Reset(part) => self.reset(part).await?,
            Command::AnnounceSteps(labels) => self.state.lock().terms.steps.extend(labels),
            Command::Step { step, attach } => return self.carry_out(step, attach).await,
        }
        Ok(Outcome::default())
    }

    fn add_fault(&self, fault: Fault) -> Result<(), CommandError> {
        self.machinery.abilities.admit_fault(&fault)?;
        let (fault, mut state) = (Arc::new(fault), self.state.lock());
        if state.terms.faults.iter().any(|other| other.name == fault.name) {
            return Err(CommandError::Duplicate { kind: "fault", name: fault.name.clone() });
        }
        state.terms.faults.push(Arc::clone(&fault));
        drop(state);
        let is_offset = matches!(fault.effect, Effect::ClockOffset(_));
        self.faults.add(fault, &self.journal);
        if is_offset {
            self.faults.notify();
        }
        self.machinery.storage.catch_up();
        Ok(())
    }

    async fn reset(&self, part: Part) -> Result<(), CommandError> {
        let (Machinery { world, tracer, .. }, id) = (&*self.machinery, self.id());
        match part {
            Part::Fakes => {
                world.remove_fakes(id);
                tracer.remove_receivers(id);
            }
            Part::Replies => world.remove_replies(id).await?,
            Part::Faults => {
                self.faults.remove(id);
                self.state.lock().terms.faults.clear();
            }
            Part::Credentials => drop(tracer.remove_credentials(id)),
            Part::Rules => {
                let terms = &mut self.state.lock().terms;
                terms.allow.clear();
                terms.known.clear();
            }
        }
        Ok(())
    }

    async fn carry_out(&self, step: Step, attach: bool) -> Result<Outcome, CommandError> {
        self.machinery.abilities.admit_step(&step)?;
        if let Some(fault) = step.verb.fault()
            && self.faults.named(fault).is_none()
        {
            return Err(CommandError::Unknown { kind: "fault", name: fault.to_owned() });
        }
        let mut steps = self.steps().await;
        self.state.lock().admit(&step)?;
        let captured = steps.carry_out(step, self.environment(), attach).await?;
        Ok(Outcome { captured })
    }

    /// A later variable wins.
    fn environment(&self) -> Vec<(String, String)> {
        let Machinery { abilities, tracer, .. } = &*self.machinery;
        let mut variables = abilities.env.clone();
        variables.extend(tracer.variables(&self.lineage));
        let scopes: Vec<_> = self.and_outer_scopes().collect();
        variables.extend(scopes.iter().rev().flat_map(|it| it.state.lock().variables.clone()));
        variables
    }

    fn and_outer_scopes(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |scope| scope.outer.as_deref())
    }

    /// What the scope is judged by.
    pub fn terms(&self) -> Terms {
        let mut terms = self.state.lock().terms.clone();
        for outer in self.and_outer_scopes().skip(1) {
            let outer = &outer.state.lock().terms;
            terms.allow.extend_from_slice(&outer.allow);
            terms.known_outside.extend_from_slice(&outer.known);
        }
        terms
    }

    /// What has gone wrong so far, while the scope goes on.
    pub fn audit(&self) -> Vec<Finding> {
        let terms = self.terms();
        self.journal.read(|entries| audit::findings_so_far(&terms, entries))
    }

    /// Whether a step has failed in a way that no rule covers. Only `always` steps should follow.
    pub fn has_failed(&self) -> bool {
        let searched = self.state.lock().searched_entries;
        let (failures, searched) = self.journal.read(|entries| {
            (audit::step_failures(entries.get(searched..).unwrap_or_default()), entries.len())
        });
        let stops = !failures.is_empty() && audit::stops_the_scenario(&self.terms(), &failures);
        let mut state = self.state.lock();
        (state.searched_entries, state.has_failed) = (searched, state.has_failed || stops);
        state.has_failed
    }

    /// Fails a step that has run, for a reason that only the client can see.
    pub async fn fail_step(&self, index: usize, unmet: Unmet) {
        self.steps().await.fail_step(index, unmet);
    }

    /// Stops the started steps that no step has waited for or stopped, and judges how they end.
    pub async fn stop_steps(&self) -> sandbox::Result<()> {
        self.steps().await.stop_the_rest().await
    }

    /// Records that the time of the scope called `name` ran out, and what it was waiting for.
    pub async fn time_out(&self, name: &str, after: Duration) -> sandbox::Result<()> {
        self.steps().await.time_out(name, after, None).await
    }

    pub(super) fn mark_joined(&self) -> Result<(), CommandError> {
        let mut state = self.state.lock();
        state.was_joined = true;
        if state.is_closed { Err(CommandError::Closed) } else { Ok(()) }
    }

    pub(super) fn mark_closed(&self) -> Result<(), CommandError> {
        let was_closed = std::mem::replace(&mut self.state.lock().is_closed, true);
        if was_closed { Err(CommandError::Closed) } else { Ok(()) }
    }

    pub(super) async fn end_processes(&self) -> sandbox::Result<()> {
        let mut steps = self.steps().await;
        let mut stopped = steps.stop_the_rest().await;
        if self.state.lock().was_joined {
            let outer_rules =
                self.outer.as_ref().map(|outer| outer.terms().allow).unwrap_or_default();
            let _waiting = self.machinery.clock.claim(backlot_clock::Claim::Waiting);
            stopped =
                stopped.and(self.machinery.release_members(&steps.launcher, &outer_rules).await);
        }
        let killed = steps.kill_the_rest().await;
        steps.clear();
        stopped.and(killed)
    }
}

impl State {
    /// A step that was not announced is announced now.
    fn admit(&mut self, step: &Step) -> Result<(), CommandError> {
        if step.index >= StepId::MOST {
            return Err(CommandError::TooManySteps);
        }
        let labels = &mut self.terms.steps;
        if !(self.next_step..=labels.len()).contains(&step.index) {
            return Err(CommandError::OutOfTurn(step.index));
        }
        if step.index == labels.len() {
            if labels.iter().any(|label| label.name == step.name) {
                return Err(CommandError::Duplicate { kind: "step", name: step.name.clone() });
            }
            labels.push(StepLabel::from(step));
        }
        self.next_step = step.index + 1;
        Ok(())
    }
}
