//! Processes that join a scope: a test runner's worker does so for each test and fixture.
//!
//! While a process is a member, what it sends, writes and starts belongs to that scope. When the
//! scope closes, the member moves on, and whatever it started there is a leak.

use std::collections::HashMap;
use std::os::unix::ffi::OsStringExt;

use backlot_clock::Claim;
use parking_lot::Mutex;

use super::{CommandError, Machinery, Scope};
use crate::credential::Place;
use crate::journal::Journal;
use crate::model::{FindingKind, Rule, ScopeId, StepId};
use crate::process::Launcher;
use crate::sandbox;
use crate::sandbox::init::scan::Selection;

/// By process id.
#[derive(Default)]
pub(super) struct Members(Mutex<HashMap<i32, Member>>);

struct Member {
    /// The step that started it.
    home: StepId,
    /// Those of the open scopes that it has joined. It is in the last.
    journals: Vec<Journal>,
}

impl Member {
    fn step(&self) -> StepId {
        self.journals.last().map_or(self.home, |journal| journal.scope().joined())
    }
}

impl Scope {
    /// Makes a process a member, given its id inside the sandbox. Joining the root leaves all others.
    pub async fn join(&self, pid: i32) -> Result<(), CommandError> {
        let machinery = self.machinery();
        let Machinery { abilities, sandbox, processes, causes, members, .. } = machinery;
        if !(abilities.joinable && processes.are_traced()) {
            return Err(CommandError::NotAtBoot("the tracing of processes that join scopes"));
        }
        self.mark_joined()?;
        let unknown = || CommandError::Unknown { kind: "process", name: pid.to_string() };
        let step = sandbox.step_of(pid).await?.ok_or_else(unknown)?;
        machinery.world.settle().await;
        let left = members.0.lock().get(&pid).and_then(|it| it.journals.last().cloned());
        if let Some(left) = left.filter(|left| left.scope() != self.id()) {
            machinery.inspect_writes(&left, vec![pid]).await?;
        }
        let step = {
            let mut members = members.0.lock();
            let member = members.entry(pid).or_insert(Member { home: step, journals: Vec::new() });
            member.journals.retain(|it| self.id() != ScopeId::ROOT && it.scope() != self.id());
            if self.id() != ScopeId::ROOT {
                member.journals.push(self.journal().clone());
                causes.step_begins(member.step(), true);
            }
            member.step()
        };
        causes.reassign(pid, step);
        Ok(machinery.reassign(pid, step).await?)
    }

    /// Searches what a test runner captured of a test's output, which reaches no pipe.
    pub fn see_output(&self, name: &str, text: &str) {
        let place = Place::Output { step: self.id().joined(), name: name.into() };
        self.machinery().tracer.see(place, text.as_bytes());
    }
}

impl Machinery {
    async fn reassign(&self, pid: i32, step: StepId) -> sandbox::Result<()> {
        self.sandbox.reassign(pid, step).await?;
        self.processes.reassign(pid, step);
        Ok(())
    }

    /// Searches what was written in a scope since the last time, and what `holders` have open.
    async fn inspect_writes(&self, journal: &Journal, holders: Vec<i32>) -> sandbox::Result<()> {
        let selection = self.causes.take_written(journal.scope().joined()).map(|paths| {
            let paths = paths.into_iter().map(|path| path.into_os_string().into_vec()).collect();
            Selection { paths, holders }
        });
        self.inspector.after_members(journal, selection).await
    }

    /// Moves a closing scope's members on, and then names and kills what they started in it.
    ///
    /// A process that one of `outer_rules` allows is a helper of the whole suite, and stays alive.
    pub(super) async fn release_members(
        &self,
        launcher: &Launcher,
        outer_rules: &[Rule],
    ) -> sandbox::Result<()> {
        let (journal, step) = (&launcher.journal, launcher.journal.scope().joined());
        let real_time = self.clock.claim(Claim::InFlight);
        self.world.settle().await;
        drop(real_time);
        let (mut moves, mut home) = (Vec::new(), None);
        for (&pid, member) in self.members.0.lock().iter_mut() {
            let (was_here, count) = (member.step() == step, member.journals.len());
            member.journals.retain(|it| it.scope() != step.scope);
            home = home.or((member.journals.len() < count).then_some(member.home));
            moves.extend(was_here.then(|| (pid, member.step())));
        }
        for &(pid, step) in &moves {
            self.causes.reassign(pid, step);
            self.reassign(pid, step).await?;
        }
        if !self.processes.of_step(step).is_empty() {
            launcher.audit_survivors(step).await?;
            for (pid, command) in self.processes.of_step(step) {
                let allows =
                    |it: &Rule| it.covers(FindingKind::ProcessLeak, None, None, &command, None);
                if let Some(home) = home.filter(|_| outer_rules.iter().any(allows)) {
                    self.reassign(pid, home).await?;
                }
            }
            launcher.kill(|other| other == step).await?;
        }
        let _real_time = self.clock.claim(Claim::InFlight);
        self.inspector.settle().await?;
        self.inspect_writes(journal, moves.into_iter().map(|(pid, _)| pid).collect()).await
    }
}

impl Members {
    /// The process has ended, and its id may become another's.
    pub fn forget(&self, pid: i32) {
        self.0.lock().remove(&pid);
    }
}
