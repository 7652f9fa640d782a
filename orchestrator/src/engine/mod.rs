//! The engine: one sandbox that takes commands, and judges each of its scopes.
//!
//! [`Engine::boot`] takes the few [`Capabilities`] that must be known at the start. All else is a
//! [`Command`] to a [`Scope`]: the root, or one that was opened within another. Scenario files,
//! `exec`, `sweep` and the carriers are clients, by way of `run`.

mod boot;
mod capabilities;
mod clock;
mod command;
mod error;
mod export;
mod inspection;
mod members;
mod nss;
mod questions;
mod scope;
mod signals;
mod steps;

use std::sync::Arc;

use backlot_clock::Clock;
use parking_lot::Mutex;

pub use capabilities::Capabilities;
pub use command::{Command, Outcome, Part};
pub use error::{BootError, CommandError};
pub use export::{EXPORT_BYTES, KeptFile, mark_time};
pub use scope::Scope;
pub use steps::ProcessView;

use crate::audit::{self, Verdict};
use crate::causes::Causes;
use crate::credential::CredentialTracer;
use crate::faults::Faults;
use crate::journal::{Entry, Journal, RunEvent};
use crate::model::ScopeId;
use crate::process::Processes;
use crate::sandbox::{self, Sandbox, VirtualClock};
use crate::storage::Storage;
use crate::world::World;
use capabilities::Abilities;
use inspection::Inspector;

/// Dropping it ends the sandbox too, but only [`Engine::tear_down`] verifies that.
pub struct Engine {
    machinery: Arc<Machinery>,
    root: Arc<Scope>,
    last_scope: Mutex<ScopeId>,
}

/// The parts that all scopes of a sandbox share. No floor below the engine sees more than the few
/// that it needs.
struct Machinery {
    abilities: Abilities,
    sandbox: Arc<Sandbox>,
    world: Arc<World>,
    storage: Arc<Storage>,
    processes: Processes,
    tracer: CredentialTracer,
    causes: Causes,
    /// The view of every scope's.
    faults: Faults,
    inspector: Inspector,
    members: Arc<members::Members>,
    clock: Clock,
    /// What is behind `clock`, unless that is the machine's own.
    virtual_clock: Option<VirtualClock>,
}

/// All that remains of a scope. Every secret in it is masked.
pub struct Audited {
    pub verdict: Verdict,
    pub journal: Vec<Entry>,
}

impl Engine {
    pub fn root(&self) -> &Arc<Scope> {
        &self.root
    }

    /// The new scope sees the fakes, faults, variables and rules of `outer`, and must be closed first.
    pub fn open_scope(&self, outer: &Arc<Scope>) -> Result<Arc<Scope>, CommandError> {
        let mut last_scope = self.last_scope.lock();
        *last_scope = last_scope.next().ok_or(CommandError::TooManyScopes)?;
        let journal = Journal::of_scope(*last_scope, outer.journal().masker().clone());
        journal.follow(&self.machinery.clock);
        // Each test of a suite may skip as much as a scenario.
        self.machinery.virtual_clock.iter().for_each(VirtualClock::renew_limit);
        let scope = Scope::new(&self.machinery, Some(outer), journal);

        let Machinery { world, processes, tracer, causes, .. } = &*self.machinery;
        tracing::info!(scope = ?scope.id(), outer = ?outer.id(), "opening a scope");
        causes.open_scope(scope.id());
        tracer.open_scope(scope.journal());
        processes.open_scope(scope.journal());
        world.open_scope(outer.id(), scope.journal(), scope.faults());
        Ok(Arc::new(scope))
    }

    /// Stops what the scope started, names and kills what is left of that, and gives its verdict.
    /// The sandbox lives on.
    pub async fn close_scope(&self, scope: &Scope) -> Result<Audited, CommandError> {
        if scope.id() == ScopeId::ROOT {
            return Err(CommandError::RootScope);
        }
        scope.mark_closed()?;
        tracing::info!(scope = ?scope.id(), "closing a scope");
        let (Machinery { world, faults, processes, tracer, causes, .. }, id) =
            (&*self.machinery, scope.id());
        let is_gone = note(scope.journal(), scope.end_processes().await);
        world.close_scope(id).await;
        faults.close_scope(id);
        processes.close_scope(id);
        causes.close_scope(id);
        if is_gone {
            scope.journal().record(RunEvent::TornDown);
        }
        let audited = Audited::new(scope.journal(), &scope.terms(), &|_| None);
        tracer.close_scope(id);
        Ok(audited)
    }

    /// The id that a process has inside the sandbox, given the one that `SO_PEERCRED` gives here.
    pub fn pid_inside(&self, pid: i32) -> Option<i32> {
        sandbox::pid_inside(pid)
    }

    /// Waits for the sandbox to end on its own, which it never should.
    pub async fn died(&self) -> sandbox::Error {
        self.machinery.sandbox.died().await
    }

    /// Kills every process, and takes a last look at what they left. The files stay.
    pub async fn kill_all(&self) -> sandbox::Result<()> {
        self.root.steps().await.stop_auditing();
        self.machinery.sandbox.kill_all().await?;
        self.machinery.inspector.after_processes(self.root.journal()).await
    }

    /// Ends the sandbox, and completes the root's journal. Every stage is tried, whatever went wrong
    /// before it, and each error is recorded.
    ///
    /// Relayed output waits for whoever reads ours, until `give_up`.
    pub async fn tear_down(&self, give_up: impl Future<Output = ()>) {
        let Machinery { sandbox, world, storage, faults, processes, inspector, .. } =
            &*self.machinery;
        let journal = self.root.journal();
        tracing::info!("tearing down");
        let is_gone = note(journal, sandbox.teardown().await);
        tracing::info!(is_gone, "the sandbox has ended");
        let mut steps = self.root.steps().await;
        if is_gone {
            tokio::select! {
                () = steps.record_output() => {}
                () = give_up => {}
            }
        }
        steps.clear();
        inspector.stop_stand_ins().await;
        world.close_scope(ScopeId::ROOT).await;
        storage.stop();
        faults.finish();
        processes.close_scope(ScopeId::ROOT);
        if note(journal, inspector.remove_cgroups(journal)) && is_gone {
            journal.record(RunEvent::TornDown);
        }
    }
}

impl Audited {
    /// Takes the entries out of the journal of a scope that has ended, and judges them.
    pub fn new(journal: &Journal, terms: &audit::Terms, locate: audit::Locate) -> Self {
        let entries = journal.close();
        // Rules and step names come from the client, who may have put a secret in them.
        let masked = journal.masker().value(audit::judge(locate, terms, &entries));
        let verdict = masked.unwrap_or_else(|error| {
            let reason = format!("the verdict could not be masked: {error}");
            Verdict::without_running(audit::Status::Error, reason)
        });
        Self { verdict, journal: entries }
    }
}

/// Records backlot's own failure, and says whether there was none.
pub fn note(journal: &Journal, result: Result<(), impl ToString>) -> bool {
    result.map_err(|error| journal.record(RunEvent::Error { message: error.to_string() })).is_ok()
}
