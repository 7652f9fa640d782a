//! Scans only the files that one scope changed, and tells what is new in a file that was seen before.
//!
//! A suite has thousands of scopes, and a walk of every file after each would cost more than its tests.

use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, Stat};
use serde::{Deserialize, Serialize};

use super::{Seen, Walk};
use crate::sandbox::init::procfs;
use crate::scan::{Scan, Stamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selection {
    /// Opened for writing, or given a new name. In bytes, since serde refuses a path that is not UTF-8.
    pub paths: Vec<Vec<u8>>,
    /// Also the files that these processes have open for writing, such as a log.
    pub holders: Vec<i32>,
}

/// Init may search this many files of this size itself.
const FEW_FILES: usize = 8;
const SMALL_BYTES: u64 = 64 << 10;

impl Selection {
    /// Whether it is no more than a few small files.
    ///
    /// A look at a file behind the file layer could hold init up, so there it must be none at all.
    pub fn is_small(&self, has_file_layer: bool) -> bool {
        let is_device = |path: &Path| path.starts_with("/dev") && !path.starts_with("/dev/shm");
        let opened = self.paths.iter().filter(|path| *path != b"/dev/null");
        let opened = opened.map(|path| PathBuf::from(OsStr::from_bytes(path)));
        let held = self.holders.iter().flat_map(|&pid| writable_names(pid));
        let mut files = opened.chain(held.map(|(path, _)| path).filter(|path| !is_device(path)));
        let is_small = |path: PathBuf| match path.symlink_metadata() {
            Ok(file) => file.is_file() && file.len() <= SMALL_BYTES,
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        let most = if has_file_layer { 0 } else { FEW_FILES };
        files.by_ref().take(most).all(is_small) && files.next().is_none()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Unknown,
    Opened,
    HeldOpen { appends: bool },
}

pub(super) fn stamp(file: &Stat) -> Stamp {
    Stamp { size: file.st_size as u64, changed: (file.st_ctime, file.st_ctime_nsec as i64) }
}

impl Walk<'_> {
    pub(super) fn selection(&mut self, selection: &Selection) {
        let mut visited = Vec::new();
        for &pid in &selection.holders {
            for (path, appends) in open_for_writing(pid) {
                if !visited.contains(&path) {
                    self.visit(&path, Access::HeldOpen { appends });
                    visited.push(path);
                }
            }
        }
        for path in &selection.paths {
            let path = Path::new(OsStr::from_bytes(path));
            let real = fs::canonicalize(path).ok();
            // A link was either made or written through.
            if path.is_symlink() {
                self.visit(path, Access::Opened);
            }
            if let Some(real) = real.filter(|real| !visited.contains(real)) {
                self.visit(&real, Access::Opened);
            }
        }
    }

    fn visit(&mut self, path: &Path, access: Access) {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return;
        };
        if path.starts_with("/proc") || path.starts_with("/sys") {
            return;
        }
        self.access = access;
        let visited = || {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let folder = rustix::fs::openat2(
                CWD,
                folder,
                flags,
                Mode::empty(),
                ResolveFlags::NO_MAGICLINKS,
            )?;
            io::Result::Ok((folder, CString::new(name.as_bytes())?))
        };
        let visited =
            visited().and_then(|(folder, name)| self.entry(folder.as_fd(), &name, path, 0));
        self.failed(path, visited);
    }

    /// What a changed file holds that an earlier scope has not answered for.
    pub(super) fn news(&mut self, file: &File, seen: &Seen, now: Stamp) -> Scan {
        let has_grown = now.size > seen.stamp.size;
        let mut appended = self.files.scan_part(file, seen.stamp.size..now.size);
        if has_grown && self.access == (Access::HeldOpen { appends: true }) {
            return appended;
        }
        let mut whole = self.files.scan(file);
        let was_rewritten =
            now.size < seen.stamp.size || !has_grown && self.access == Access::Opened;
        if !was_rewritten {
            whole.found.retain(|found| !seen.scan.holds(&found.name));
            whole.incomplete.take_if(|_| seen.scan.incomplete.is_some());
            // A part of a compressed file cannot be read by itself.
            appended.incomplete = None;
            whole.merge(appended);
        }
        whole
    }
}

/// The regular files with a name that a process can write to, and whether it only appends to each.
fn open_for_writing(pid: i32) -> impl Iterator<Item = (PathBuf, bool)> {
    // By its name, since the descriptor may lead through the file layer.
    writable_names(pid).filter(|(path, _)| path.symlink_metadata().is_ok_and(|it| it.is_file()))
}

/// As [`open_for_writing`], but with devices and FIFOs, since only `/proc` is asked.
fn writable_names(pid: i32) -> impl Iterator<Item = (PathBuf, bool)> {
    let has_name = |path: &PathBuf| {
        path.is_absolute() && !path.as_os_str().as_bytes().ends_with(b" (deleted)")
    };
    let describe = move |fd: i32| {
        let path = fs::read_link(format!("/proc/{pid}/fd/{fd}")).ok().filter(has_name)?;
        let details = fs::read_to_string(format!("/proc/{pid}/fdinfo/{fd}")).ok()?;
        let flags = details.lines().find_map(|line| line.strip_prefix("flags:"))?;
        let flags = OFlags::from_bits_retain(u32::from_str_radix(flags.trim(), 8).ok()?);
        let is_written = flags.intersects(OFlags::WRONLY | OFlags::RDWR);
        is_written.then_some((path, flags.contains(OFlags::APPEND)))
    };
    let descriptors: Vec<_> =
        procfs::numbered(&format!("/proc/{pid}/fd")).into_iter().flatten().collect();
    descriptors.into_iter().filter_map(describe)
}
