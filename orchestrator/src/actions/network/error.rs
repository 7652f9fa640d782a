//! The `error` action.

use backlot_fakes::{ErrorKind, ErrorReply};

use super::{NetworkAction, Target};
use crate::actions::keys::{PEER, REQUEST, refuse};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "error",
    description: "The request has no effect, and is answered with an error.",
    targets: PEER,
    keys: &[&["error"], REQUEST],
    build: |settings| {
        let error = settings.error.take().unwrap_or_else(|| ErrorKind::Server.into());
        let problem = error.problem();
        refuse("error", problem.is_some(), &problem.unwrap_or_default())?;
        Ok(Action::network(Error { error }))
    },
};

#[derive(Debug)]
struct Error {
    error: ErrorReply,
}

impl NetworkAction for Error {
    fn counts_requests(&self) -> bool {
        true
    }

    fn misfit(&self, target: &Target) -> Option<&'static str> {
        target.is_raw_tcp.then_some("raw TCP has no errors; use `reset`")
    }

    fn fail_call(&self) -> Option<&ErrorReply> {
        Some(&self.error)
    }
}
