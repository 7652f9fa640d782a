//! `manifest.jsonl`: every file that a run wrote.
//!
//! backlot deletes nothing that a manifest does not list. A lock on the file marks the folder as in
//! use, and the kernel lifts it however backlot ends.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::error::{During, Error, Result};

pub(super) const MANIFEST: &str = "manifest.jsonl";
/// Each further line is a path from the run's folder, as a JSON string.
const HEADER: &str = "{\"schema\":\"backlot.manifest.v1\"}\n";

/// Holds the folder's lock.
pub(super) struct Manifest {
    folder: PathBuf,
    file: File,
}

impl Manifest {
    /// Returns the manifest and the paths that it lists.
    pub fn lock(folder: &Path, create: bool) -> Result<(Self, Vec<PathBuf>)> {
        let path = folder.join(MANIFEST);
        let mut flags = OFlags::RDWR | OFlags::APPEND | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        flags.set(OFlags::CREATE, create);
        let opened = rustix::fs::open(&path, flags, Mode::from_raw_mode(0o666));
        let mut file = File::from(opened.map_err(io::Error::from).during("open", &path)?);
        // Some network file systems have no locks, which is no reason to write no results.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::Busy(folder.to_owned()));
        }
        let mut text = String::new();
        let is_text = path.is_file() && file.read_to_string(&mut text).is_ok();
        if !is_text || !(text.is_empty() || text.starts_with(HEADER)) {
            return Err(Error::InTheWay(path));
        }
        let listed = text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        Ok((Self { folder: folder.to_owned(), file }, listed))
    }

    pub fn restart(&mut self) -> Result<()> {
        let written = self.file.set_len(0).and_then(|()| self.file.write_all(HEADER.as_bytes()));
        written.during("write", &self.folder.join(MANIFEST))
    }

    /// To be called before the files are made, so that a killed run leaves none unlisted.
    pub fn add(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        let line = |path: &Path| format!("{}\n", serde_json::Value::from(path.to_string_lossy()));
        let lines: String = paths.into_iter().map(|path| line(path.as_ref())).collect();
        self.file.write_all(lines.as_bytes()).during("write", &self.folder.join(MANIFEST))
    }

    /// Removes regular files, and the folders that they leave empty.
    pub fn remove(&self, paths: &[PathBuf]) -> Result<()> {
        for path in paths {
            if size_beneath(&self.folder, path).is_some() {
                unlink(&self.folder, path, AtFlags::empty())
                    .during("remove", &self.folder.join(path))?;
            }
        }
        let parents: BTreeSet<&Path> =
            paths.iter().flat_map(|path| path.ancestors().skip(1)).collect();
        for parent in parents.into_iter().rev() {
            // One that holds somebody else's file stays.
            let _ = unlink(&self.folder, parent, AtFlags::REMOVEDIR);
        }
        Ok(())
    }
}

/// The size of a regular file that is reached without following a link.
pub(super) fn size_beneath(folder: &Path, path: &Path) -> Option<u64> {
    let (parent, name) = parent_beneath(folder, path).ok()?;
    let found = rustix::fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
    FileType::from_raw_mode(found.st_mode).is_file().then(|| found.st_size.unsigned_abs())
}

/// Opens a regular file that is reached without following a link.
pub(super) fn open_beneath(folder: &Path, path: &Path) -> io::Result<File> {
    let (parent, name) = parent_beneath(folder, path)?;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(parent, name, flags, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

fn unlink(folder: &Path, path: &Path, flags: AtFlags) -> io::Result<()> {
    let (parent, name) = parent_beneath(folder, path)?;
    Ok(rustix::fs::unlinkat(parent, name, flags)?)
}

/// A stored run may come from anywhere, so its paths may not leave it.
fn parent_beneath<'a>(folder: &Path, path: &'a Path) -> io::Result<(OwnedFd, &'a std::ffi::OsStr)> {
    let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
    let mut names = path.iter();
    let name = names.next_back().filter(|_| stays_inside).ok_or(Errno::INVAL)?;
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let mut parent = rustix::fs::open(folder, flags, Mode::empty())?;
    for name in names {
        parent = rustix::fs::openat(parent, name, flags | OFlags::NOFOLLOW, Mode::empty())?;
    }
    Ok((parent, name))
}
