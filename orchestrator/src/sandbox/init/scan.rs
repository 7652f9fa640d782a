//! Searches the sandbox's files for credentials. Runs in a short-lived child of init, unless they
//! are few and small.
//!
//! Programs may still be running and changing things, so each entry is pinned with `O_PATH` before
//! it is looked at: nothing can then turn into a FIFO, a device or a link out of the tree.

mod inputs;
mod selection;
mod sources;

use std::collections::HashMap;
use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, Stat, StatxFlags};
use rustix::io::Errno;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::copies::Originals;
use super::errand::Answer;
use super::layers::fd_path;
use super::procfs;
use super::root::Changes;
use crate::scan::{FilePart, FileReport, FileScanner, Scan, Secret, Secrets, Stamp};
pub(super) use inputs::Inputs;
use selection::Access;
pub use selection::Selection;
use sources::{each_open_file, fuse_devices, writable_tmpfs_mounts};

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Each level holds a descriptor.
const MAX_DEPTH: usize = 256;

/// The kernel's limit on an attribute, and on a list of their names.
const MAX_ATTRIBUTE: usize = 64 << 10;

/// Each holds a path of up to 64 KiB.
const MAX_REPORTS: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScanRequest {
    pub secrets: Vec<Secret>,
    /// By path, what earlier scopes were told. Only what is new since then is reported.
    pub seen: HashMap<Vec<u8>, Seen>,
    /// `None` is every file that a program can have changed.
    pub only: Option<Selection>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seen {
    pub stamp: Stamp,
    pub scan: Scan,
}

/// Answers with a [`FileReport`] for each credential in a file, and for whatever could not be read.
///
/// `uppers` are the upper layers of the writable overlays, with the paths at which programs see
/// them: walking an overlay itself would read the whole image.
pub(super) fn run(
    request: &ScanRequest,
    secrets: Secrets,
    Changes { uppers, originals }: &Changes,
    inputs: Inputs,
    answer: &Answer,
) -> io::Result<()> {
    let deadline = Instant::now() + TIME_LIMIT;
    let files = FileScanner::new(&secrets, deadline);
    let mut walk = Walk {
        originals,
        seen: &request.seen,
        access: Access::Unknown,
        secrets,
        files,
        deadline,
        inputs,
        shared: HashMap::new(),
        reports: Vec::new(),
    };
    if let Some(selection) = &request.only {
        walk.selection(selection);
    } else {
        for (path, folder) in writable_tmpfs_mounts()?.iter().chain(uppers) {
            let walked = walk.folder(folder.as_fd(), path, 0);
            walk.failed(path, walked);
        }
        walk.deleted_files()?;
    }
    walk.reports.iter().try_for_each(|report| answer.item(report))
}

struct Walk<'a> {
    originals: &'a Originals,
    seen: &'a HashMap<Vec<u8>, Seen>,
    /// How the files that are being visited came to be changed.
    access: Access,
    secrets: Secrets,
    files: FileScanner,
    deadline: Instant,
    inputs: Inputs,
    /// By device and inode, files that can be reached more than once.
    shared: HashMap<(u64, u64), Scan>,
    reports: Vec<FileReport>,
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

    fn entry(
        &mut self,
        folder: BorrowedFd,
        name: &CStr,
        path: &Path,
        depth: usize,
    ) -> io::Result<()> {
        self.tell(path, FilePart::Name, self.secrets.scan(name.to_bytes()));
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let pinned =
            match rustix::fs::openat2(folder, name, flags, Mode::empty(), ResolveFlags::NO_XDEV) {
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

    fn file(
        &mut self,
        pinned: BorrowedFd,
        stat: &Stat,
        path: &Path,
        part: FilePart,
    ) -> io::Result<()> {
        let (identity, stamp) = ((stat.st_dev, stat.st_ino), selection::stamp(stat));
        if let Some(seen) = self.seen.get(path.as_os_str().as_bytes()) {
            if seen.stamp != stamp {
                let file = File::from(reopen(pinned, OFlags::NONBLOCK)?);
                let news = self.news(&file, seen, stamp);
                self.report(path, part, news, Some(stamp));
            }
            return Ok(());
        }
        let mut scan = match self.shared.get(&identity) {
            Some(scan) => scan.clone(),
            None => {
                let file = reopen(pinned, OFlags::NONBLOCK)?;
                self.attributes(&file, path);
                let file = File::from(file);
                let is_brotli = path.extension().is_some_and(|extension| extension == "br");
                match (self.originals.is_unchanged(stat, &file), is_brotli) {
                    (true, _) => Scan::default(),
                    (false, true) => self.files.scan_as_brotli(&file),
                    (false, false) => self.files.scan(&file),
                }
            }
        };
        // A repository may well have a 7z file among its fixtures, which is older than any key.
        if self.inputs.include(stat) && Instant::now() <= self.deadline {
            scan.incomplete = None;
        }
        if stat.st_nlink != 1 {
            self.shared.insert(identity, scan.clone());
        }
        // A file that stays open will be scanned again, and then only from here on.
        if !scan.is_clean() || matches!(self.access, Access::HeldOpen { .. }) {
            self.report(path, part, scan, Some(stamp));
        }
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
        let pids = procfs::numbered("/proc")?.filter_map(Pid::from_raw);
        for pid in pids.filter(|&pid| pid != own && !pid.is_init()) {
            let process = PathBuf::from(format!("/proc/{}", pid.as_raw_nonzero()));
            let visited = each_open_file(pid, &process, |file| self.if_deleted(file, &fuse));
            self.failed(&process, visited);
        }
        Ok(())
    }

    fn if_deleted(&mut self, pinned: OwnedFd, fuse: &[String]) -> io::Result<()> {
        let link = fs::read_link(fd_path(pinned.as_fd()))?;
        let link = link.as_os_str().as_bytes();
        // A memfd is memory. What is written through FUSE is scanned on its way.
        let Some(path) =
            link.strip_suffix(b" (deleted)").filter(|path| !path.starts_with(b"/memfd:"))
        else {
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
            let scanned = self.file(
                pinned.as_fd(),
                &stat,
                path,
                FilePart::DeletedContent { mode: stat.st_mode },
            );
            self.failed(path, scanned);
        }
        Ok(())
    }

    fn tell(&mut self, path: &Path, part: FilePart, scan: Scan) {
        if !scan.is_clean() {
            self.report(path, part, scan, None);
        }
    }

    fn report(&mut self, path: &Path, part: FilePart, scan: Scan, stamp: Option<Stamp>) {
        if self.reports.len() > MAX_REPORTS {
            return;
        }
        self.reports.push(if self.reports.len() < MAX_REPORTS {
            FileReport { path: path.as_os_str().as_bytes().into(), part, scan, stamp }
        } else {
            FileReport {
                path: "/".into(),
                part: FilePart::Unread,
                scan: unread("over 1,000 files have something to report"),
                stamp: None,
            }
        });
    }

    /// What has vanished meanwhile holds nothing; any other failure must not pass for clean.
    fn failed(&mut self, path: &Path, outcome: io::Result<()>) {
        if let Err(error) = outcome
            && !matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::SRCH))
        {
            self.tell(path, FilePart::Unread, unread(error));
        }
    }
}

fn unread(reason: impl ToString) -> Scan {
    Scan { found: Vec::new(), incomplete: Some(reason.to_string()) }
}

/// Opens for reading, without changing the access time where that is permitted.
fn reopen(pinned: BorrowedFd, flags: OFlags) -> io::Result<OwnedFd> {
    let open = |flags| rustix::fs::open(fd_path(pinned), flags | OFlags::CLOEXEC, Mode::empty());
    Ok(open(flags | OFlags::NOATIME).or_else(|_| open(flags))?)
}
