//! Joins a step to the caller's stdin and terminal, for `exec` and `shell`.
//!
//! Bytes are copied. A descriptor of the caller's would let the program reopen, through
//! `/proc/self/fd`, the host file behind it.

use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;

use rustix::stdio;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use super::input::Input;
use crate::sandbox::TerminalSize;

/// The caller's terminal, if all of its stdio is one and backlot is in the foreground of it.
pub(super) fn callers_terminal() -> Option<TerminalSize> {
    let is_interactive = io::stdout().is_terminal()
        && io::stderr().is_terminal()
        && is_in_foreground() == Some(true);
    let size = is_interactive.then(|| tcgetwinsize(stdio::stdout()).ok())??;
    Some(TerminalSize { rows: size.ws_row, columns: size.ws_col })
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
    let _ = input.close().await;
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

pub(super) async fn forward_resizes(terminal: OwnedFd) {
    let Ok(mut resizes) = signal(SignalKind::window_change()) else {
        return;
    };
    while resizes.recv().await.is_some() {
        let _ = tcgetwinsize(stdio::stdout()).and_then(|size| tcsetwinsize(&terminal, size));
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
