//! The `crash` action.

use std::sync::Arc;

use backlot_netns::fault::Cut;
use backlot_netns::{Break, Frames};

use super::{FaultedReply, NetworkAction, Target, break_off};
use crate::actions::keys::{CUT, FAKE, REQUEST, refuse};
use crate::actions::{Action, Definition};

pub const DEFINITION: Definition = Definition {
    name: "crash",
    description: "The stand-in prints `stderr`, then dies of `signal` or else exits with `exit`.",
    targets: FAKE,
    keys: &[CUT, &["exit", "signal", "stderr"], REQUEST],
    build: |settings| {
        let both = settings.exit.is_some() && settings.signal.is_some();
        refuse("signal", both, "give `exit` or `signal`, not both")?;
        let death = backlot_netns::Crash {
            exit: settings.exit.map_or(1, i32::from),
            signal: settings.signal.map(|signal| signal as i32),
            stderr: settings.stderr.take(),
        };
        Ok(Action::network(Crash { at: settings.cut, death }))
    },
};

#[derive(Debug)]
struct Crash {
    at: Option<Cut>,
    death: backlot_netns::Crash,
}

impl NetworkAction for Crash {
    fn counts_requests(&self) -> bool {
        true
    }

    fn misfit(&self, target: &Target) -> Option<&'static str> {
        (!target.is_executable).then_some("it is not an executable; use `reset`")
    }

    fn cut(&self) -> Option<Cut> {
        self.at
    }

    fn frames(&self, frames: Frames, reply: Arc<dyn FaultedReply>) -> Frames {
        break_off(frames, self.at, Break::Crash(self.death.clone()), reply)
    }
}
