//! What lets a client give commands to a scenario's sandbox while it runs.

use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{InnerRecord, Job};
use crate::engine::{Capabilities, CommandError, Engine};
use crate::scenario::{Bindings, Plan};

pub trait Driver: Send + Sync {
    /// Adds what the client may need, beyond what the scenario does.
    fn widen(&self, capabilities: &mut Capabilities);

    /// Whether its clients are the steps' own processes.
    fn serves_the_steps(&self) -> bool {
        false
    }

    /// Called before the last step if that is attached, else before the steps that it serves, or
    /// else after them all, unless one has failed. It may be dropped at any point.
    fn begin<'a>(&'a self, booted: Booted<'a>) -> BoxFuture<'a, Result<(), CommandError>>;

    /// Closes the client's scopes, and gives the records that it has not given before.
    fn end(&self) -> BoxFuture<'_, Vec<InnerRecord>>;
}

pub struct Booted<'a> {
    pub engine: &'a Arc<Engine>,
    pub job: &'a Job,
    pub plan: &'a Plan,
    pub bindings: &'a Bindings,
}
