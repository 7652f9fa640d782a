//! Copies of host folders, for kernels whose overlays cannot stand in for a disk.

use std::collections::{HashMap, HashSet};
use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat, Timespec, Timestamps};
use rustix::io::Errno;
use sha2::{Digest, Sha256};

use super::layers::{Layer, fd_path};

pub(super) const PAGE: u64 = 4096;

/// A file's device and inode.
type Identity = (u64, u64);

/// The room that a copy of `source` takes in a tmpfs, counting a page more for each entry, or `None`
/// if that is above `limit`. What `top` hides does not count.
pub(super) fn size_within(source: &Layer, top: &Layer, limit: u64) -> io::Result<Option<u64>> {
    let (mut total, mut linked) = (0_u64, HashSet::new());
    let fits = all_below(source.as_fd(), Some(top.as_fd()), &mut |stat| {
        let is_new = stat.st_nlink == 1 || linked.insert(identity(stat));
        let content = if is_new && kind(stat).is_file() { length(stat) } else { 0 };
        total = total.saturating_add(content.next_multiple_of(PAGE) + PAGE);
        total <= limit
    })?;
    Ok(fits.then_some(total))
}

/// Whether everyone may read and execute all of `source` as its owner may.
pub(super) fn is_public(source: &Layer, top: &Layer) -> io::Result<bool> {
    let mut is_public = |stat: &Stat| (stat.st_mode >> 6) & 0o5 == stat.st_mode & 0o5;
    Ok(is_public(&fs::fstat(source)?)
        && all_below(source.as_fd(), Some(top.as_fd()), &mut is_public)?)
}

/// Whether `holds` for each entry below `folder` that `top` does not hide. Stops at the first no.
fn all_below(
    folder: BorrowedFd,
    top: Option<BorrowedFd>,
    holds: &mut impl FnMut(&Stat) -> bool,
) -> io::Result<bool> {
    for entry in entries(folder)? {
        let Pinned { name, fd, stat } = entry?;
        let above = top.and_then(|top| pin(top, &name).ok());
        if above.as_ref().is_some_and(|above| !kind(&above.stat).is_dir()) {
            continue;
        }
        let above = above.as_ref().map(|above| above.fd.as_fd());
        if !holds(&stat) || (kind(&stat).is_dir() && !all_below(fd.as_fd(), above, holds)?) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The digests of the copied files. The scan for credentials passes over a file that still has its
/// own, as it does over an overlay's lower layer. Times would miss a write through a mapping.
#[derive(Default)]
pub(super) struct Originals(HashMap<Identity, (u64, [u8; 32])>);

impl Originals {
    pub fn is_unchanged(&self, stat: &Stat, file: &File) -> bool {
        self.0.get(&identity(stat)).is_some_and(|(size, original)| {
            *size == length(stat)
                && digest(file, *size, io::sink()).is_ok_and(|now| now == *original)
        })
    }

    /// Turns `top` into what an overlay of it over `source` would show.
    pub fn copy_under(&mut self, top: &Layer, source: &Layer) -> io::Result<()> {
        let whiteouts = whiteouts_below(top)?;
        let mut copier = Copier { originals: self, top, linked: HashMap::new() };
        copier.folder(source.as_fd(), top.as_fd(), Path::new(""))?;
        whiteouts.iter().try_for_each(std::fs::remove_file)
    }
}

fn whiteouts_below(top: &Layer) -> io::Result<Vec<PathBuf>> {
    let mut whiteouts = Vec::new();
    let mut pending = vec![fd_path(top)];
    while let Some(folder) = pending.pop() {
        for entry in std::fs::read_dir(folder)? {
            let path = entry?.path();
            match kind(&fs::lstat(&path)?) {
                FileType::Directory => pending.push(path),
                FileType::CharacterDevice => whiteouts.push(path),
                _ => {}
            }
        }
    }
    Ok(whiteouts)
}

struct Copier<'a> {
    originals: &'a mut Originals,
    top: &'a Layer,
    /// Where below `top` each file with several names was first copied to.
    linked: HashMap<Identity, PathBuf>,
}

impl Copier<'_> {
    fn folder(&mut self, from: BorrowedFd, to: BorrowedFd, path: &Path) -> io::Result<()> {
        for entry in entries(from)? {
            let entry = entry?;
            let path = path.join(std::ffi::OsStr::from_bytes(entry.name.to_bytes()));
            match pin(to, &entry.name) {
                Err(Errno::NOENT) => self.entry(&entry, to, path)?,
                Err(error) => return Err(error.into()),
                Ok(above) if kind(&above.stat).is_dir() && kind(&entry.stat).is_dir() => {
                    self.folder(entry.fd.as_fd(), above.fd.as_fd(), &path)?;
                }
                Ok(_) => {}
            }
        }
        Ok(())
    }

    fn entry(&mut self, entry: &Pinned, to: BorrowedFd, path: PathBuf) -> io::Result<()> {
        let Pinned { name, fd, stat } = entry;
        match kind(stat) {
            FileType::Directory => {
                fs::mkdirat(to, name, Mode::from_raw_mode(stat.st_mode))?;
                self.folder(fd.as_fd(), pin(to, name)?.fd.as_fd(), &path)?;
            }
            FileType::Symlink => fs::symlinkat(fs::readlinkat(fd, c"", Vec::new())?, to, name)?,
            FileType::RegularFile => match self.linked.get(&identity(stat)) {
                Some(first) => fs::linkat(self.top, first, to, name, AtFlags::empty())?,
                None => {
                    self.file(entry, to)?;
                    self.linked.extend((stat.st_nlink > 1).then_some((identity(stat), path)));
                }
            },
            // Sockets, FIFOs and devices lead nowhere in an overlay either.
            _ => return Ok(()),
        }
        let modified = Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as _ };
        let times = Timestamps { last_access: modified, last_modification: modified };
        Ok(fs::utimensat(to, name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    fn file(&mut self, Pinned { name, fd, stat }: &Pinned, to: BorrowedFd) -> io::Result<()> {
        let create = |mode| {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            fs::openat(to, name, flags, Mode::from_raw_mode(mode)).map(File::from)
        };
        let source = match File::open(fd_path(fd)) {
            // It stays what it is in an overlay: there, and unreadable.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Ok(create(0).map(drop)?);
            }
            source => source?,
        };
        let copy = create(stat.st_mode)?;
        let digest = digest(&source, length(stat), &copy)?;
        let copied = fs::fstat(&copy)?;
        self.originals.0.insert(identity(&copied), (length(&copied), digest));
        Ok(())
    }
}

/// The digest of the first `size` bytes of `file`, which also go to `output`.
fn digest(file: &File, size: u64, mut output: impl Write) -> io::Result<[u8; 32]> {
    let (mut hasher, mut offset) = (Sha256::new(), 0);
    let mut buffer = vec![0; size.min(128 << 10) as usize];
    while offset < size {
        let count = file.read_at(&mut buffer, offset)?;
        if count == 0 {
            break;
        }
        hasher.update(&buffer[..count]);
        output.write_all(&buffer[..count])?;
        offset += count as u64;
    }
    Ok(hasher.finalize().into())
}

/// An entry of a folder, held open so that it cannot turn into a link out of the tree.
struct Pinned {
    name: std::ffi::CString,
    fd: OwnedFd,
    stat: Stat,
}

fn pin(folder: BorrowedFd, name: &CStr) -> rustix::io::Result<Pinned> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let fd = fs::openat(folder, name, flags, Mode::empty())?;
    Ok(Pinned { name: name.to_owned(), stat: fs::fstat(&fd)?, fd })
}

/// Leaves out what may not be looked at, and what an editor or a build has removed meanwhile.
fn entries(folder: BorrowedFd) -> io::Result<impl Iterator<Item = io::Result<Pinned>>> {
    let listing = match fs::openat(folder, c".", OFlags::CLOEXEC, Mode::empty()) {
        Err(Errno::ACCESS | Errno::NOENT) => None,
        opened => Some(Dir::new(opened?)?),
    };
    Ok(listing.into_iter().flatten().filter_map(move |entry| {
        let pinned = entry.and_then(|entry| match entry.file_name().to_bytes() {
            b"." | b".." => Err(Errno::NOENT),
            _ => pin(folder, entry.file_name()),
        });
        match pinned {
            Err(Errno::ACCESS | Errno::NOENT) => None,
            pinned => Some(pinned.map_err(io::Error::from)),
        }
    }))
}

fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

fn identity(stat: &Stat) -> Identity {
    (stat.st_dev, stat.st_ino)
}

fn length(stat: &Stat) -> u64 {
    stat.st_size.cast_unsigned()
}
