//! A full disk without FUSE: a folder moved onto a tmpfs of its own, which is then shrunk.
//!
//! tmpfs tells nobody that it refused a write, and it hands the pages of a truncated file straight
//! to the next one. So programs are stopped at each system call: that shows ENOSPC being returned,
//! and lets the disk shrink again before freed pages can be used.

use std::collections::BTreeMap;
use std::fs::{self, File, FileTimes};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use nix::unistd::Pid;
use rustix::fs::{CWD, Mode, OFlags};
use rustix::mount::{self, FsMountFlags, FsOpenFlags, FsPickFlags, MountAttrFlags, MoveMountFlags};

use super::{Refusal, Resize, about};

pub const SEES_SYSCALL_RESULTS: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

const MOST_FILES: &str = "1000000";

pub struct SmallDisk {
    root: OwnedFd,
    device: u64,
    capacity: u64,
    /// For each fault that aims at this disk, the pages that it still leaves, if it is armed.
    room: BTreeMap<usize, Option<u64>>,
    /// Keeps one page in use, because a size of 0 would mean unlimited.
    _ballast: OwnedFd,
}

impl SmallDisk {
    pub fn mount_all(paths: &[PathBuf], capacity: u64) -> io::Result<Vec<Self>> {
        // In this order a folder is moved before those below it.
        let mut folders = BTreeMap::<&Path, BTreeMap<_, _>>::new();
        for (index, path) in paths.iter().enumerate() {
            let folder = path.ancestors().find(|folder| folder.is_dir());
            folders.entry(folder.unwrap_or(path)).or_default().insert(index, None);
        }
        let mount = |(folder, room)| {
            Self::mount(folder, capacity, room).map_err(about("make a small disk of", folder))
        };
        folders.into_iter().map(mount).collect()
    }

    fn mount(folder: &Path, capacity: u64, room: BTreeMap<usize, Option<u64>>) -> io::Result<Self> {
        let context = mount::fsopen("tmpfs", FsOpenFlags::FSOPEN_CLOEXEC)?;
        mount::fsconfig_set_string(&context, "size", capacity.to_string())?;
        mount::fsconfig_set_string(&context, "nr_inodes", MOST_FILES)?;
        mount::fsconfig_create(&context)?;
        let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
        let root = mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?;

        copy_tree(folder, Path::new(&format!("/proc/self/fd/{}/.", root.as_raw_fd())))?;
        let nameless = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let ballast = rustix::fs::openat(&root, ".", nameless, Mode::empty())?;
        rustix::io::write(&ballast, b"\0")?;
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
        mount::move_mount(&root, "", CWD, folder, flags)?;

        let device = rustix::fs::fstat(&root)?.st_dev;
        Ok(Self { root, device, capacity, room, _ballast: ballast })
    }

    pub fn apply(&mut self, request: Resize) -> io::Result<()> {
        let Some(room) = self.room.get_mut(&request.index) else {
            return Ok(());
        };
        let page = rustix::param::page_size() as u64;
        *room = request.free.map(|bytes| bytes.div_ceil(page));
        self.reconfigure("size", self.capacity)?;
        self.shrink()
    }

    pub fn keep_full(&mut self) {
        // It fails if another process has just taken a page, and that process is about to stop too.
        let _ = self.shrink();
    }

    fn shrink(&mut self) -> io::Result<()> {
        let Some(&allowed) = self.room.values().flatten().min() else {
            return Ok(());
        };
        let usage = rustix::fs::fstatvfs(&self.root)?;
        if usage.f_bfree > allowed {
            return self.reconfigure("nr_blocks", usage.f_blocks - usage.f_bfree + allowed);
        }
        for room in self.room.values_mut().flatten() {
            *room -= allowed - usage.f_bfree;
        }
        Ok(())
    }

    fn reconfigure(&self, key: &str, value: u64) -> io::Result<()> {
        let flags = FsPickFlags::FSPICK_EMPTY_PATH | FsPickFlags::FSPICK_CLOEXEC;
        let context = mount::fspick(&self.root, "", flags)?;
        mount::fsconfig_set_string(&context, key, value.to_string())?;
        Ok(mount::fsconfig_reconfigure(&context)?)
    }

    fn is_filled(&self) -> bool {
        self.room.values().any(Option::is_some)
    }
}

/// The file for which the system call that `pid` is stopped at has just found no room.
pub fn refusal(disks: &[SmallDisk], pid: Pid) -> Option<Refusal> {
    if syscall_result(pid)? != -i64::from(libc::ENOSPC) {
        return None;
    }
    let call = fs::read_to_string(format!("/proc/{pid}/syscall")).ok()?;
    let mut words = call.split(' ');
    let number: libc::c_long = words.next()?.parse().ok()?;
    let output_is_third = [libc::SYS_copy_file_range, libc::SYS_splice].contains(&number);
    let argument = words.nth(if output_is_third { 2 } else { 0 })?;
    let descriptor = u32::from_str_radix(argument.strip_prefix("0x")?, 16).ok()?;

    let link = format!("/proc/{pid}/fd/{descriptor}");
    let device = fs::metadata(&link).ok()?.dev();
    disks.iter().find(|disk| disk.device == device && disk.is_filled())?;
    let path = fs::read_link(link).ok()?.to_string_lossy().into_owned();
    Some(Refusal { path })
}

fn syscall_result(pid: Pid) -> Option<i64> {
    #[cfg(target_arch = "x86_64")]
    return Some(nix::sys::ptrace::getregs(pid).ok()?.rax.cast_signed());
    #[cfg(target_arch = "aarch64")]
    return Some(nix::sys::ptrace::getregs(pid).ok()?.regs[0].cast_signed());
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    None
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let metadata = fs::metadata(from)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        let kind = entry.file_type()?;
        if kind.is_dir() {
            fs::create_dir(&to)?;
            copy_tree(&from, &to)?;
        } else if kind.is_symlink() {
            symlink(fs::read_link(from)?, to)?;
        } else if kind.is_file() {
            fs::copy(from, &to)?;
            keep_time(&to, &entry.metadata()?)?;
        }
    }
    fs::set_permissions(to, metadata.permissions())?;
    keep_time(to, &metadata)
}

fn keep_time(path: &Path, original: &fs::Metadata) -> io::Result<()> {
    File::open(path)?.set_times(FileTimes::new().set_modified(original.modified()?))
}
