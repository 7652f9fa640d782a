//! A running sandbox, seen from outside.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use nix::sys::signal::Signal;
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::de::DeserializeOwned;

use super::channel::{Inbox, into_async};
use super::clock::wire::{Adjustment, Outlook};
use super::error::Context;
use super::init::storage;
use super::link::Link;
use super::protocol::{Errand, ErrandMessage, Reply, Request, Spawn};
use super::{Error, Process, Result};
use crate::model::{ScopeId, StepId};

/// Far above what the kernel needs to end thousands of processes and free their memory.
const TEARDOWN_PATIENCE: Duration = Duration::from_secs(30);

/// Dropping it ends the sandbox too, but only [`Sandbox::teardown`] verifies that.
pub struct Sandbox {
    pub(super) link: Link,
    pub(super) init: OwnedFd,
    pub(super) host_ids: (u32, u32),
}

pub struct Spawned {
    pub pid: i32,
    pub stdio: Stdio,
}

/// Our ends of what init made for a step. The caller's own descriptors never go in.
pub enum Stdio {
    Pipes { stdin: OwnedFd, stdout: OwnedFd, stderr: Option<OwnedFd> },
    Terminal(OwnedFd),
}

impl Sandbox {
    /// The uid and gid that the host sees on the sandbox's processes and files.
    pub fn host_ids(&self) -> (u32, u32) {
        self.host_ids
    }

    pub async fn spawn(&self, spawn: Spawn) -> Result<Spawned> {
        let (Reply::Spawned { pid }, fds) = self.link.ask(&Request::Spawn(spawn)).await? else {
            return Err(out_of_turn());
        };
        let stdio = match <[OwnedFd; 3]>::try_from(fds) {
            Ok([stdin, stdout, stderr]) => Stdio::Pipes { stdin, stdout, stderr: Some(stderr) },
            Err(fds) => match <[OwnedFd; 2]>::try_from(fds) {
                Ok([stdin, stdout]) => Stdio::Pipes { stdin, stdout, stderr: None },
                Err(fds) => Stdio::Terminal(only(fds)?),
            },
        };
        Ok(Spawned { pid, stdio })
    }

    /// Signals a process or the group that it leads. One that has just ended is no error.
    pub async fn signal(&self, pid: i32, group: bool, signal: Signal) -> Result<()> {
        self.link.ask(&Request::Signal { pid, group, signal: signal as i32 }).await.map(drop)
    }

    /// Lets a process go on from the `exec` at which `Boot::hold_execs` keeps it.
    pub async fn resume(&self, pid: i32) -> Result<()> {
        self.link.ask(&Request::Resume { pid }).await.map(drop)
    }

    /// Returns once every process but init is gone. The sandbox stays usable.
    pub async fn kill_all(&self) -> Result<()> {
        self.link.ask(&Request::KillAll).await.map(drop)
    }

    /// Counts a traced process to another step from now on, and the children that it will have.
    pub async fn reassign(&self, pid: i32, step: StepId) -> Result<()> {
        self.link.ask(&Request::Reassign { pid, step }).await.map(drop)
    }

    /// The step that the trace counts a process to. All earlier notices have been handled by then.
    pub async fn step_of(&self, pid: i32) -> Result<Option<StepId>> {
        match self.link.ask(&Request::StepOf { pid }).await? {
            (Reply::Step(step), _) => Ok(step),
            _ => Err(out_of_turn()),
        }
    }

    pub(super) async fn adjust_clock(&self, adjustment: Adjustment) -> Result<()> {
        self.link.ask(&Request::AdjustClock(adjustment)).await.map(drop)
    }

    /// What the program's time is waiting for. `None` without the virtual clock.
    pub async fn outlook(&self) -> Result<Option<Outlook>> {
        match self.link.ask(&Request::Outlook).await? {
            (Reply::Outlook(outlook), _) => Ok(outlook),
            _ => Err(out_of_turn()),
        }
    }

    /// Frees what init remembers of the steps of a closed scope.
    pub async fn forget_scope(&self, scope: ScopeId) -> Result<()> {
        self.link.ask(&Request::ForgetScope(scope)).await.map(drop)
    }

    /// Every process that descends from a step.
    pub async fn census(&self) -> Result<Vec<Process>> {
        match self.link.ask(&Request::Census).await? {
            (Reply::Census(processes), _) => Ok(processes),
            _ => Err(out_of_turn()),
        }
    }

    /// Whether `Boot::disk_bytes`, or the inodes that go with it, are used up.
    pub async fn is_disk_full(&self) -> Result<bool> {
        match self.link.ask(&Request::IsDiskFull).await? {
            (Reply::IsDiskFull(is_full), _) => Ok(is_full),
            _ => Err(out_of_turn()),
        }
    }

    /// A non-blocking socket in the program's network namespace, to bind or connect from outside.
    pub async fn socket(&self, domain: AddressFamily, kind: SocketType) -> Result<OwnedFd> {
        only(
            self.link
                .ask(&Request::Socket { domain: domain.as_raw(), kind: kind.as_raw() })
                .await?
                .1,
        )
    }

    /// A listening unix socket at a path in the sandbox.
    pub async fn listen_at(&self, path: &Path) -> Result<OwnedFd> {
        only(self.link.ask(&Request::ListenAt(path.to_owned())).await?.1)
    }

    pub async fn storage(&self, request: storage::Resize) -> Result<()> {
        self.link.ask(&Request::Storage(request)).await.map(drop)
    }

    /// The items that an errand answers with. The inner error is about the files, not the sandbox.
    pub async fn errand<T: DeserializeOwned>(
        &self,
        errand: Errand,
    ) -> Result<std::result::Result<Vec<T>, String>> {
        // It shares the steps' user, so a `kill -9 -1` or a power loss ends it as well.
        for _attempt in 0..3 {
            let socket =
                into_async(only(self.link.ask(&Request::Errand(errand.clone())).await?.1)?)?;
            let (mut inbox, mut items) = (Inbox::default(), Vec::new());
            while let Ok((message, _)) = inbox.receive_async(&socket).await {
                match message {
                    ErrandMessage::Item(item) => items.push(item),
                    ErrandMessage::End(outcome) => return Ok(outcome.map(|()| items)),
                }
            }
        }
        Err(Error::new(
            "cannot read the sandbox's files: the process that reads them was killed three times",
        ))
    }

    /// Waits for init to end on its own, which it never should.
    pub async fn died(&self) -> Error {
        self.link.closed().await
    }

    /// Kills init, and with it everything else, and waits for the proof.
    pub async fn teardown(&self) -> Result<()> {
        match rustix::process::pidfd_send_signal(&self.init, rustix::process::Signal::KILL) {
            Ok(()) | Err(rustix::io::Errno::SRCH) => {}
            Err(error) => return Err(error).cannot("kill the sandbox's init"),
        }
        // The kernel lets init end only when every other process in its PID namespace is gone.
        let ended = async { super::watch(self.init.try_clone()?)?.readable().await.map(drop) };
        tokio::time::timeout(TEARDOWN_PATIENCE, ended)
            .await
            .cannot_with_remedy(
                "verify that the sandbox is gone",
                "look for processes in state D, and at `dmesg`",
            )?
            .cannot("wait for the sandbox to end")
    }
}

/// The id that a process of a sandbox has in there, given the one that it has here.
pub fn pid_inside(pid: i32) -> Option<i32> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"))?;
    ids.split_whitespace().nth(1)?.parse().ok()
}

fn only(mut fds: Vec<OwnedFd>) -> Result<OwnedFd> {
    fds.pop().ok_or_else(out_of_turn)
}

pub(super) fn out_of_turn() -> Error {
    Error::new("the sandbox's init answered out of turn; this is a bug in backlot")
}

/// The caller's soft limit on descriptors. The first call raises backlot's own to the hard limit,
/// since each sandbox takes about twenty.
pub fn callers_open_files() -> Option<u64> {
    static ORIGINAL: OnceLock<Option<u64>> = OnceLock::new();
    *ORIGINAL.get_or_init(|| {
        let limit = getrlimit(Resource::Nofile);
        // If that is refused, running out of descriptors is reported where it happens.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        limit.current
    })
}
