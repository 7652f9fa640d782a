//! Tells backlot who opens a file that may hold a credential.
//!
//! A process stops before and after each `open`, and the descriptor that it got says which file it
//! was. So a refused `open` is no read, and neither a link nor a nested mount hides one.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use libc::c_long;
use nix::unistd::Pid;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Statx, StatxFlags};

use super::layers::fd_path;
use super::{procfs, sockets};
use crate::model::PathGlob;
use crate::sandbox::protocol::Notice;
use crate::sandbox::sys;

/// The calls that open a file, each with the argument that holds its flags, unless memory does.
pub(super) const OPEN_CALLS: &[(c_long, Option<u32>)] = &[
    (libc::SYS_openat, Some(2)),
    (libc::SYS_openat2, None),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Some(1)),
];

/// The content of a larger file is not sent along.
const MOST_CONTENT_BYTES: u64 = 1 << 20;
/// Bounds what is remembered of one process. Beyond it, reads are reported again.
const MOST_REMEMBERED: usize = 256;

type Device = (u32, u32);
/// A device and an inode.
type FileId = (Device, u64);
/// A file, with its size and the time of its last change.
type Version = (FileId, u64, i64, u32);

#[derive(Default)]
pub(super) struct ReadWatch {
    /// The globs as they were asked for.
    asked: HashSet<String>,
    paths: HashSet<PathBuf>,
    globs: Vec<PathGlob>,
    /// Every file that has been at a watched path, so that another name for it changes nothing.
    files: HashSet<FileId>,
    /// Init must not read from the file layer, whose server may be holding a fault.
    file_layers: HashSet<Device>,
    /// The threads that are inside an `open`.
    opening: HashSet<Pid>,
    /// By process, for its current program.
    reported: HashMap<Pid, HashSet<Version>>,
    /// Until then, no program can have inherited a watched file.
    has_seen_a_read: bool,
}

impl ReadWatch {
    /// `covered` are the folders that the file layer is mounted on.
    pub fn watch(&mut self, globs: &[String], covered: &[PathBuf]) {
        if globs.is_empty() {
            return;
        }
        self.file_layers.extend(covered.iter().filter_map(|it| Some(id(&status(it).ok()?).0)));
        let new = globs.iter().filter(|glob| self.asked.insert((*glob).clone()));
        for glob in new.filter_map(|glob| PathGlob::new(glob).ok()) {
            match glob.literal() {
                Some(path) => _ = self.paths.insert(path),
                None => self.globs.push(glob),
            }
        }
        let uncovered =
            self.paths.iter().filter(|path| !covered.iter().any(|root| path.starts_with(root)));
        self.files.extend(uncovered.filter_map(|path| file_at(path)));
    }

    /// Call it when the filter has stopped a thread.
    pub fn before_call(&mut self, thread: Pid) {
        let may_read = |call: sys::Call| {
            let is_write_only = |index| call.arguments[index as usize] & libc::O_WRONLY as u64 != 0;
            let mut calls = OPEN_CALLS.iter();
            calls.any(|&(number, flags)| number == call.number && !flags.is_some_and(is_write_only))
        };
        if !self.asked.is_empty() && sys::filtered_call(thread).is_some_and(may_read) {
            self.opening.insert(thread);
        }
    }

    /// Whether the thread must stop again when its call returns.
    pub fn awaits(&self, thread: Pid) -> bool {
        self.opening.contains(&thread)
    }

    /// Call it when a thread has stopped at the edge of a system call.
    pub fn after_call(&mut self, thread: Pid, process: Pid) -> Option<Notice> {
        self.opening.take(&thread)?;
        let descriptor = i32::try_from(sys::call_result(thread)?).ok().filter(|it| *it >= 0)?;
        self.look_at(thread, process, descriptor)
    }

    /// A program that starts with the file open, as in `wc < key`, reads it too.
    pub fn after_exec(&mut self, process: Pid) -> Vec<Notice> {
        self.reported.remove(&process);
        if !self.has_seen_a_read {
            return Vec::new();
        }
        let descriptors = procfs::numbered(&format!("/proc/{process}/fd")).into_iter().flatten();
        descriptors.filter_map(|descriptor| self.look_at(process, process, descriptor)).collect()
    }

    pub fn forget(&mut self, thread: Pid) {
        self.opening.remove(&thread);
        self.reported.remove(&thread);
    }

    fn look_at(&mut self, thread: Pid, process: Pid, descriptor: i32) -> Option<Notice> {
        let pid = process.as_raw();
        let mut link = PathBuf::from(format!("/proc/{thread}/fd/{descriptor}"));
        let borrowed: OwnedFd;
        let file = match status(&link) {
            // The process has made itself undumpable, as ssh-agent and codex do.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let Some(copy) = sockets::borrow(process, descriptor) else {
                    let is_still_stopped = sys::call_result(thread).is_some();
                    return is_still_stopped.then_some(Notice::ReadsHidden { pid });
                };
                borrowed = copy;
                link = fd_path(&borrowed);
                status(&link).ok()?
            }
            other => other.ok()?,
        };
        if FileType::from_raw_mode(file.stx_mode.into()) != FileType::RegularFile {
            return None;
        }
        // Reading the link fails for a very long path, which only a watched file's id makes up for.
        let path = fs::read_link(&link).unwrap_or_default();
        let is_watched = self.files.contains(&id(&file))
            || self.paths.contains(&path)
            || self.globs.iter().any(|glob| glob.is_match(&path));
        // The mode of such a link is the access that its descriptor has.
        if !is_watched || fs::symlink_metadata(&link).ok()?.mode() & libc::S_IRUSR == 0 {
            return None;
        }
        self.files.insert(id(&file));
        self.has_seen_a_read = true;
        let reported = self.reported.entry(process).or_default();
        if reported.len() == MOST_REMEMBERED {
            reported.clear();
        }
        let version = (id(&file), file.stx_size, file.stx_ctime.tv_sec, file.stx_ctime.tv_nsec);
        if !reported.insert(version) {
            return None;
        }
        let can_read =
            file.stx_size <= MOST_CONTENT_BYTES && !self.file_layers.contains(&id(&file).0);
        let content = can_read.then(|| content(&link).ok()).flatten();
        Some(Notice::Reading { pid, path: OsString::from(path).into_vec(), content })
    }
}

/// Follows links, and asks no file system's server.
fn status(path: &Path) -> io::Result<Statx> {
    Ok(rustix::fs::statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::BASIC_STATS)?)
}

fn id(file: &Statx) -> FileId {
    ((file.stx_dev_major, file.stx_dev_minor), file.stx_ino)
}

/// No link is followed, since one could lead into the file layer.
fn file_at(path: &Path) -> Option<FileId> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let file = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
    Some(id(&status(&fd_path(&file.ok()?)).ok()?))
}

/// Opens the file anew, so that the program's offset stays. A lease on it must not hold init up.
fn content(link: &Path) -> io::Result<Bytes> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(link)?;
    let mut content = Vec::new();
    file.take(MOST_CONTENT_BYTES).read_to_end(&mut content)?;
    Ok(content.into())
}
