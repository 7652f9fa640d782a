//! What an ordinary system's boot scripts would do, for a VM that has none.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::chown;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::mount::{MountFlags, mount};
use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::system::finit_module;

use super::confine::NOBODY;
use crate::carrier::vm::MODULES_FOLDER;

const CGROUPS: &str = "/sys/fs/cgroup";
const PORT_WITHIN: Duration = Duration::from_secs(10);

/// Returns the channel.
pub fn boot() -> io::Result<File> {
    for (kind, path) in [("devtmpfs", "/dev"), ("proc", "/proc"), ("sysfs", "/sys")] {
        mount(kind, path, kind, MountFlags::NOSUID, None)?;
    }
    load_modules()?;
    let open_files = Some(1 << 20);
    setrlimit(Resource::Nofile, Rlimit { current: Some(1024), maximum: open_files })?;
    // Without cgroups, only a scenario that sets a limit fails, and it says why.
    let _ = delegate_cgroups();
    open_port()
}

/// Which module needs which differs between kernels, so those that fail get another round.
fn load_modules() -> io::Result<()> {
    let listing = fs::read_dir(MODULES_FOLDER)?.map(|entry| Ok(entry?.path()));
    let mut pending = listing.collect::<io::Result<Vec<_>>>()?;
    pending.sort();
    loop {
        let attempted = pending.len();
        let failures = pending.into_iter().filter_map(|module| {
            let loaded = File::open(&module).and_then(|file| Ok(finit_module(file, c"", 0)?));
            Some((module, loaded.err()?))
        });
        let errors: Vec<io::Error>;
        (pending, errors) = failures.unzip();
        let Some((module, error)) = pending.first().zip(errors.first()) else {
            return Ok(());
        };
        if pending.len() == attempted {
            return Err(io::Error::other(format!(
                "cannot load {}: {error}; check that the modules belong to this kernel",
                module.display()
            )));
        }
    }
}

/// Gives the engine a subtree to make groups in. Processes may live only in its leaves.
fn delegate_cgroups() -> io::Result<()> {
    mount("cgroup2", CGROUPS, "cgroup2", MountFlags::NOSUID, None)?;
    let (subtree, leaf) = (format!("{CGROUPS}/backlot"), format!("{CGROUPS}/backlot/carrier"));
    fs::create_dir_all(&leaf)?;
    fs::write(format!("{leaf}/cgroup.procs"), "0")?;
    for group in [CGROUPS, &subtree] {
        fs::write(format!("{group}/cgroup.subtree_control"), "+cpu +memory +pids")?;
    }
    let files = ["", "cgroup.procs", "cgroup.subtree_control"];
    files.iter().try_for_each(|file| chown(format!("{subtree}/{file}"), Some(NOBODY), Some(NOBODY)))
}

/// The port appears, and is connected, some time after its driver has loaded. No event tells.
fn open_port() -> io::Result<File> {
    let start = Instant::now();
    while start.elapsed() < PORT_WITHIN {
        let mut devices = fs::read_dir("/dev")?.flatten();
        let port =
            devices.find(|device| device.file_name().as_encoded_bytes().starts_with(b"vport"));
        let port =
            port.and_then(|port| OpenOptions::new().read(true).write(true).open(port.path()).ok());
        if let Some(port) = port {
            wait_for_the_caller(&port)?;
            return Ok(port);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Err(io::Error::other("the kernel has no virtio console; name its modules with --vm-modules"))
}

/// Until then a read would report the end.
fn wait_for_the_caller(port: &File) -> io::Result<()> {
    loop {
        let mut watched = [PollFd::new(port, PollFlags::IN)];
        poll(&mut watched, None::<&Timespec>)?;
        if watched[0].revents().contains(PollFlags::IN) {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}
