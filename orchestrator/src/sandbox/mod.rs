//! The native sandbox.
//!
//! Three processes take part. backlot holds a [`Sandbox`]. Its one `keeper` starts each
//! `init` in new namespaces. Everything under `init/` runs inside.

mod busy_wait;
mod channel;
mod clock;
mod error;
mod handle;
mod identity;
pub mod init;
mod inputs;
mod keeper;
pub mod limits;
mod link;
mod ports;
mod process;
mod protocol;
mod starting;
mod sys;

pub use busy_wait::BusyWait;
pub use clock::{Obstacle, Outlook, VirtualClock};
pub use error::{Error, Result};
pub use handle::{Sandbox, Spawned, Stdio, callers_open_files, pid_inside};
pub use init::own_step;
pub use keeper::{Keeper, make_sandboxes_ahead, run_if_invoked};
pub use ports::{PortOwners, Sender};
pub use process::{Process, Protocol, Socket, split_at_nuls};
pub use protocol::{
    Boot, Cell, Errand, FileState, Notice, Pipes, Spawn, StartProblem, TerminalSize,
};
pub use starting::{Booted, Starting};
pub use sys::{
    count_drops, ignores_signal, keep_large_buffers_off_the_heap, was_closed_at_start, watch,
};

/// The sandbox's host name.
pub const HOSTNAME: &str = "backlot";

/// The signals that ask a process to end, and the only ones traced: runtimes send themselves
/// others by the thousand.
pub const ENDING_SIGNALS: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
