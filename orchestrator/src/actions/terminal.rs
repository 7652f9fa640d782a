//! The actions that stand for a user at a terminal, which the engine carries out.

use nix::sys::signal::Signal;

use super::{Action, Definition};

pub const CTRL_C: Definition = Definition {
    name: "ctrl-c",
    description: "Ctrl-C is typed on the step's terminal. Without one, its group is sent SIGINT.",
    targets: &["step"],
    keys: &[],
    build: |_| Ok(Action::Signal { signal: Signal::SIGINT, group: true, by_terminal: true }),
};

pub const HANGUP: Definition = Definition {
    name: "hangup",
    description: "The step's terminal is closed. Without one, its group is sent SIGHUP.",
    targets: &["step"],
    keys: &[],
    build: |_| Ok(Action::Signal { signal: Signal::SIGHUP, group: true, by_terminal: true }),
};
