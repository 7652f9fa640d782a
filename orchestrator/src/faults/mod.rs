//! Which faults are armed, and on which match each one fires.
//!
//! The network, the storage layer and the engine carry the faults out. Everything here is
//! synchronous, so that what an event arms is in place before that event goes on.

mod board;
mod switch;

use std::sync::Arc;

use backlot_fakes::{Class, RequestView};
use tokio_util::sync::CancellationToken;

pub use board::Faults;

use crate::journal::Journal;
use crate::model::{Fault, ScopeId};

/// Unique in a sandbox, which a fault's name is only in its scope.
pub type FaultId = u64;

/// A fault that a scope has added.
pub struct Declared {
    pub id: FaultId,
    pub fault: Arc<Fault>,
    /// That of its scope, which is told when it is armed, fires and is healed.
    journal: Journal,
}

impl Declared {
    pub fn scope(&self) -> ScopeId {
        self.journal.scope()
    }
}

impl std::ops::Deref for Declared {
    type Target = Fault;

    fn deref(&self) -> &Fault {
        &self.fault
    }
}

/// A fault that is to fire now. It counts as fired only once it has struck something.
#[derive(Clone)]
pub struct Drawn {
    pub fault: Arc<Declared>,
    pub healed: CancellationToken,
}

/// Whether a fault fires on every match, so that it is a state of the world and not an accident.
pub fn is_steady(fault: &Fault) -> bool {
    fault.nth.is_empty() && fault.probability.is_none()
}

/// Faults, triggers and checks all count model calls, unless `when` selects others.
pub fn selects(when: Option<&backlot_fakes::Selector>, class: Class, view: &RequestView) -> bool {
    when.map_or(class == Class::Model, |when| when.matches(view))
}
