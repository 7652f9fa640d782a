//! The words that all floors share: steps, faults, rules, scopes and failed checks.
//!
//! These are plain values, with defaults applied and paths absolute. `scenario` makes them from
//! files, and the engine takes them in commands.

mod capture;
mod clock;
mod command_glob;
mod credential;
mod exit;
mod fault;
mod finding;
mod location;
mod path;
mod path_glob;
mod sandbox;
mod scope;
mod step;
mod unmet;

pub use crate::actions::{FileOp, StorageAction};
pub use backlot_matchers::{Glob, Pattern};
pub use capture::{Capture, Captures};
pub use clock::{ClockSpec, DEDICATED_THREADS, OutOfTime, TimeRange, spoken};
pub use command_glob::CommandGlob;
pub use credential::{CredentialFormat, CredentialSpec, RequestPart};
pub use exit::{Ending, ExpectedExit};
pub use fault::{
    Arming, Effect, Fault, NetworkFault, Peer, SignalFault, StorageFault, Trigger, TriggerEvent,
};
pub use finding::{FindingKind, Rule};
pub use location::Location;
pub use path::{HOME, WORKSPACE, sandbox_path};
pub use path_glob::PathGlob;
pub use sandbox::{DEFAULT_GRACE, Subnet, User};
pub use scope::{PerScope, ScopeId, StepId};
pub use step::{
    Check, Count, Expect, FileCheck, FileFormat, Launch, ProcessState, ProcessesCheck, Ready,
    ReadyWhen, RequestsCheck, SqlCheck, Step, Verb,
};
pub use unmet::Unmet;
