//! The boot, in the order that the kernel requires.

use std::fs::{self, OpenOptions};
use std::os::fd::{BorrowedFd, OwnedFd};

use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{Gid, Uid, setresgid, setresuid};

use super::clock::Clock;
use super::errand::Errands;
use super::namespaces::{NamespaceMaker, Namespaces};
use super::root::{self, Built, Sources};
use super::spawn::{Confinement, Spawner};
use super::storage::Disks;
use super::trace::ProcessTracer;
use super::waits::Waits;
use super::{Inheritance, Init};
use crate::sandbox::channel::Outbox;
use crate::sandbox::error::{ALLOW_NAMESPACES, Context};
use crate::sandbox::protocol::{Message, Reply};
use crate::sandbox::{Error, HOSTNAME, PortOwners, Result};

pub(super) fn boot(control: BorrowedFd<'_>, inheritance: Inheritance) -> Result<Init<'_>> {
    let Inheritance { process, boot, cgroups, mapped_inputs } = inheritance;
    // Until its ids change, init can open whatever the caller owns.
    let sources = Sources::open(&boot.root, mapped_inputs)?;
    let fuse = (0..boot.storage.fuse_devices()).map(|_| open_fuse()).collect::<Result<_>>()?;
    take_sandbox_ids()?;
    // Without a session of its own, `kill 0` and /dev/tty would reach the caller's.
    nix::unistd::setsid().cannot("start a session")?;
    rustix::system::sethostname(HOSTNAME.as_bytes())
        .cannot_with_remedy("set the host name", ALLOW_NAMESPACES)?;

    let maker = NamespaceMaker::begin(process, &boot)?;
    let Built { root, changes, warnings } = root::build(&boot, sources)?;
    let Namespaces { network: mut fds, users, world_table } = maker.finish()?;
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
    maker.reap()?;
    Ok(init)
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
    prctl::set_pdeathsig(Signal::SIGKILL).cannot("tie the sandbox's life to backlot's")?;
    // Children inherit this one, and cannot be traced without it.
    prctl::set_dumpable(true).cannot("let init trace its children")?;
    prctl::set_name(c"backlot-init").cannot("name init")
}
