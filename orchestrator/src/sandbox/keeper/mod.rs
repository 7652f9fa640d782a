//! The keeper: a single-threaded copy of backlot that starts each sandbox's init and reaps it.
//!
//! It stays outside the namespaces, because only from there can their ids be mapped. One keeper
//! serves all the sandboxes of a backlot process, and they all die with it.

mod client;
mod disguise;

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::ExitCode;

use backlot_images::Owner;
use nix::sched::CloneFlags;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{PidfdFlags, Resource, Rlimit, pidfd_open};
use serde::{Deserialize, Serialize};

pub use self::client::{Keeper, make_sandboxes_ahead};
pub(super) use self::client::{Ordered, order_id_map, order_sandbox, take_sandbox};
use super::channel::{Inbox, Outbox};
use super::error::{ALLOW_NAMESPACES, Context};
use super::identity::{self, Ids};
use super::init;
use super::protocol::{Message, Reply};
use super::sys::{self, SingleThreaded};
use super::{Error, Result};

/// The `argv[0]` that makes the executable a keeper. Init shows under it in the sandbox.
pub(super) const NAME: &str = "backlot-init";

/// Init makes the two networks itself, so that the keeper is free for the next order. It takes its
/// copy of the mounts at the boot, since one that was made ahead would be out of date.
const NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWUSER
    .union(CloneFlags::CLONE_NEWPID)
    .union(CloneFlags::CLONE_NEWIPC)
    .union(CloneFlags::CLONE_NEWUTS)
    .union(CloneFlags::CLONE_NEWCGROUP);

const PATIENCE_SECONDS: u32 = 10;

/// Each comes with a socket, on which it is answered.
#[derive(Serialize, Deserialize)]
enum Order {
    /// The socket becomes the sandbox's control socket.
    Sandbox,
    /// A user namespace that maps this owner of files to the sandboxes' user.
    IdMap(Owner),
}

/// Plays the keeper if this process was started as one.
pub fn run_if_invoked() -> Option<ExitCode> {
    (std::env::args_os().next()? == NAME).then(|| keep().into())
}

/// Serves the orders on stdin until it ends. A problem of its own becomes the answer to each.
fn keep() -> u8 {
    let ready = prepare();
    let mut inits = HashSet::new();
    let served = serve(&ready, &mut inits);
    for &init in &inits {
        let _ = kill(init, Signal::SIGKILL);
    }
    // A process that is stuck in the kernel must not keep backlot from ending and saying so.
    nix::unistd::alarm::set(PATIENCE_SECONDS);
    while waitpid(None, None).is_ok() {}
    served.is_err_and(|error| error.kind() != std::io::ErrorKind::UnexpectedEof).into()
}

/// Gives the ids that the sandboxes run under.
fn prepare() -> Result<(SingleThreaded, Ids)> {
    let process = SingleThreaded::claim()
        .cannot_with_remedy("close inherited descriptors", "backlot needs Linux 5.15 or later")?;
    tie_to_parent()?;
    sys::reset_signal_handlers();
    forbid_core_dumps();
    let host = Ids::for_sandbox()?;
    if host != Ids::of_caller() {
        nix::unistd::setgroups(&[])
            .cannot_with_remedy("drop root's groups", "run backlot as an ordinary user")?;
    }
    Ok((process, host))
}

pub(super) fn tie_to_parent() -> Result<()> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL).cannot("tie the sandbox's life to backlot's")
}

fn serve(ready: &Result<(SingleThreaded, Ids)>, inits: &mut HashSet<Pid>) -> std::io::Result<()> {
    let orders = rustix::stdio::stdin();
    let exits = SigSet::from(Signal::SIGCHLD);
    exits.thread_block()?;
    let exits = SignalFd::with_flags(&exits, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
    let mut inbox = Inbox::default();
    loop {
        let mut sources = [PollFd::new(&orders, PollFlags::IN), PollFd::new(&exits, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
        if exits.read_signal()?.is_some() {
            let reap = || waitpid(None, Some(WaitPidFlag::WNOHANG)).ok()?.pid();
            while let Some(init) = reap() {
                inits.remove(&init);
            }
        }
        if sources[0].revents().is_empty() {
            continue;
        }
        inbox.fill(orders)?;
        while let Some((order, mut fds)) = inbox.take()? {
            let Some(socket) = fds.pop() else { continue };
            let outcome = ready.clone().and_then(|(process, host)| match order {
                Order::Sandbox => start_init(process, host, socket.as_fd(), inits),
                Order::IdMap((uid, gid)) => {
                    let map = identity::user_namespace(process, Ids { uid, gid }, host);
                    Ok((Message::Reply(Ok(Reply::Done)), vec![map.cannot("map a file's owner")?]))
                }
            });
            let (answer, fds) = outcome.unwrap_or_else(|it| (Message::Reply(Err(it)), Vec::new()));
            // Whoever gave the order may have lost interest.
            let _ = Outbox::with(&answer, fds).and_then(|mut it| it.flush(socket.as_fd()));
        }
    }
}

/// Init needs its ids only once it is told to boot, which backlot does after this answer.
fn start_init(
    process: SingleThreaded,
    host: Ids,
    control: BorrowedFd,
    inits: &mut HashSet<Pid>,
) -> Result<(Message, Vec<OwnedFd>)> {
    let init = process
        .fork(NAMESPACES, || {
            // It must keep nothing of the keeper's, such as the socket of another sandbox.
            if rustix::stdio::dup2_stdin(control).is_err() {
                return 1;
            }
            process.finish_with_only_stdio(|| init::main(process, rustix::stdio::stdin()))
        })
        .cannot_with_remedy("create the sandbox's namespaces", ALLOW_NAMESPACES)?;
    inits.insert(init);

    let pid = rustix::process::Pid::from_raw(init.as_raw()).ok_or_else(Error::gone)?;
    let pidfd = pidfd_open(pid, PidfdFlags::empty()).cannot("open a pidfd for init")?;
    let users = identity::map_ids(init, Ids::ROOT, host)
        .and_then(|()| File::open(format!("/proc/{init}/ns/user")))
        .cannot_with_remedy("map the sandbox's user", ALLOW_NAMESPACES)?;
    Ok((Message::Born { uid: host.uid, gid: host.gid }, vec![pidfd, users.into()]))
}

/// A piped `core_pattern` would carry memory to the host. It ignores a limit of 0, but not of 1.
fn forbid_core_dumps() {
    let one = Rlimit { current: Some(1), maximum: Some(1) };
    // This fails only under a hard limit of 0, which nobody unprivileged can raise.
    let _ = rustix::process::setrlimit(Resource::Core, one);
}
