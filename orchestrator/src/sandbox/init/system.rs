//! `/proc`, `/sys` and `/dev`.

use std::ffi::CStr;
use std::io;
use std::path::Path;

use rustix::mount::{MountAttrFlags, MountFlags};

use super::layers::{Layer, fd_path};
use super::mounts::bind_read_only;
use crate::sandbox::Result;
use crate::sandbox::error::{Context, UNMASK_PROC};

pub(super) const FOLDERS: [(&str, u32); 3] = [("/proc", 0o555), ("/sys", 0o555), ("/dev", 0o755)];

const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

const LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

pub(super) fn mount(root: &Layer) -> Result<()> {
    let inert = MountFlags::NOSUID | MountFlags::NOEXEC;
    let mount = |path: &str, kind: &str, flags: MountFlags, options: &CStr| {
        let target = root.folder(path)?;
        io::Result::Ok(rustix::mount::mount(kind, fd_path(&target), kind, inert | flags, options)?)
    };
    // Nothing in it is masked: a nested sandbox could then not mount a /proc of its own.
    mount("/proc", "proc", MountFlags::NODEV, c"")
        .cannot_with_remedy("mount /proc", UNMASK_PROC)?;
    // Runtimes count processors there, and all of them have a fallback for hosts that refuse this.
    let _ = mount("/sys", "sysfs", MountFlags::NODEV | MountFlags::RDONLY, c"");
    mount(
        "/dev/pts",
        "devpts",
        MountFlags::empty(),
        c"newinstance,ptmxmode=0666,mode=0620,max=256",
    )
    .cannot("mount /dev/pts")?;
    fill_dev(root).cannot("fill /dev")
}

fn fill_dev(root: &Layer) -> io::Result<()> {
    for device in DEVICES.map(Path::new) {
        root.file(device, 0o666, &[], None)?;
        // Read-only guards the host's node, its times and mode. The device can still be written.
        bind_read_only(&Layer::at(device)?, &root.open(device)?, MountAttrFlags::empty())?;
    }
    for (path, target) in LINKS {
        root.symlink(Path::new(path), Path::new(target))?;
    }
    root.folder_with_mode(Path::new("/dev/shm"), 0o1777)
}
