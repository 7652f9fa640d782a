//! Reads files for checks and for the results, within bounds and without ever blocking.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use super::errand::Answer;
use crate::model::PathGlob;
use crate::sandbox::FileState;

pub(super) const MOST_EXPORTED: usize = 10_000;
const MOST_FOUND: usize = 10_000;
const NOT_FILES: [&str; 2] = ["/proc", "/sys"];

/// Refuses a FIFO or device instead of waiting on it, and a link by way of `/proc` to something
/// that only init has open.
pub(super) fn open_regular(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

pub(super) fn inspect(path: &Path, read_limit: u64) -> io::Result<Option<FileState>> {
    // A link that leads nowhere is still something at that path.
    match fs::metadata(path).or_else(|_| fs::symlink_metadata(path)) {
        Ok(metadata) => state(path, &metadata, read_limit).map(Some),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) fn write(path: &Path, mode: u32, content: &str) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::options()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path)?
        .write_all(content.as_bytes())
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// A folder that cannot be read is an error, since a match may be in it.
pub(super) fn find(glob: &str, answer: &Answer) -> io::Result<()> {
    let glob = PathGlob::new(glob).map_err(io::Error::other)?;
    let deepest = (!glob.as_str().contains("**")).then(|| glob.as_str().split('/').count());
    let start = glob.literal_prefix();
    let (mut pending, mut found) = (vec![start.clone()], 0);
    while let Some(path) = pending.pop() {
        let metadata = match fs::symlink_metadata(&path) {
            Err(error) if is_absent(&error) => continue,
            metadata => metadata?,
        };
        let is_start = path == start;
        if glob.is_match(&path) {
            found += 1;
            if found > MOST_FOUND {
                return Err(io::Error::other(format!("over {MOST_FOUND} paths match")));
            }
            answer.item(path.to_string_lossy())?;
        }
        // As in a shell, `**` follows no links, which may form a circle.
        let is_entered = match deepest {
            Some(deepest) => path.components().count() < deepest && path.is_dir(),
            None => metadata.is_dir() || is_start && path.is_dir(),
        };
        if is_entered && (is_start || is_worth_entering(&path, false)) {
            match fs::read_dir(&path) {
                Err(error) if is_absent(&error) => {}
                entries => {
                    for entry in entries? {
                        pending.push(entry?.path());
                    }
                }
            }
        }
    }
    Ok(())
}

/// A file that does not fit into what is left of `limit` is answered without its content.
pub(super) fn export(
    mut pending: Vec<PathBuf>,
    changed_since: Option<SystemTime>,
    mut limit: u64,
    answer: &Answer,
) -> io::Result<()> {
    let mut exported = 0;
    while let Some(path) = pending.pop() {
        let Ok(metadata) = fs::symlink_metadata(&path) else {
            continue;
        };
        if metadata.is_dir() {
            if is_worth_entering(&path, changed_since.is_some()) {
                pending.extend(
                    fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()),
                );
            }
        } else if metadata.is_file()
            && changed_since.is_none_or(|since| changed_at(&metadata) >= since)
        {
            exported += 1;
            if exported > MOST_EXPORTED {
                return Err(io::Error::other(format!(
                    "only the first {MOST_EXPORTED} files were copied"
                )));
            }
            let Ok(file) = state(&path, &metadata, limit) else {
                continue;
            };
            limit = limit
                .saturating_sub(file.content.as_ref().map_or(0, |content| content.len() as u64));
            answer.item(file)?;
        }
    }
    Ok(())
}

fn is_worth_entering(folder: &Path, only_changed: bool) -> bool {
    let is_read_only = || {
        rustix::fs::statvfs(folder)
            .is_ok_and(|mount| mount.f_flag.contains(rustix::fs::StatVfsMountFlags::RDONLY))
    };
    !(NOT_FILES.map(Path::new).contains(&folder) || only_changed && is_read_only())
}

/// Unlike the time of modification, a program cannot set this one.
pub(super) fn changed_at(metadata: &Metadata) -> SystemTime {
    UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32)
}

pub(super) fn state(path: &Path, metadata: &Metadata, read_limit: u64) -> io::Result<FileState> {
    let mut content = None;
    if metadata.is_file() && metadata.len() <= read_limit {
        let mut bytes = Vec::new();
        open_regular(path)?.take(read_limit).read_to_end(&mut bytes)?;
        content = Some(bytes.into());
    }
    let path = path.to_string_lossy().into_owned();
    Ok(FileState {
        path,
        mode: metadata.mode() & 0o7777,
        size: metadata.len(),
        is_regular: metadata.is_file(),
        content,
    })
}
