//! `--copy-out`: brings changed files of the workspace back to the folder that it was made from.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::engine::{EXPORT_BYTES, Engine};
use crate::model::Glob;
use crate::sandbox::{self, FileState};

const MOST_PROBLEMS_LISTED: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CopyOut {
    /// On the host.
    folder: PathBuf,
    /// Where the sandbox has that folder.
    workspace: PathBuf,
    /// Relative to both.
    globs: Vec<String>,
}

impl CopyOut {
    /// `None` if there is nothing to copy. Each glob comes from [`Self::parse_glob`].
    pub fn new(globs: &[String], workspace: &Path, folder: &Path) -> Option<Self> {
        let (folder, workspace) = (folder.to_owned(), workspace.to_owned());
        (!globs.is_empty()).then(|| Self { folder, workspace, globs: globs.to_vec() })
    }

    /// Refuses a glob that could match nothing in the folder.
    pub fn parse_glob(text: &str) -> Result<String, String> {
        if text.is_empty() || text.starts_with('/') || text.split('/').any(|name| name == "..") {
            return Err("write a path within the current folder, such as 'reports/*.xml'".into());
        }
        Glob::on_paths(text).map(|_| text.to_owned())
    }

    /// Call it when every process is dead. A file that cannot be copied keeps no other back.
    pub(super) async fn perform(&self, engine: &Engine, since: SystemTime) -> sandbox::Result<()> {
        let workspace = Glob::escape(&self.workspace.to_string_lossy());
        let globs = self.globs.iter().map(|glob| format!("{workspace}/{glob}")).collect();
        let files = engine.changed_files(self.workspace.clone(), globs, since).await?;
        let copy = |file: &FileState| {
            let path = Path::new(&file.path);
            let path = path.strip_prefix(&self.workspace).unwrap_or(path);
            let problem = self.write(path, file).err()?;
            Some(format!("cannot copy out {}: {problem}", path.display()))
        };
        let mut problems: Vec<_> =
            tokio::task::block_in_place(|| files.iter().filter_map(copy).collect());
        if problems.len() > MOST_PROBLEMS_LISTED {
            let more = problems.drain(MOST_PROBLEMS_LISTED..).count();
            problems.push(format!("and {more} more"));
        }
        if problems.is_empty() { Ok(()) } else { Err(sandbox::Error::new(problems.join("\n"))) }
    }

    fn write(&self, path: &Path, file: &FileState) -> io::Result<()> {
        let content = file.content.as_ref().ok_or_else(|| {
            let (size, limit) = (file.size, EXPORT_BYTES >> 20);
            io::Error::other(format!("its {size} bytes go over the limit of {limit} MiB in all"))
        })?;
        let is_within = path.components().all(|part| matches!(part, Component::Normal(_)));
        let (Some(parent), Some(name), true) = (path.parent(), path.file_name(), is_within) else {
            return Err(io::Error::other("it is not within the current folder"));
        };
        let top = fs::open(&self.folder, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        let parent = parent.iter().try_fold(top, |folder, name| enter(&folder, name))?;
        refuse_link(&parent, name)?;
        if holds(&parent, name, content) {
            return Ok(());
        }
        replace(&parent, name, content, Mode::from_raw_mode(file.mode & 0o777))
    }
}

/// Opens the folder `name`, after making it if need be.
fn enter(folder: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    refuse_link(folder, name)?;
    match fs::mkdirat(folder, name, Mode::from_raw_mode(0o777)) {
        Ok(()) | Err(Errno::EXIST) => {}
        Err(error) => return Err(error.into()),
    }
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::openat(folder, name, flags, Mode::empty())?)
}

fn refuse_link(folder: &OwnedFd, name: &OsStr) -> io::Result<()> {
    match fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(stat) if FileType::from_raw_mode(stat.st_mode).is_symlink() => Err(io::Error::other(
            format!("{} is a link in your folder, and links are not followed", name.display()),
        )),
        _ => Ok(()),
    }
}

/// A file that the caller saved during the run looks changed inside too, and must be left alone.
fn holds(folder: &OwnedFd, name: &OsStr, content: &[u8]) -> bool {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mut present = Vec::new();
    fs::openat(folder, name, flags, Mode::empty()).is_ok_and(|file| {
        let read = File::from(file).take(content.len() as u64 + 1).read_to_end(&mut present);
        read.is_ok() && present == content
    })
}

/// By a rename, so that nobody sees half a file, and other names of the old one keep their content.
fn replace(folder: &OwnedFd, name: &OsStr, content: &[u8], mode: Mode) -> io::Result<()> {
    let draft = format!(".backlot-{}.tmp", std::process::id());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let written = File::from(fs::openat(folder, &draft, flags, mode)?).write_all(content);
    let moved = written.and_then(|()| Ok(fs::renameat(folder, &draft, folder, name)?));
    if moved.is_err() {
        // The first error is the one to report.
        let _ = fs::unlinkat(folder, &draft, AtFlags::empty());
    }
    moved
}
