//! Finds the overlays that an older kernel cannot serve, and chooses what stands in for each.
//!
//! Before Linux 6.6 a tmpfs has no `user.*` attributes. An overlay that writes to one then cannot
//! mark a folder as opaque, so removing a lower folder or making it again fails with `EIO`, and
//! renaming a new one with `EXDEV`. Before 5.19, overlays also refuse idmapped layers. Both are
//! tried rather than read from the version, since distributions backport.

use std::ffi::CString;

use rustix::fs::{XattrFlags, removexattr, setxattr};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, UnmountFlags};

use super::copies::{self, Originals};
use super::layers::{Layer, fd_path};
use super::mounts::{Mount, MountKind};
use crate::sandbox::error::Context;
use crate::sandbox::protocol::Boot;
use crate::sandbox::{Error, Result};

/// Copies lie in memory, and several sandboxes may run at once, so one takes only one such share.
const SHARES_OF_MEMORY: u64 = 8;

const MAKE_IT_FIT: &str = "copies may take an eighth of the machine's memory and no more than `disk`, \
    so `exclude` more or raise `disk` under [sandbox]";

pub(super) struct OldOverlays<'a> {
    stage: &'a Layer,
    boot: &'a Boot,
    has_attributes: bool,
    /// The most that the copies may take together.
    limit: u64,
    pub copied_bytes: u64,
    pub warnings: Vec<String>,
}

pub(super) struct Choice {
    mount: Mount,
    is_copied: bool,
}

impl<'a> OldOverlays<'a> {
    pub fn new(stage: &'a Layer, boot: &'a Boot) -> Self {
        let has_attributes = !boot.assume_oldest_kernel && takes_user_attributes(stage);
        let machine = rustix::system::sysinfo();
        let memory = machine.totalram * u64::from(machine.mem_unit);
        let limit = boot.disk_bytes.min(memory / SHARES_OF_MEMORY);
        Self { stage, boot, has_attributes, limit, copied_bytes: 0, warnings: Vec::new() }
    }

    pub fn choose(&mut self, mut mount: Mount) -> Result<Choice> {
        let (MountKind::Overlay { top, source, unmapped, work }, false) =
            (&mut mount.kind, self.has_attributes)
        else {
            return Ok(Choice { mount, is_copied: false });
        };
        let path = mount.path.display();
        let measuring = format!("measure {path}");
        let unmapped = unmapped.take().filter(|_| self.refuses_as_layer(source));
        let is_refused = unmapped.is_some();
        match unmapped {
            _ if work.is_some() => {}
            Some(unmapped) if copies::is_public(source, top).cannot(&measuring)? => {
                *source = unmapped;
                return Ok(Choice { mount, is_copied: false });
            }
            Some(_) => {}
            None => return Ok(Choice { mount, is_copied: false }),
        }
        let size =
            copies::size_within(source, top, self.limit - self.copied_bytes).cannot(&measuring)?;
        match size {
            Some(size) => self.copied_bytes += size,
            None if is_refused => {
                return Err(Error::new(format!(
                    "cannot show {path} in the sandbox: for root, a kernel before Linux 5.19 needs \
                     a copy of it, and it is too large\n\
                     remedy: {MAKE_IT_FIT}, or run backlot as an ordinary user"
                )));
            }
            None => self.warnings.push(format!(
                "{path} is too large to copy, so on this kernel (before Linux 6.6) removing one of \
                 its folders fails with EIO; {MAKE_IT_FIT}"
            )),
        }
        Ok(Choice { mount, is_copied: size.is_some() })
    }

    fn refuses_as_layer(&self, idmapped: &Layer) -> bool {
        let try_overlay = || {
            let (empty, target) = (self.stage.folder("empty")?, self.stage.folder("trial")?);
            let [empty, lower, target] = [&empty, idmapped, &target].map(fd_path);
            let options = format!("lowerdir={}:{},userxattr", empty.display(), lower.display());
            let options = CString::new(options)?;
            mount::mount("overlay", target, "overlay", MountFlags::RDONLY, options.as_c_str())?;
            // Opened anew, since the mount covers the folder.
            let mounted = self.stage.folder("trial")?;
            std::io::Result::Ok(mount::unmount(fd_path(&mounted), UnmountFlags::DETACH)?)
        };
        self.boot.assume_oldest_kernel
            || try_overlay().is_err_and(|error| Errno::from_io_error(&error) == Some(Errno::INVAL))
    }
}

impl Choice {
    pub fn make(self, originals: &mut Originals) -> Result<Mount> {
        let Mount { path, kind } = self.mount;
        let kind = match kind {
            MountKind::Overlay { top, source, work, .. } if self.is_copied => {
                originals
                    .copy_under(&top, &source)
                    .cannot(format_args!("copy {} into the sandbox", path.display()))?;
                match work {
                    Some(_) => MountKind::Plain { top },
                    None => MountKind::ReadOnlyCopy { top },
                }
            }
            kind => kind,
        };
        Ok(Mount { path, kind })
    }
}

fn takes_user_attributes(folder: &Layer) -> bool {
    let (path, name) = (fd_path(folder), c"user.backlot");
    setxattr(&path, name, b"", XattrFlags::empty()).and_then(|()| removexattr(&path, name)).is_ok()
}
