//! Why the engine did not boot, or did not carry out a command.

use std::io;

use crate::journal::RunEvent;
use crate::model::{ScopeId, StepId};
use crate::sandbox;
use crate::world::WorldError;

#[derive(Debug)]
pub enum BootError {
    /// This machine lacks something that was asked for. The verdict is `not_run`.
    Unavailable(String),
    /// backlot's own failure.
    Failed(String),
}

impl<E: std::error::Error> From<E> for BootError {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<BootError> for RunEvent {
    fn from(error: BootError) -> Self {
        match error {
            BootError::Unavailable(reason) => Self::NotRun { reason },
            BootError::Failed(message) => Self::Error { message },
        }
    }
}

/// A check that does not hold is no error: it is a finding of its scope.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("this needs {0}, which the sandbox was not booted with")]
    NotAtBoot(&'static str),
    #[error("there is no {kind} `{name}`")]
    Unknown { kind: &'static str, name: String },
    #[error("there is a {kind} `{name}` already")]
    Duplicate { kind: &'static str, name: String },
    #[error("step {0} is out of turn: steps are numbered from 0, and each runs once")]
    OutOfTurn(usize),
    #[error("a scope can have {} steps at most", StepId::MOST)]
    TooManySteps,
    #[error("a sandbox can open {} scopes at most", ScopeId::MOST)]
    TooManyScopes,
    #[error("`readers` of `{0}` needs the process trace, and must be set before any process runs")]
    ReadsUnwatched(String),
    #[error("the scope has been closed")]
    Closed,
    #[error("the root scope ends only with the sandbox")]
    RootScope,
    #[error(transparent)]
    World(#[from] WorldError),
    #[error(transparent)]
    Sandbox(#[from] sandbox::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
}
