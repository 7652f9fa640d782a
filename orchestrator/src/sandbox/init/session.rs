//! The leader of a terminal's session, which stands where a user's shell would.
//!
//! When a session's leader exits, the kernel hangs up the foreground group. A step that led its own
//! session would so take with it the very processes that it leaks at a prompt.

use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;

use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::sandbox::sys::SingleThreaded;

/// Another step can stop the leader with a signal, and init must not wait for it for ever.
const PATIENCE: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };

/// Both are children of init.
pub(super) struct Session {
    pub leader: Pid,
    pub job: Pid,
}

/// Runs `job` as the foreground job of a new session on `terminal`, with every signal blocked.
pub(super) fn start(
    process: SingleThreaded,
    terminal: &OwnedFd,
    job: impl FnOnce() -> i32,
) -> io::Result<Session> {
    let (mut announced, announce) = io::pipe()?;
    let leader = process.fork(CloneFlags::empty(), || {
        let job = || enter_foreground(terminal, &announce).map_or(127, |()| job());
        match lead(process, terminal, job) {
            Ok(()) => process.finish_with_only_stdio(wait_for_hangup),
            Err(_) => 1,
        }
    })?;
    drop(announce);

    let mut job = [0; size_of::<i32>()];
    let mut sources = [PollFd::new(&announced, PollFlags::IN)];
    let is_ready = rustix::io::retry_on_intr(|| poll(&mut sources, Some(&PATIENCE)))? > 0;
    if !is_ready || announced.read_exact(&mut job).is_err() {
        let _ = kill(leader, Signal::SIGKILL);
        return Err(io::Error::other("the terminal's session did not start"));
    }
    Ok(Session { leader, job: Pid::from_raw(i32::from_ne_bytes(job)) })
}

fn lead(process: SingleThreaded, terminal: &OwnedFd, job: impl FnOnce() -> i32) -> io::Result<()> {
    SigSet::all().thread_set_mask()?;
    nix::unistd::setsid()?;
    rustix::process::ioctl_tiocsctty(terminal)?;
    // As init's child, the job is traced, reaped and reported like a step without a terminal.
    process.fork(CloneFlags::CLONE_PARENT, job)?;
    // The leader keeps a copy of init's memory. No step may look into it.
    nix::sys::prctl::set_dumpable(false)?;
    // Held open, the terminal outlasts a job that closes all of its stdio.
    rustix::stdio::dup2_stdin(terminal)?;
    rustix::stdio::dup2_stdout(terminal)?;
    Ok(rustix::stdio::dup2_stderr(terminal)?)
}

fn enter_foreground(terminal: &OwnedFd, mut announce: &PipeWriter) -> io::Result<()> {
    let own = rustix::process::getpid();
    rustix::process::setpgid(None, None)?;
    rustix::termios::tcsetpgrp(terminal, own)?;
    announce.write_all(&own.as_raw_pid().to_ne_bytes())
}

/// The leader's exit then passes the hangup on to the foreground job.
fn wait_for_hangup() {
    let terminal = rustix::stdio::stdin();
    let mut sources = [PollFd::new(&terminal, PollFlags::empty())];
    let _ = rustix::io::retry_on_intr(|| poll(&mut sources, None));
}
