//! Which host user a sandbox runs as, and the user namespaces that map to it.

use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;

use nix::sched::CloneFlags;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{getegid, geteuid, pause};

use super::sys::SingleThreaded;
use super::{Error, Result};

/// Tried in order for a sandbox that root starts: an id that neither distributions nor container
/// engines hand out, and `nobody` for containers whose range stops short of it.
const UNPRIVILEGED_IDS: [u32; 2] = [0x7000_0000, 65534];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ids {
    pub uid: u32,
    pub gid: u32,
}

impl Ids {
    pub const ROOT: Self = Self::both(0);

    pub const fn both(id: u32) -> Self {
        Self { uid: id, gid: id }
    }

    pub fn of_caller() -> Self {
        Self { uid: geteuid().as_raw(), gid: getegid().as_raw() }
    }

    /// The caller's own, unless that is root: the kernel lets uid 0 write to `/proc/sys` from any
    /// namespace.
    pub fn for_sandbox() -> Result<Self> {
        let caller = Self::of_caller();
        if caller.uid != 0 {
            return Ok(caller);
        }
        let [uids, gids] = ["uid", "gid"]
            .map(|kind| fs::read_to_string(format!("/proc/self/{kind}_map")).unwrap_or_default());
        let exists = |&id: &u32| outer_id(&uids, id).is_some() && outer_id(&gids, id).is_some();
        match UNPRIVILEGED_IDS.into_iter().find(exists) {
            Some(id) => Ok(Self::both(id)),
            None if outer_id(&uids, 0).is_some_and(|outer| outer != 0) => Ok(caller),
            None => Err(Error::new(
                "cannot give up root: this user namespace maps no unprivileged id\nremedy: run backlot as an ordinary user",
            )),
        }
    }
}

/// What `id` is in the parent namespace, by the text of an id map.
fn outer_id(map: &str, id: u32) -> Option<u64> {
    map.lines().find_map(|line| {
        let mut numbers = line.split_whitespace().map_while(|number| number.parse::<u64>().ok());
        let (inner, outer, count) = (numbers.next()?, numbers.next()?, numbers.next()?);
        let offset = u64::from(id).checked_sub(inner).filter(|&offset| offset < count)?;
        Some(outer + offset)
    })
}

/// Gives the new user namespace of `pid` one user and one group.
pub(super) fn map_ids(pid: impl Display, inside: Ids, outside: Ids) -> io::Result<()> {
    fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
    fs::write(format!("/proc/{pid}/uid_map"), format!("{} {} 1", inside.uid, outside.uid))?;
    fs::write(format!("/proc/{pid}/gid_map"), format!("{} {} 1", inside.gid, outside.gid))
}

/// The steps' user namespace. It lies below init's, so that not even their root has power over init.
///
/// It uses the host's `/proc`, so call it before leaving the host's root.
pub(super) fn steps_namespace(process: SingleThreaded, user_id: u32) -> io::Result<OwnedFd> {
    process.visit(CloneFlags::CLONE_NEWUSER, || {
        map_ids("self", Ids::both(user_id), Ids::ROOT)?;
        Ok(File::open("/proc/self/ns/user")?.into())
    })
}

/// A new user namespace below ours, with no process in it.
pub(super) fn user_namespace(
    process: SingleThreaded,
    inside: Ids,
    outside: Ids,
) -> io::Result<OwnedFd> {
    let parent = nix::unistd::getpid();
    let holder = process.fork(CloneFlags::CLONE_NEWUSER, || {
        let armed = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
        if armed.is_ok() && nix::unistd::getppid() == parent {
            pause();
        }
        0
    })?;
    let namespace = map_ids(holder, inside, outside)
        .and_then(|()| File::open(format!("/proc/{holder}/ns/user")));
    kill(holder, Signal::SIGKILL)?;
    waitpid(holder, None)?;
    Ok(namespace?.into())
}

#[cfg(test)]
mod tests {
    use super::outer_id;

    #[test]
    fn reads_a_rootless_containers_map() {
        let map = "         0       1000          1\n         1     100000      65536\n";
        assert_eq!(outer_id(map, 0), Some(1000));
        assert_eq!(outer_id(map, 65534), Some(165_533));
        assert_eq!(outer_id(map, 65537), None);
    }
}
