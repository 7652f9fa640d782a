//! The network and the steps' user namespace. They take as long to make as the root does, so a
//! child of init makes them meanwhile.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use backlot_netns::init::{GuestSide, WorldSide};
use nix::sched::{CloneFlags, unshare};
use nix::sys::wait::waitpid;
use nix::unistd::Pid;

use crate::sandbox::channel::{Inbox, Outbox};
use crate::sandbox::error::{ALLOW_NAMESPACES, Context};
use crate::sandbox::identity::{self, Ids};
use crate::sandbox::protocol::Boot;
use crate::sandbox::sys::SingleThreaded;
use crate::sandbox::{Error, Result};

const INIT: u32 = 1;

pub(super) struct NamespaceMaker {
    child: Pid,
    answer: UnixStream,
    has_clock: bool,
}

pub(super) struct Namespaces {
    /// These keep the world's namespace alive.
    pub network: Vec<OwnedFd>,
    pub users: OwnedFd,
    /// With the virtual clock: the world's `/proc/net/tcp`.
    pub world_table: Option<OwnedFd>,
}

impl NamespaceMaker {
    pub fn begin(process: SingleThreaded, boot: &Boot) -> Result<Self> {
        let (answer, theirs) = UnixStream::pair().cannot("make a socket")?;
        let child = || {
            let (outcome, fds) = match lay(boot) {
                Ok(fds) => (Ok(()), fds),
                Err(error) => (Err(error), Vec::new()),
            };
            let sent = Outbox::with(&outcome, fds).and_then(|mut it| it.flush(theirs.as_fd()));
            sent.is_err().into()
        };
        let child = process.fork(CloneFlags::empty(), child).cannot("start a process")?;
        Ok(Self { child, answer, has_clock: boot.clock.is_some() })
    }

    /// The child uses the host's `/proc`, so call this before leaving the host's root.
    pub fn finish(&self) -> Result<Namespaces> {
        let (outcome, mut network): (Result<()>, _) =
            Inbox::default().receive(self.answer.as_fd()).cannot("set the network up")?;
        outcome?;
        let users = network.pop().ok_or_else(Error::gone)?;
        let world_table = network.pop_if(|_| self.has_clock);
        Ok(Namespaces { network, users, world_table })
    }

    /// No process of backlot's may be left for a census to find.
    pub fn reap(self) -> Result<()> {
        waitpid(self.child, None).map(drop).cannot("wait for the network's set-up")
    }
}

/// Returns the network's sockets, the world's table if it is needed, and last the user namespace.
fn lay(boot: &Boot) -> Result<Vec<OwnedFd>> {
    let has_clock = boot.clock.is_some();
    let guest = GuestSide::open(INIT, has_clock).map_err(Error::new)?;
    unshare(CloneFlags::CLONE_NEWNET).cannot_with_remedy(
        "create the fake internet's network namespace",
        "raise `sysctl user.max_net_namespaces`, or lower `-j`",
    )?;
    let mut fds = WorldSide::open(&boot.ports, has_clock)
        .and_then(|world| world.link(guest))
        .map_err(Error::new)?;
    if has_clock {
        fds.push(File::open("/proc/self/net/tcp").cannot("watch the fake internet's TCP")?.into());
    }
    // Steps get a user namespace below init's, so that not even their root has power over it.
    let users = identity::enter_user_namespace(Ids::both(boot.user_id), Ids::ROOT)
        .cannot_with_remedy("create the steps' user namespace", ALLOW_NAMESPACES)?;
    fds.push(users);
    Ok(fds)
}
