//! Searches the sandbox's files for credentials. Runs in a short-lived child of init.
//!
//! Programs may still be running and changing things, so each entry is pinned with `O_PATH` before
//! it is looked at: nothing can then turn into a FIFO, a device or a link out of the tree.

use std::collections::HashMap;
use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, Stat, StatxFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags};

use crate::credential::{FilePart, FileReport, FileScanner, Scan, Secret, Secrets};

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Each level holds a descriptor.
const MAX_DEPTH: usize = 256;

/// The kernel's limit on an attribute, and on a list of their names.
const MAX_ATTRIBUTE: usize = 64 << 10;

/// Something that programs can write to: a tmpfs, or the upper layer of an overlay. Never a FUSE
/// mount, but what backs it. Mounts below it are not entered.
pub struct Tree<'a> {
    pub folder: BorrowedFd<'a>,
    /// Where programs see it.
    pub path: &'a Path,
}

/// Reports each credential in `trees` and in open deleted files, and whatever could not be read.
pub fn scan(secrets: Vec<Secret>, trees: &[Tree], report: &mut dyn FnMut(FileReport)) {
    let secrets: Secrets = secrets.into_iter().collect();
    let deadline = Instant::now() + TIME_LIMIT;
    let files = FileScanner::new(&secrets, deadline);
    let mut walk = Walk { secrets, files, deadline, shared: HashMap::new(), report };
    for tree in trees {
        let walked = walk.folder(tree.folder, tree.path, 0);
        walk.failed(tree.path, walked);
    }
    let walked = walk.deleted_files();
    walk.failed(Path::new("/proc"), walked);
}

struct Walk<'a> {
    secrets: Secrets,
    files: FileScanner,
    deadline: Instant,
    /// By device and inode, files that can be reached more than once.
    shared: HashMap<(u64, u64), Scan>,
    report: &'a mut dyn FnMut(FileReport),
}

impl Walk<'_> {
    fn folder(&mut self, folder: BorrowedFd, path: &Path, depth: usize) -> io::Result<()> {
        if depth > MAX_DEPTH {
            return Err(io::Error::other("it lies more than 256 folders deep"));
        }
        let opened = reopen(folder, OFlags::DIRECTORY)?;
        self.attributes(&opened, path);
        for entry in Dir::new(opened)? {
            let entry = entry?;
            let name = entry.file_name();
            if Instant::now() > self.deadline {
                return Err(io::Error::other("the scan ran out of time"));
            }
            if name != c"." && name != c".." {
                let path = path.join(OsStr::from_bytes(name.to_bytes()));
                let visited = self.entry(folder, name, &path, depth);
                self.failed(&path, visited);
            }
        }
        Ok(())
    }

    fn entry(&mut self, folder: BorrowedFd, name: &CStr, path: &Path, depth: usize) -> io::Result<()> {
        self.tell(path, FilePart::Name, self.secrets.scan(name.to_bytes()));
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let pinned = match rustix::fs::openat2(folder, name, flags, Mode::empty(), ResolveFlags::NO_XDEV) {
            Err(Errno::XDEV) => return Ok(()),
            pinned => pinned?,
        };
        let stat = rustix::fs::fstat(&pinned)?;
        match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => self.folder(pinned.as_fd(), path, depth + 1)?,
            FileType::RegularFile => {
                let part = FilePart::Content { mode: stat.st_mode };
                self.file(pinned.as_fd(), &stat, path, part)?;
            }
            FileType::Symlink => {
                let target = rustix::fs::readlinkat(&pinned, c"", Vec::new())?;
                self.tell(path, FilePart::LinkTarget, self.secrets.scan(target.to_bytes()));
            }
            _ => {}
        }
        Ok(())
    }

    fn file(&mut self, pinned: BorrowedFd, stat: &Stat, path: &Path, part: FilePart) -> io::Result<()> {
        let identity = (stat.st_dev, stat.st_ino);
        let scan = match self.shared.get(&identity) {
            Some(scan) => scan.clone(),
            None => {
                let file = reopen(pinned, OFlags::NONBLOCK)?;
                self.attributes(&file, path);
                self.files.scan(&File::from(file))
            }
        };
        if stat.st_nlink != 1 {
            self.shared.insert(identity, scan.clone());
        }
        self.tell(path, part, scan);
        Ok(())
    }

    fn attributes(&mut self, file: &OwnedFd, path: &Path) {
        if rustix::fs::flistxattr(file, &mut [0_u8; 0]).unwrap_or(0) == 0 {
            return;
        }
        let (mut names, mut value) = (vec![0_u8; MAX_ATTRIBUTE], vec![0_u8; MAX_ATTRIBUTE]);
        let len = rustix::fs::flistxattr(file, &mut names[..]).unwrap_or(0);
        let mut scan = self.secrets.scan(&names[..len]);
        for name in names[..len].split(|&byte| byte == 0) {
            let len = rustix::fs::fgetxattr(file, name, &mut value[..]).unwrap_or(0);
            scan.merge(self.secrets.scan(&value[..len]));
        }
        self.tell(path, FilePart::Attributes, scan);
    }

    fn deleted_files(&mut self) -> io::Result<()> {
        let own = rustix::process::getpid();
        let fuse = fuse_devices()?;
        let entries = fs::read_dir("/proc")?.flatten();
        let pids = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
        for pid in pids.filter(|&pid| pid != own && !pid.is_init()) {
            let process = PathBuf::from(format!("/proc/{}", pid.as_raw_nonzero()));
            let visited = each_open_file(pid, &process, |file| self.if_deleted(file, &fuse));
            self.failed(&process, visited);
        }
        Ok(())
    }

    fn if_deleted(&mut self, pinned: OwnedFd, fuse: &[String]) -> io::Result<()> {
        let link = fs::read_link(through_proc(pinned.as_fd()))?;
        let link = link.as_os_str().as_bytes();
        // A memfd is memory. What is written through FUSE is scanned on its way.
        let Some(path) = link.strip_suffix(b" (deleted)").filter(|path| !path.starts_with(b"/memfd:")) else {
            return Ok(());
        };
        let cached = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        let device = rustix::fs::statx(&pinned, c"", cached, StatxFlags::empty())?;
        if fuse.contains(&format!("{}:{}", device.stx_dev_major, device.stx_dev_minor)) {
            return Ok(());
        }
        let stat = rustix::fs::fstat(&pinned)?;
        if FileType::from_raw_mode(stat.st_mode).is_file() && stat.st_nlink == 0 {
            let path = Path::new(OsStr::from_bytes(path));
            let scanned = self.file(pinned.as_fd(), &stat, path, FilePart::DeletedContent { mode: stat.st_mode });
            self.failed(path, scanned);
        }
        Ok(())
    }

    fn tell(&mut self, path: &Path, part: FilePart, scan: Scan) {
        if !scan.is_clean() {
            (self.report)(FileReport { path: path.as_os_str().as_bytes().into(), part, scan });
        }
    }

    /// What has vanished meanwhile holds nothing; any other failure must not pass for clean.
    fn failed(&mut self, path: &Path, outcome: io::Result<()>) {
        if let Err(error) = outcome
            && !matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::SRCH))
        {
            let scan = Scan { found: Vec::new(), incomplete: Some(error.to_string()) };
            self.tell(path, FilePart::Attributes, scan);
        }
    }
}

fn each_open_file(pid: Pid, process: &Path, mut visit: impl FnMut(OwnedFd) -> io::Result<()>) -> io::Result<()> {
    let listed = fs::read_dir(process.join("fd")).and_then(|mut entries| {
        entries.try_for_each(|entry| {
            match rustix::fs::open(entry?.path(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
                Ok(pinned) => visit(pinned),
                Err(error @ Errno::ACCESS) => Err(error.into()),
                // Closed meanwhile, or not a file at all.
                Err(_) => Ok(()),
            }
        })
    });
    if !listed.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        return listed;
    }
    // A process that is not dumpable hides that folder, but its descriptors can still be copied.
    let status = fs::read(process.join("status"))?;
    let status = String::from_utf8_lossy(&status);
    let slots = status.lines().find_map(|line| line.strip_prefix("FDSize:")?.trim().parse().ok());
    let handle = rustix::process::pidfd_open(pid, PidfdFlags::empty())?;
    for number in 0..slots.unwrap_or(0) {
        match rustix::process::pidfd_getfd(&handle, number, PidfdGetfdFlags::empty()) {
            Ok(copy) => visit(copy)?,
            Err(Errno::BADF) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// As `major:minor`.
fn fuse_devices() -> io::Result<Vec<String>> {
    let mounts = fs::read("/proc/self/mountinfo")?;
    let mounts = String::from_utf8_lossy(&mounts);
    let fuse = mounts.lines().filter(|line| line.contains(" - fuse"));
    Ok(fuse.filter_map(|line| line.split(' ').nth(2)).map(String::from).collect())
}

fn through_proc(file: BorrowedFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Opens for reading, without changing the access time where that is permitted.
fn reopen(pinned: BorrowedFd, flags: OFlags) -> io::Result<OwnedFd> {
    let open = |flags| rustix::fs::open(through_proc(pinned), flags | OFlags::CLOEXEC, Mode::empty());
    Ok(open(flags | OFlags::NOATIME).or_else(|_| open(flags))?)
}
