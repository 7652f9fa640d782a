//! Turns whatever an engine started into the same small world: an ordinary user, in a root that
//! is a tmpfs, with the caller's exports mounted in it. Runs while there is one thread.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::unistd::{Gid, Uid, setgroups, setresgid, setresuid};
use rustix::mount::{self, MountFlags, MountPropagationFlags};
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, configure_capability_in_ambient_set,
    set_capabilities,
};

use crate::carrier::payload::Payload;
use crate::carrier::protocol::{INPUTS, Unfit};

pub const NOBODY: u32 = 65534;

const FUSE: &str = "/dev/fuse";
const STAGE: &str = "/tmp";

/// Returns the FUSE device of the mount at [`INPUTS`].
pub fn confine() -> Result<OwnedFd, Unfit> {
    let unfit = |step: &'static str, may_need_privilege: bool| {
        move |error: io::Error| Unfit {
            needs_privilege: may_need_privilege && error.kind() == io::ErrorKind::PermissionDenied,
            reason: format!("the carrier cannot {step}: {error}"),
        }
    };
    open_up_devices().map_err(unfit("use /dev/fuse; load the fuse module on its host", false))?;
    let is_privileged = become_nobody().map_err(unfit("give up root", false))?;
    if !is_privileged {
        enter_user_namespace().map_err(unfit("create a user namespace", true))?;
    }
    enter_new_root().map_err(unfit("build its root", true))?;
    mount_inputs().map_err(unfit("mount the inputs through FUSE", false))
}

/// A node copies the mode of the host's, and some hosts keep FUSE to root. One on another file
/// system than `/dev` is the host's own, bound in, and is left alone.
fn open_up_devices() -> io::Result<()> {
    if fs::metadata(FUSE)?.dev() == fs::metadata("/dev")?.dev() {
        fs::set_permissions(FUSE, Permissions::from_mode(0o666))?;
    }
    Ok(())
}

/// Returns whether it has `CAP_SYS_ADMIN`. That is passed on, since some hosts give user
/// namespaces to nobody else. The sandbox does not get it: capabilities stay behind when a
/// process enters a user namespace.
fn become_nobody() -> io::Result<bool> {
    let kept =
        capabilities(None)?.permitted & (CapabilitySet::SYS_ADMIN | CapabilitySet::SYS_CHROOT);
    let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    prctl::set_keepcaps(true)?;
    setgroups(&[])?;
    setresgid(gid, gid, gid)?;
    setresuid(uid, uid, uid)?;
    let inheritable = kept & CapabilitySet::SYS_ADMIN;
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })?;
    if !inheritable.is_empty() {
        configure_capability_in_ambient_set(inheritable, true)?;
    }
    // A change of ids gives the files in /proc/self to root.
    prctl::set_dumpable(true)?;
    Ok(!inheritable.is_empty())
}

fn enter_user_namespace() -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    for map in ["/proc/self/uid_map", "/proc/self/gid_map"] {
        fs::write(map, format!("{NOBODY} {NOBODY} 1"))?;
    }
    Ok(())
}

/// The new root is moved over the old one, because an initramfs cannot be pivoted away from.
fn enter_new_root() -> io::Result<()> {
    let files = Payload::of_this_build()?.files;
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    mount::mount("tmpfs", STAGE, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=755")?;
    for folder in ["/dev", "/proc", "/sys", "/tmp", INPUTS] {
        fs::create_dir(staged(Path::new(folder)))?;
    }
    for folder in ["/dev", "/proc", "/sys"].map(Path::new) {
        mount::mount_bind_recursive(folder, staged(folder))?;
    }
    for (path, _) in files {
        fs::create_dir_all(staged(&path).with_file_name(""))?;
        File::create(staged(&path))?;
        mount::mount_bind(&path, staged(&path))?;
    }
    std::env::set_current_dir(STAGE)?;
    mount::mount_move(".", "/")?;
    std::os::unix::fs::chroot(".")?;
    std::env::set_current_dir("/")
}

fn staged(path: &Path) -> PathBuf {
    Path::new(STAGE).join(path.strip_prefix("/").unwrap_or(path))
}

fn mount_inputs() -> io::Result<OwnedFd> {
    let device = OpenOptions::new().read(true).write(true).open(FUSE)?;
    let options = format!(
        "fd={},rootmode=40000,user_id={NOBODY},group_id={NOBODY},allow_other,default_permissions",
        device.as_raw_fd()
    );
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;
    mount::mount("backlot", INPUTS, "fuse", flags, std::ffi::CString::new(options)?.as_c_str())?;
    Ok(device.into())
}
