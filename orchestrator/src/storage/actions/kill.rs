//! `kill`: the process gets SIGKILL in the middle of its system call, which has no effect.

use std::io;

use rustix::io::Errno;

use super::Outcome;
use crate::storage::operation::Operation;
use crate::storage::threads::Threads;

/// The signal is pending before the call returns, so the program never sees this.
pub const OUTCOME: Outcome = Outcome::Fail(Errno::IO);

pub fn strike(threads: &Threads, operation: &Operation) -> io::Result<()> {
    match threads.kill(operation.thread) {
        Err(_) if threads.is_dying(operation.thread) => Ok(()),
        result => result,
    }
}
