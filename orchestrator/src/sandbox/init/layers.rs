//! Writing below a folder without ever being led out of it by a link.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

/// A folder that every path given to it starts from, as if it were the root.
pub(super) struct Layer(OwnedFd);

/// A path that leads to an open descriptor, for calls that take none. `Copy` keeps out an owned one,
/// which would be closed here.
pub(super) fn fd_path(fd: impl AsFd + Copy) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}

impl From<OwnedFd> for Layer {
    fn from(folder: OwnedFd) -> Self {
        Self(folder)
    }
}

impl From<Layer> for OwnedFd {
    fn from(layer: Layer) -> Self {
        layer.0
    }
}

impl AsFd for Layer {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Layer {
    pub fn at(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path.as_ref(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?))
    }

    pub fn open(&self, path: &Path) -> io::Result<OwnedFd> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        loop {
            match rustix::fs::openat2(
                &self.0,
                path,
                OFlags::PATH | OFlags::CLOEXEC,
                Mode::empty(),
                ResolveFlags::IN_ROOT,
            ) {
                // A rename or mount anywhere on the machine makes a walk through `..` start over.
                Err(Errno::AGAIN) => {}
                result => return Ok(result?),
            }
        }
    }

    /// Opens a folder, making it and its parents as needed.
    pub fn folder(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        match self.open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.new_folder(path),
            result => result.map(Self),
        }
    }

    pub fn new_folder(&self, path: &Path) -> io::Result<Self> {
        self.in_parent(path, |parent, name| rustix::fs::mkdirat(parent, name, Mode::from(0o755)))?;
        self.open(path).map(Self)
    }

    pub fn folder_with_mode(&self, path: &Path, mode: u32) -> io::Result<()> {
        let folder = self.folder(path)?;
        std::fs::set_permissions(fd_path(&folder), Permissions::from_mode(mode))
    }

    pub fn file(
        &self,
        path: &Path,
        mode: u32,
        content: &[u8],
        mtime: Option<Duration>,
    ) -> io::Result<()> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(self.replace(path, |parent, name| {
            rustix::fs::openat(parent, name, flags, Mode::from(mode))
        })?);
        file.write_all(content)?;
        mtime
            .and_then(|mtime| UNIX_EPOCH.checked_add(mtime))
            .map_or(Ok(()), |mtime| file.set_modified(mtime))
    }

    pub fn symlink(&self, path: &Path, target: &Path) -> io::Result<()> {
        self.replace(path, |parent, name| rustix::fs::symlinkat(target, parent, name))
    }

    /// Hides what the layers below have at `path`.
    pub fn whiteout(&self, path: &Path) -> io::Result<()> {
        self.replace(path, |parent, name| {
            rustix::fs::mknodat(parent, name, FileType::CharacterDevice, Mode::empty(), 0)
        })
    }

    /// Takes away what is at `path`, unless it is a folder or a link to one.
    pub fn clear_for_folder(&self, path: &Path) -> io::Result<()> {
        let Ok(present) = self.open(path) else {
            return Ok(());
        };
        if !FileType::from_raw_mode(rustix::fs::fstat(present)?.st_mode).is_dir() {
            self.in_parent(path, |parent, name| {
                rustix::fs::unlinkat(parent, name, AtFlags::empty())
            })?;
        }
        Ok(())
    }

    /// `path` with the links that this layer has in its folders followed.
    pub fn resolve_folders(&self, path: &Path) -> PathBuf {
        let real = |fd: &OwnedFd| std::fs::read_link(fd_path(fd)).ok();
        let resolve = |folder: &Path| {
            let inner = real(&self.open(folder).ok()?)?;
            let inner = inner.strip_prefix(real(&self.0)?).ok()?;
            Some(inner.join(path.strip_prefix(folder).ok()?))
        };
        path.ancestors().skip(1).find_map(resolve).unwrap_or_else(|| path.to_owned())
    }

    fn replace<T>(
        &self,
        path: &Path,
        create: impl Fn(&Self, &OsStr) -> rustix::io::Result<T>,
    ) -> io::Result<T> {
        self.in_parent(path, |parent, name| match create(parent, name) {
            Err(Errno::EXIST) => {
                rustix::fs::unlinkat(parent, name, AtFlags::empty())?;
                create(parent, name)
            }
            result => result,
        })
    }

    fn in_parent<T>(
        &self,
        path: &Path,
        act: impl FnOnce(&Self, &OsStr) -> rustix::io::Result<T>,
    ) -> io::Result<T> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        Ok(match parent.as_os_str().is_empty() {
            true => act(self, name)?,
            false => act(&self.folder(parent)?, name)?,
        })
    }
}
