//! What it takes to start and watch the processes of one scope.

use std::sync::Arc;
use std::time::Duration;

use backlot_clock::Clock;

use super::{Budget, Processes};
use crate::causes::Causes;
use crate::credential::CredentialTracer;
use crate::journal::Journal;
use crate::sandbox::Sandbox;

pub struct Launcher {
    pub sandbox: Arc<Sandbox>,
    pub processes: Processes,
    pub tracer: CredentialTracer,
    pub causes: Causes,
    pub clock: Clock,
    /// How long a step's descendants may outlive it.
    pub grace: Duration,
    /// Whether the steps' processes may join other scopes, whose writes must then be known.
    pub are_joinable: bool,
    /// The scope's own.
    pub journal: Journal,
    pub output_budget: Budget,
    /// Describes the connections that programs hold open, for the report of a timeout.
    pub open_connections: Box<dyn Fn() -> Vec<String> + Send + Sync>,
}
