//! The two network namespaces. They are the dearest part of a boot and the same for every sandbox,
//! so init makes them before it knows what it is for.

use std::fs::File;
use std::os::fd::OwnedFd;

use backlot_netns::init::{Linked, WorldSide};
use nix::errno::Errno;
use nix::sched::{CloneFlags, setns, unshare};

use crate::sandbox::error::{ALLOW_NAMESPACES, Context};
use crate::sandbox::protocol::Boot;
use crate::sandbox::{Error, Result};

const INIT: u32 = 1;

pub(super) struct Networks {
    linked: Linked,
    world: File,
}

impl Networks {
    /// Leaves init in the guest's.
    pub fn make() -> Result<Self> {
        enter_a_new_one()?;
        let (side, world) = (WorldSide::open().map_err(Error::new)?, own_namespace()?);
        enter_a_new_one()?;
        Ok(Self { linked: side.link(INIT).map_err(Error::new)?, world })
    }

    /// Gives the sockets, which keep the world alive, and for the virtual clock its table of TCP.
    ///
    /// It uses the host's `/proc`, so call it before leaving the host's root.
    pub fn finish(self, boot: &Boot) -> Result<(Vec<OwnedFd>, Option<OwnedFd>)> {
        let (guest, has_clock) = (own_namespace()?, boot.clock.is_some());
        setns(&self.world, CloneFlags::CLONE_NEWNET).cannot("enter the fake internet")?;
        let sockets = self.linked.finish(&boot.ports, has_clock).map_err(Error::new)?;
        let table = has_clock.then(|| File::open("/proc/self/net/tcp")).transpose();
        let table = table.cannot("watch the fake internet's TCP")?;
        setns(guest, CloneFlags::CLONE_NEWNET).cannot("return to the program's network")?;
        Ok((sockets, table.map(OwnedFd::from)))
    }
}

fn enter_a_new_one() -> Result<()> {
    let entered = unshare(CloneFlags::CLONE_NEWNET);
    let remedy = match entered {
        Err(Errno::ENOSPC) => "raise `sysctl user.max_net_namespaces`, or lower `-j`",
        _ => ALLOW_NAMESPACES,
    };
    entered.cannot_with_remedy("create the sandbox's network namespaces", remedy)
}

fn own_namespace() -> Result<File> {
    File::open("/proc/self/ns/net").cannot("open the sandbox's network namespace")
}
