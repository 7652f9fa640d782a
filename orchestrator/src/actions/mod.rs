//! The actions of faults, each in a file of its own.
//!
//! A file gives its action's name, description, keys and checks as a [`Definition`]. That of a
//! network action also says what it does, through the hooks of [`NetworkAction`].

mod keys;
mod network;
mod offset;
mod signal;
mod storage;
mod terminal;

use std::sync::Arc;

use nix::sys::signal::Signal;

pub use keys::{BadKey, Keys, REQUEST, Settings};
pub use network::{Dial, FaultedReply, NetworkAction, Target};
pub use storage::{FileOp, StorageAction};

/// How an action is written in `[fault.NAME]`.
pub struct Definition {
    pub name: &'static str,
    /// One sentence, which editors show.
    pub description: &'static str,
    /// The keys that can name its target.
    pub targets: Keys,
    /// The keys that it takes besides its target and `after`.
    pub keys: &'static [Keys],
    /// Checks their values, and applies the defaults.
    pub build: fn(&mut Settings) -> Result<Action, BadKey>,
}

pub enum Action {
    Network(Arc<dyn NetworkAction>),
    Storage(StorageAction),
    Signal { signal: Signal, group: bool, by_terminal: bool },
    ClockOffset(jiff::SignedDuration),
}

impl Action {
    fn network(action: impl NetworkAction + 'static) -> Self {
        Self::Network(Arc::new(action))
    }
}

/// In the order in which messages list them.
pub fn all() -> impl Iterator<Item = &'static Definition> + Clone {
    network::ALL.iter().chain(storage::ALL).chain([
        &signal::DEFINITION,
        &terminal::CTRL_C,
        &terminal::HANGUP,
        &offset::DEFINITION,
    ])
}

/// Declares each action's module and lists its definition, so that neither can be forgotten.
macro_rules! register {
    ($($action:ident,)*) => {
        $(mod $action;)*
        pub(super) const ALL: &[super::Definition] = &[$($action::DEFINITION),*];
    };
}
use register;
