//! Types on a terminal at the pace of the program that reads it.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Weak;
use std::time::Duration;

use backlot_clock::Claim;
use backlot_terminal::{Key, Size};
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer};
use rustix::termios::{LocalModes, tcgetattr};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::process::launched::Feed;
use crate::process::{Launched, Printed};
use crate::sandbox;

/// A program need not read at all. Past this, what comes next is typed ahead.
const READ_PATIENCE: Duration = Duration::from_secs(10);
/// A program need not show what is typed, as with a password.
const ECHO_PATIENCE: Duration = Duration::from_secs(3);
/// Editors take an Enter that follows text within about 120 ms for part of a paste, and a key that
/// follows Esc for one with Alt.
const KEY_GAP: Duration = Duration::from_millis(150);
/// A dialog may ignore what is typed just after it opens, as Claude Code's do for about 150 ms.
const ANSWER_GAP: Duration = Duration::from_millis(400);
/// The kernel does not announce that a terminal's input has been read.
const LOOK_INTERVAL: Duration = Duration::from_millis(2);
/// Ample for the holders of the master to close it.
const CLOSE_PATIENCE: Duration = Duration::from_millis(200);
/// How much of the end of a text is looked for on the screen.
const ECHO_CHARACTERS: usize = 8;

/// What can be done to a step's terminal at any moment, without waiting for anything.
#[derive(Clone)]
pub struct Console {
    pub(in crate::process) feed: mpsc::UnboundedSender<Feed>,
    /// Whoever holds the terminal's master then closes it.
    pub(in crate::process) hung_up: CancellationToken,
}

impl Console {
    pub fn hang_up(&self) {
        self.hung_up.cancel();
    }

    pub fn press_ctrl_c(&self) {
        let text = Key::CTRL_C.bytes(false);
        let _ = self.feed.send(Feed { text, then_close: false, written: oneshot::channel().0 });
    }
}

pub(in crate::process) struct Keyboard {
    master: Weak<OwnedFd>,
    last: Mutex<Typed>,
}

#[derive(Default)]
enum Typed {
    #[default]
    Nothing,
    Key,
    /// The end of the text without its spaces, and how far the output had got before it.
    Text(String, usize),
}

impl Keyboard {
    pub fn new(master: Weak<OwnedFd>) -> Self {
        Self { master, last: Mutex::default() }
    }

    fn has_unread_input(&self) -> bool {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let slave = self.master.upgrade().and_then(|it| ioctl_tiocgptpeer(&it, flags).ok());
        slave.is_some_and(|slave| {
            // Unlike `FIONREAD`, `poll` first delivers the bytes that are on their way.
            let mut sources = [PollFd::new(&slave, PollFlags::IN)];
            let _ = poll(&mut sources, Some(&Timespec::default()));
            sources[0].revents() == PollFlags::IN
        })
    }

    /// Otherwise the kernel edits lines, and the program cannot tell how fast they were typed.
    fn is_raw(&self) -> bool {
        let modes = self.master.upgrade().and_then(|master| tcgetattr(&master).ok());
        modes.is_some_and(|modes| !modes.local_modes.contains(LocalModes::ICANON))
    }
}

impl Launched {
    /// Writes `text`, and then presses each key. Without a terminal there are no keys.
    pub async fn type_in(&self, text: String, keys: &[Key], then_close: bool) -> io::Result<()> {
        let Some(keyboard) = &self.keyboard else {
            return self.send(text, then_close).await;
        };
        let mut is_reading = self.reads_its_input().await;
        let mut gap = ANSWER_GAP;
        if !text.is_empty() {
            let end = self.printed().await.borrow().end();
            let typed = Typed::Text(last_characters(&text), end);
            let before = std::mem::replace(&mut *keyboard.last.lock(), typed);
            if matches!(before, Typed::Key) && keyboard.is_raw() {
                self.launcher.clock.sleep(gap).await;
            }
            self.send(text, false).await?;
            gap = KEY_GAP;
            is_reading = is_reading && (keys.is_empty() || self.reads_its_input().await);
        }
        for key in keys {
            let before = std::mem::replace(&mut *keyboard.last.lock(), Typed::Key);
            if is_reading && keyboard.is_raw() {
                if let Typed::Text(text, since) = before {
                    self.await_echo(&text, since).await;
                }
                self.launcher.clock.sleep(gap).await;
            }
            let printed = self.printed().await;
            let is_application =
                printed.borrow().display().is_some_and(|it| it.screen.has_application_cursor());
            self.send(key.bytes(is_application), false).await?;
            gap = KEY_GAP;
            is_reading = is_reading && self.reads_its_input().await;
        }
        self.send(String::new(), then_close).await
    }

    pub async fn resize(&self, size: Size) {
        self.reads_its_input().await;
        self.output.resizer().resize(size).await;
    }

    /// Closes the terminal, as closing its window does.
    ///
    /// The job is stopped meanwhile, so that it meets the signal and the dead terminal together. A
    /// read that fails would otherwise race the signal, and decide the exit by chance.
    pub async fn hang_up(&self) -> sandbox::Result<()> {
        self.reads_its_input().await;
        // A stopped job would let time jump to any other process's deadline.
        let _real_time = self.launcher.clock.claim(Claim::InFlight);
        self.signal(Signal::SIGSTOP, true).await?;
        self.signal(Signal::SIGHUP, true).await?;
        self.console.hang_up();
        // The kernel continues only the foreground group, and a shell has given that away.
        let _ = tokio::time::timeout(CLOSE_PATIENCE, self.ended()).await;
        self.signal(Signal::SIGCONT, true).await
    }

    pub fn has_terminal(&self) -> bool {
        self.keyboard.is_some()
    }

    /// What is visible now, masked. `None` without a terminal.
    pub fn screen(&self) -> Option<String> {
        Some(self.output.printed.borrow().display()?.picture())
    }

    /// Waits until the program has read all that was typed, and says whether it has.
    async fn reads_its_input(&self) -> bool {
        let all_read = async {
            let has_unread = || self.keyboard.as_ref().is_some_and(Keyboard::has_unread_input);
            while has_unread() && !self.has_ended() {
                self.launcher.clock.pause(LOOK_INTERVAL).await;
            }
        };
        self.launcher.clock.within(Some(READ_PATIENCE), all_read).await.is_some()
            && !self.has_ended()
    }

    /// A program that has read a text may not have handled it yet. One that shows it has.
    async fn await_echo(&self, text: &str, since: usize) {
        let shows_it = |printed: &Printed| {
            let drawn = printed.display().map(|it| it.screen.visible());
            let drawn = drawn.map(|it| it.drawn_by(&(since..usize::MAX))).unwrap_or_default();
            drawn.split_whitespace().collect::<String>().contains(text)
        };
        let mut printed = self.printed().await;
        let echoed = async {
            tokio::select! {
                _ = async { printed.wait_for(shows_it).await.is_ok() } => {}
                _ = self.ended() => {}
            }
        };
        self.launcher.clock.within(Some(ECHO_PATIENCE), echoed).await;
    }
}

fn last_characters(text: &str) -> String {
    let shown: Vec<_> = text.chars().filter(|it| !it.is_whitespace() && !it.is_control()).collect();
    shown[shown.len().saturating_sub(ECHO_CHARACTERS)..].iter().collect()
}
