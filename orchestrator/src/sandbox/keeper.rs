//! The keeper: a fresh, single-threaded copy of backlot that starts init and waits for it.
//!
//! It stays outside the namespaces, because only from there can their ids be mapped. The kernel
//! lets it reap init only once every other process of the sandbox is gone, so its exit is the
//! proof of teardown.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::ExitCode;

use backlot_images::{Entry, Owner};
use nix::sched::CloneFlags;
use nix::sys::signal::Signal;
use nix::sys::wait::waitpid;
use rustix::fs::CWD;
use rustix::mount::{MountAttrFlags, OpenTreeFlags, open_tree};
use rustix::process::{PidfdFlags, Resource, Rlimit, pidfd_open};

use super::channel::{Inbox, Outbox};
use super::error::{ALLOW_NAMESPACES, Context};
use super::identity::{self, Ids};
use super::init::{self, Inheritance};
use super::protocol::{Boot, Message};
use super::sys::{self, SingleThreaded};
use super::{Error, Result};

/// The `argv[0]` that makes the executable a keeper. Init shows under it in the sandbox.
pub(super) const NAME: &str = "backlot-init";

const NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWUSER
    .union(CloneFlags::CLONE_NEWPID)
    .union(CloneFlags::CLONE_NEWNS)
    .union(CloneFlags::CLONE_NEWNET)
    .union(CloneFlags::CLONE_NEWIPC)
    .union(CloneFlags::CLONE_NEWUTS)
    .union(CloneFlags::CLONE_NEWCGROUP);

/// Plays the keeper if this process was started as one. Its stdin is then the control socket.
pub fn run_if_invoked() -> Option<ExitCode> {
    if std::env::args_os().next()? != NAME {
        return None;
    }
    let control = rustix::stdio::stdin();
    Some(keep(control).map_or_else(
        |error| {
            init::report(control, error);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}

fn keep(control: BorrowedFd) -> Result<()> {
    let process = SingleThreaded::claim()
        .cannot_with_remedy("close inherited descriptors", "backlot needs Linux 5.15 or later")?;
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)
        .cannot("tie the sandbox's life to backlot's")?;
    sys::reset_signal_handlers();
    forbid_core_dumps();

    let (boot, cgroups): (Boot, _) =
        Inbox::default().receive(control).cannot("read the boot request")?;
    let host = Ids::for_sandbox()?;
    let mut mapped_inputs = HashMap::new();
    if host != Ids::of_caller() {
        nix::unistd::setgroups(&[])
            .cannot_with_remedy("drop root's groups", "run backlot as an ordinary user")?;
        mapped_inputs = map_inputs(process, &boot.root, host);
    }

    let (mut mapped, announce) = io::pipe().cannot("make a pipe")?;
    let inheritance = Inheritance { process, boot, cgroups, mapped_inputs };
    // Init closes its copy of the writing end, or it would wait for ever on a keeper that died.
    let mut announce = Some(announce);
    let init = process
        .fork(NAMESPACES, || {
            drop(announce.take());
            mapped.read_exact(&mut [0]).map_or(1, |()| init::main(control, inheritance))
        })
        .cannot_with_remedy("create the sandbox's namespaces", ALLOW_NAMESPACES)?;

    let pid = rustix::process::Pid::from_raw(init.as_raw()).ok_or_else(Error::gone)?;
    let pidfd = pidfd_open(pid, PidfdFlags::empty()).cannot("open a pidfd for init")?;
    identity::map_ids(init, Ids::ROOT, host)
        .cannot_with_remedy("map the sandbox's user", ALLOW_NAMESPACES)?;
    let born = Message::Born { uid: host.uid, gid: host.gid };
    Outbox::with(&born, vec![pidfd])
        .and_then(|mut outbox| outbox.flush(control))
        .cannot("reach backlot")?;
    announce.ok_or_else(Error::gone)?.write_all(&[0]).cannot("start init")?;
    waitpid(init, None).map(drop).cannot("wait for init")
}

/// A piped `core_pattern` would carry memory to the host. It ignores a limit of 0, but not of 1.
fn forbid_core_dumps() {
    let one = Rlimit { current: Some(1), maximum: Some(1) };
    // This fails only under a hard limit of 0, which nobody unprivileged can raise.
    let _ = rustix::process::setrlimit(Resource::Core, one);
}

/// Mounts of root's inputs in which the sandbox's user is the owner, by index in `entries`.
///
/// Not every file system can do this. An input that is left out shows what anyone may read.
fn map_inputs(process: SingleThreaded, entries: &[Entry], host: Ids) -> HashMap<usize, OwnedFd> {
    let mut id_maps: HashMap<Owner, OwnedFd> = HashMap::new();
    let mut map = |entry: &Entry| {
        let (Entry::Overlay { source, owner, .. } | Entry::HostFile { source, owner, .. }) = entry
        else {
            return None;
        };
        let (uid, gid) = (*owner)?;
        let mount = open_tree(
            CWD,
            source,
            OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC,
        )
        .ok()?;
        let id_map = match id_maps.entry((uid, gid)) {
            Occupied(known) => known.into_mut(),
            Vacant(new) => {
                new.insert(identity::user_namespace(process, Ids { uid, gid }, host).ok()?)
            }
        };
        sys::set_mount_flags(
            mount.as_fd(),
            MountAttrFlags::MOUNT_ATTR_RDONLY,
            Some(OwnedFd::as_fd(id_map)),
        )
        .ok()?;
        Some(mount)
    };
    entries.iter().enumerate().filter_map(|(index, entry)| Some((index, map(entry)?))).collect()
}
