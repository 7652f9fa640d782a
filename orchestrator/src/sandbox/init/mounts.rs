//! The kinds of mount that a root is made of.

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::CWD;
use rustix::mount::{self, MountAttrFlags, MountFlags, MoveMountFlags, OpenTreeFlags};

use super::layers::{Layer, fd_path};
use crate::sandbox::sys;

pub(super) const HARMLESS: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

/// Something to mount at `path` once the files are written.
pub(super) struct Mount {
    pub path: PathBuf,
    pub kind: MountKind,
}

pub(super) enum MountKind {
    /// A folder of the tmpfs.
    Plain {
        top: Layer,
    },
    /// Read-only unless it has a `work` folder.
    Overlay {
        top: Layer,
        source: Layer,
        /// If `source` is an idmapped mount, the same folder as the host has it.
        unmapped: Option<Layer>,
        work: Option<Layer>,
    },
    /// A copy that stands in for a read-only overlay.
    ReadOnlyCopy {
        top: Layer,
    },
    File {
        source: Layer,
    },
}

impl MountKind {
    pub fn mount_on(&self, target: &OwnedFd) -> io::Result<()> {
        let (top, source, work) = match self {
            Self::Plain { top } => return Ok(mount::mount_bind(fd_path(top), fd_path(target))?),
            Self::File { source } | Self::ReadOnlyCopy { top: source } => {
                return bind_read_only(source, target, MountAttrFlags::MOUNT_ATTR_NODEV);
            }
            Self::Overlay { top, source, work, .. } => {
                (fd_path(top), fd_path(source), work.as_ref().map(fd_path))
            }
        };
        let (top, source) = (top.display(), source.display());
        let (layers, flags) = match work {
            Some(work) => {
                (format!("lowerdir={source},upperdir={top},workdir={}", work.display()), HARMLESS)
            }
            None => (format!("lowerdir={top}:{source}"), HARMLESS | MountFlags::RDONLY),
        };
        let options = CString::new(format!("{layers},userxattr"))?;
        Ok(mount::mount("overlay", fd_path(target), "overlay", flags, options.as_c_str())?)
    }
}

pub(super) fn bind_read_only(
    source: &Layer,
    target: &OwnedFd,
    more: MountAttrFlags,
) -> io::Result<()> {
    let clone = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let bind = mount::open_tree(CWD, fd_path(source), clone)?;
    sys::set_mount_flags(
        bind.as_fd(),
        MountAttrFlags::MOUNT_ATTR_RDONLY | MountAttrFlags::MOUNT_ATTR_NOSUID | more,
        None,
    )?;
    let by_descriptors =
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(bind, "", target, "", by_descriptors)?)
}
