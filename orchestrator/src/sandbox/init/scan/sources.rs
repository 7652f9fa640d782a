//! The places in which a program can have left a file.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags};

/// One line of `/proc/self/mountinfo`.
struct Mount {
    /// As `major:minor`.
    device: String,
    path: PathBuf,
    writable: bool,
    kind: String,
}

fn mounts(process: &str) -> io::Result<Vec<Mount>> {
    let parse = |line: &[u8]| {
        let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
        let kind = fields.iter().skip_while(|&&field| field != b"-").nth(1)?;
        Some(Mount {
            device: String::from_utf8_lossy(fields.get(2)?).into(),
            path: unescape(fields.get(4)?),
            writable: fields.get(5)?.starts_with(b"rw"),
            kind: String::from_utf8_lossy(kind).into(),
        })
    };
    Ok(fs::read(format!("/proc/{process}/mountinfo"))?
        .split(|&byte| byte == b'\n')
        .filter_map(parse)
        .collect())
}

/// The kernel writes spaces, newlines and backslashes in octal.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut path = Vec::new();
    loop {
        let (byte, rest) = match field {
            [b'\\', high, middle, low, rest @ ..] => {
                ((high & 3) << 6 | (middle & 7) << 3 | low & 7, rest)
            }
            [byte, rest @ ..] => (*byte, rest),
            [] => return OsString::from_vec(path).into(),
        };
        path.push(byte);
        field = rest;
    }
}

/// Each with its path. The caller's mount namespace must have no FUSE mount.
pub(super) fn writable_tmpfs_mounts() -> io::Result<Vec<(PathBuf, OwnedFd)>> {
    let mut found: Vec<(PathBuf, OwnedFd)> = Vec::new();
    for Mount { path, .. } in
        mounts("self")?.into_iter().filter(|mount| mount.writable && mount.kind == "tmpfs")
    {
        let folder = match rustix::fs::open(
            &path,
            OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
        ) {
            // A later mount covers it.
            Err(Errno::NOENT | Errno::NOTDIR) => continue,
            folder => folder?,
        };
        if rustix::fs::fstatfs(&folder)?.f_type == libc::TMPFS_MAGIC
            && found.iter().all(|(other, _)| *other != path)
        {
            found.push((path, folder));
        }
    }
    Ok(found)
}

/// Those that init sees, as `major:minor`.
pub(super) fn fuse_devices() -> io::Result<Vec<String>> {
    Ok(mounts("1")?
        .into_iter()
        .filter(|mount| mount.kind == "fuse")
        .map(|mount| mount.device)
        .collect())
}

pub(super) fn each_open_file(
    pid: Pid,
    process: &Path,
    mut visit: impl FnMut(OwnedFd) -> io::Result<()>,
) -> io::Result<()> {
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
    // Asked first, as it may get there at any moment.
    let was_starting = is_starting(process);
    match copy_each_open_file(pid, process, visit) {
        Err(_) if was_starting || is_exiting(process) => Ok(()),
        copied => copied,
    }
}

/// Whether this is a child of init that has not called `exec`. It hides even from init, and holds
/// only init's descriptors.
fn is_starting(process: &Path) -> bool {
    const FORKED_WITHOUT_EXEC: u32 = 0x40;
    let stat = fs::read(process.join("stat")).unwrap_or_default();
    let stat = String::from_utf8_lossy(&stat);
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    matches!(
        after_name.split_whitespace().collect::<Vec<_>>()[..],
        [_state, "1", _group, _session, _terminal, _foreground, flags, ..]
            if flags.parse().is_ok_and(|flags: u32| flags & FORKED_WITHOUT_EXEC != 0)
    )
}

/// Once its memory is gone a process refuses to be looked into, and is about to hold nothing.
fn is_exiting(process: &Path) -> bool {
    fs::read(process.join("statm")).map_or(true, |sizes| sizes.starts_with(b"0 "))
}

/// A process that is not dumpable hides `/proc/PID/fd`, but its descriptors can still be copied.
fn copy_each_open_file(
    pid: Pid,
    process: &Path,
    mut visit: impl FnMut(OwnedFd) -> io::Result<()>,
) -> io::Result<()> {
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
