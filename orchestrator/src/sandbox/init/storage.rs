//! Init's share of storage faults: the mounts. Everything else happens outside, in `storage`.

mod small_disk;

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::unistd::Pid;
use rustix::mount::{MountFlags, UnmountFlags};
use serde::{Deserialize, Serialize};

pub use small_disk::SEES_SYSCALL_RESULTS;
use small_disk::SmallDisk;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Setup {
    /// None lies below another.
    pub roots: Vec<Root>,
    /// Paths whose nearest folder gets a disk of its own, which a [`Resize`] can fill.
    pub fillable: Vec<PathBuf>,
    /// The size of such a disk while it is not full, in bytes.
    pub capacity: u64,
}

/// A folder whose descriptor is passed out.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    pub path: PathBuf,
    /// The file layer is mounted over it.
    pub has_file_layer: bool,
}

impl Setup {
    /// How many times `/dev/fuse` must be opened, from inside the sandbox's user namespace.
    pub fn fuse_devices(&self) -> usize {
        self.roots.iter().filter(|root| root.has_file_layer).count()
    }
}

/// Leaves `free` bytes on the disk of `Setup::fillable[index]`, or with `None` gives its room back.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Resize {
    pub index: usize,
    pub free: Option<u64>,
}

/// A write that a filled disk answered with ENOSPC.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub path: String,
}

#[derive(Default)]
pub struct Disks {
    covered: Vec<PathBuf>,
    small: Vec<SmallDisk>,
}

impl Disks {
    /// Makes the mounts. The descriptors are `/proc`, then for each root its backing folder and,
    /// if the file layer covers it, its FUSE device. Init must keep none of them, nor touch a covered
    /// root again: it would wait for a server that may be gone.
    pub fn prepare(setup: &Setup, mut devices: Vec<OwnedFd>) -> io::Result<(Self, Vec<OwnedFd>)> {
        let mut disks = Self::default();
        if setup.roots.is_empty() {
            return Ok((disks, Vec::new()));
        }
        for root in &setup.roots {
            fs::create_dir_all(&root.path).map_err(about("inject faults below", &root.path))?;
        }
        disks.small = SmallDisk::mount_all(&setup.fillable, setup.capacity)?;
        let mut descriptors = vec![File::open("/proc")?.into()];
        for Root { path, has_file_layer } in &setup.roots {
            descriptors.push(File::open(path).map_err(about("open", path))?.into());
            if *has_file_layer {
                let device = devices.pop().ok_or(io::ErrorKind::NotFound)?;
                mount_file_layer(path, &device)
                    .map_err(about("mount the file layer (FUSE) on", path))?;
                descriptors.push(device);
                disks.covered.push(path.clone());
            }
        }
        Ok((disks, descriptors))
    }

    pub fn handle(&mut self, request: Resize) -> io::Result<()> {
        self.small.iter_mut().try_for_each(|disk| disk.apply(request))
    }

    /// The folders that the file layer is mounted on.
    pub fn covered(&self) -> &[PathBuf] {
        &self.covered
    }

    pub fn has_file_layer(&self) -> bool {
        !self.covered.is_empty()
    }

    /// Takes the file layer out of the caller's mount namespace, which must be a private copy.
    pub fn unmount_file_layer(&self) -> io::Result<()> {
        self.covered.iter().try_for_each(|path| {
            rustix::mount::unmount(path, UnmountFlags::DETACH)
                .map_err(|errno| about("look behind the file layer on", path)(errno.into()))
        })
    }

    /// Whether the tracer must stop programs at their system calls and call [`Self::at_syscall`].
    pub fn watches_syscalls(&self) -> bool {
        !self.small.is_empty()
    }

    pub fn at_syscall(&mut self, pid: Pid) -> Option<Refusal> {
        self.small.iter_mut().for_each(SmallDisk::keep_full);
        small_disk::refusal(&self.small, pid)
    }
}

fn mount_file_layer(path: &Path, device: &OwnedFd) -> io::Result<()> {
    // `default_permissions` makes the kernel check modes, as it does on any other file system.
    let options = std::ffi::CString::new(format!(
        "fd={},rootmode=40000,user_id=0,group_id=0,default_permissions,allow_other",
        device.as_raw_fd()
    ))?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    Ok(rustix::mount::mount("backlot", path, "fuse", flags, options.as_c_str())?)
}

fn about(doing: &str, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    let context = format!("cannot {doing} {}", path.display());
    move |error| io::Error::new(error.kind(), format!("{context}: {error}"))
}
