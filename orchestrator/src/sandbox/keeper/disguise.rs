//! Makes a forked keeper look like one that was started afresh.
//!
//! Init is a copy of the keeper, and any program in the sandbox can read its command line.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;

use nix::unistd::{Pid, setpgid};

use super::NAME;

/// Whether the command line has room for the keeper's name.
pub(super) fn is_possible() -> bool {
    std::env::args_os().map(|argument| argument.len() + 1).sum::<usize>() >= NAME.len()
}

pub(super) fn put_on(orders: BorrowedFd) -> io::Result<()> {
    rustix::stdio::dup2_stdin(orders)?;
    let null = OpenOptions::new().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdout(&null)?;
    rustix::stdio::dup2_stderr(&null)?;
    // Ctrl-C is for backlot, which then ends the sandboxes in order.
    setpgid(Pid::from_raw(0), Pid::from_raw(0))?;

    let (start, end) = arguments_and_environment().ok_or(io::ErrorKind::InvalidData)?;
    let mut replacement = NAME.as_bytes().to_vec();
    replacement.resize((end - start) as usize, 0);
    OpenOptions::new().write(true).open("/proc/self/mem")?.write_all_at(&replacement, start)
}

/// The span of memory in which the kernel put both.
fn arguments_and_environment() -> Option<(u64, u64)> {
    const ARG_START_AFTER_NAME: usize = 45;
    let stat = fs::read("/proc/self/stat").ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(ARG_START_AFTER_NAME);
    let (start, end) = (fields.next()?.parse().ok()?, fields.nth(2)?.parse().ok()?);
    (start < end).then_some((start, end))
}
