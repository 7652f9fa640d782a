//! The boot, in the order that the kernel requires.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::os::fd::{BorrowedFd, OwnedFd};

use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::unistd::{Gid, Uid, setresgid, setresuid};

use super::Init;
use super::clock::Clock;
use super::errand::Errands;
use super::networks::Networks;
use super::root::{self, Built, Sources};
use super::spawn::{Confinement, Spawner};
use super::storage::Disks;
use super::trace::ProcessTracer;
use super::waits::Waits;
use crate::sandbox::channel::{Inbox, Outbox};
use crate::sandbox::error::{ALLOW_NAMESPACES, Context};
use crate::sandbox::keeper::tie_to_parent;
use crate::sandbox::protocol::{Boot, Message, Reply, Setup};
use crate::sandbox::sys::SingleThreaded;
use crate::sandbox::{Error, HOSTNAME, PortOwners, Result, identity};

pub(super) fn boot(process: SingleThreaded, control: BorrowedFd<'_>) -> Result<Init<'_>> {
    // The keeper has the first word on the socket, so failures wait until backlot has spoken.
    let networks = tie_to_parent().and_then(|()| Networks::make());
    let (boot, cgroups, mapped_inputs) = receive_orders(control)?;
    // If it was made ahead, what was in the way then may be gone by now.
    let networks = networks.or_else(|_| Networks::make())?;
    unshare(CloneFlags::CLONE_NEWNS)
        .cannot_with_remedy("create the sandbox's mount namespace", ALLOW_NAMESPACES)?;
    // Until its ids change, init can open whatever the caller owns.
    let sources = Sources::open(&boot.root, mapped_inputs)?;
    let fuse = (0..boot.storage.fuse_devices()).map(|_| open_fuse()).collect::<Result<_>>()?;
    take_sandbox_ids()?;
    // Without a session of its own, `kill 0` and /dev/tty would reach the caller's.
    nix::unistd::setsid().cannot("start a session")?;
    rustix::system::sethostname(HOSTNAME.as_bytes())
        .cannot_with_remedy("set the host name", ALLOW_NAMESPACES)?;

    let users = identity::steps_namespace(process, boot.user_id)
        .cannot_with_remedy("create the steps' user namespace", ALLOW_NAMESPACES)?;
    let (mut fds, world_table) = networks.finish(&boot)?;
    let Built { root, changes, warnings } = root::build(&boot, sources)?;
    root::enter(root)?;
    fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
        .cannot("let the program bind low ports")?;
    let (disks, storage_fds) = Disks::prepare(&boot.storage, fuse).map_err(Error::new)?;

    let ports = PortOwners::new().cannot("make the table of ports")?;
    let shared_ports = ports.share().cannot("share the table of ports")?;

    let mut waits = Waits::default();
    let clock =
        boot.clock.zip(world_table).map(|(date, table)| Clock::new(date, table, &mut waits));
    let (clock, clock_fds) = clock.transpose().cannot("set the clock up")?.unzip();

    let mut init = Init {
        control,
        outbox: Outbox::default(),
        due: None,
        steps: Spawner::new(
            process,
            Confinement {
                users,
                cgroups,
                open_files: boot.open_files,
                traced: boot.trace,
                has_clock: clock.is_some(),
            },
        ),
        tracer: ProcessTracer::new(boot.trace, boot.hold_execs, ports, waits, clock),
        errands: Errands::new(process, changes),
        disks,
    };
    let network_fds = fds.len();
    fds.extend(storage_fds);
    fds.push(shared_ports);
    fds.extend(clock_fds.into_iter().flatten().rev());
    init.send(&Message::Reply(Ok(Reply::Booted { network_fds, warnings })), fds)?;
    Ok(init)
}

fn receive_orders(control: BorrowedFd) -> Result<(Boot, Vec<OwnedFd>, HashMap<usize, OwnedFd>)> {
    let (mut inbox, mut mapped) = (Inbox::default(), HashMap::new());
    loop {
        match inbox.receive(control).cannot("read the boot request")? {
            (Setup::Mapped(indices), mounts) => mapped.extend(indices.into_iter().zip(mounts)),
            (Setup::Boot(boot), cgroups) => return Ok((boot, cgroups, mapped)),
        }
    }
}

fn open_fuse() -> Result<OwnedFd> {
    OpenOptions::new()
        .read(true)
        .write(true)
        .open("/dev/fuse")
        .map(OwnedFd::from)
        .cannot("open /dev/fuse")
}

fn take_sandbox_ids() -> Result<()> {
    let (uid, gid) = (Uid::from_raw(0), Gid::from_raw(0));
    setresgid(gid, gid, gid)
        .and_then(|()| setresuid(uid, uid, uid))
        .cannot_with_remedy("become the sandbox's user", ALLOW_NAMESPACES)?;
    // A change of ids clears both of these. If the keeper died meanwhile, the control socket ends.
    tie_to_parent()?;
    // Children inherit this one, and cannot be traced without it.
    prctl::set_dumpable(true).cannot("let init trace its children")?;
    prctl::set_name(c"backlot-init").cannot("name init")
}
