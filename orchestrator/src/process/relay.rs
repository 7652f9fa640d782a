//! Joins a step to the caller's stdin and terminal, for `exec` and `shell`.
//!
//! Bytes are copied. A descriptor of the caller's would let the program reopen, through
//! `/proc/self/fd`, the host file behind it.

use std::io::{self, IsTerminal};
use std::sync::LazyLock;
use std::time::Duration;

use backlot_terminal::Size;
use nix::sys::signal::Signal;
use rustix::stdio;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Console;
use super::input::Input;
use super::output::Resizer;
use super::supervisor::Supervisor;

/// How long the command gets to end after a hangup.
const HANGUP_PATIENCE: Duration = Duration::from_secs(10);

/// The caller's terminal has been closed.
static HUNG_UP: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

pub fn has_callers_terminal() -> bool {
    callers_terminal().is_some()
}

/// Closes the command's terminal, now or as soon as it has one.
pub fn pass_on_hangup() {
    HUNG_UP.cancel();
}

/// A command that outlives its terminal is a leak like any other.
pub(super) async fn forward_hangup(step: Supervisor, pid: i32, console: Option<Console>) {
    HUNG_UP.cancelled().await;
    let launcher = &step.launcher;
    // These fail only if init is gone, which ends the sandbox by itself.
    match console {
        Some(console) => console.hang_up(),
        None => drop(launcher.sandbox.signal(pid, true, Signal::SIGHUP).await),
    }
    if launcher.clock.within(Some(HANGUP_PATIENCE), step.ended()).await.is_none() {
        let _ = launcher.audit_survivors(step.step).await;
        let _ = step.abandon().await;
    }
}

/// The caller's terminal, if all of its stdio is one and backlot is in the foreground of it.
pub(super) fn callers_terminal() -> Option<Size> {
    let is_interactive = io::stdout().is_terminal()
        && io::stderr().is_terminal()
        && is_in_foreground() == Some(true);
    is_interactive.then(callers_size)?
}

fn callers_size() -> Option<Size> {
    tcgetwinsize(stdio::stdout()).ok().map(|size| Size { cols: size.ws_col, rows: size.ws_row })
}

/// `None` if stdin is not our terminal.
fn is_in_foreground() -> Option<bool> {
    rustix::termios::tcgetpgrp(stdio::stdin()).ok().map(|group| group == rustix::process::getpgrp())
}

pub(super) async fn forward_stdin(mut input: Input) {
    // Reading a terminal from the background would stop backlot, whether or not the program reads.
    if is_in_foreground() != Some(false) {
        let mut chunks = read_stdin();
        while let Some(chunk) = chunks.recv().await {
            if input.write(&chunk).await.is_err() {
                return;
            }
        }
    }
    if input.is_terminal {
        // In raw mode, only a hangup ends the input.
        pass_on_hangup();
    } else {
        let _ = input.close().await;
    }
}

/// On a thread of its own, because a read that blocks cannot be cancelled and the runtime would
/// wait for it at exit.
fn read_stdin() -> mpsc::Receiver<Vec<u8>> {
    let (sender, chunks) = mpsc::channel(1);
    // Without the thread the program finds its stdin empty.
    let _ = std::thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        loop {
            match rustix::io::read(stdio::stdin(), &mut buffer[..]) {
                Ok(bytes @ 1..) if sender.blocking_send(buffer[..bytes].to_vec()).is_ok() => {}
                // The caller may have left it non-blocking.
                Err(rustix::io::Errno::AGAIN | rustix::io::Errno::INTR) => {
                    let _ = rustix::event::poll(
                        &mut [rustix::event::PollFd::new(
                            &stdio::stdin(),
                            rustix::event::PollFlags::IN,
                        )],
                        None,
                    );
                }
                _ => return,
            }
        }
    });
    chunks
}

pub(super) async fn forward_resizes(terminal: Resizer, mut known: Size) {
    let Ok(mut resizes) = signal(SignalKind::window_change()) else {
        return;
    };
    // The first look is for a change from before the signal was watched.
    loop {
        if let Some(size) = callers_size().filter(|size| *size != known) {
            known = size;
            terminal.resize(size).await;
        }
        if resizes.recv().await.is_none() {
            return;
        }
    }
}

/// Leaves echo, line editing and Ctrl-C to the sandbox's terminal, until it is dropped.
pub(super) struct RawMode(Termios);

impl RawMode {
    pub fn enter() -> io::Result<Self> {
        let original = tcgetattr(stdio::stdin())?;
        let mut raw = original.clone();
        raw.make_raw();
        tcsetattr(stdio::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(original))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = tcsetattr(stdio::stdin(), OptionalActions::Now, &self.0);
    }
}
