//! Builds the root file system from its plan, and moves into it.
//!
//! Everything writable is one tmpfs. Files go in first, each into the layer that will be on top
//! at its path, and the mounts follow. Writing through a finished overlay would fail wherever a
//! folder's owner has no id in the sandbox.

use std::collections::HashMap;
use std::ffi::CString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use backlot_images::Entry;
use rustix::fs::{FileType, Mode};
use rustix::mount::{self, MountPropagationFlags, MoveMountFlags, UnmountFlags};

use super::copies::{self, Originals};
use super::layers::Layer;
use super::mounts::{HARMLESS, Mount, MountKind};
use super::old_overlays::OldOverlays;
use super::system;
use crate::model::{HOME, WORKSPACE};
use crate::sandbox::Result;
use crate::sandbox::error::{ALLOW_NAMESPACES, ALLOW_OVERLAYS, Context};
use crate::sandbox::protocol::Boot;

/// Any folder that every host has. The tmpfs covers it in this mount namespace only.
const STAGE: &str = "/tmp";
const MOST_INODES: u64 = 1_000_000;
const OWN_FOLDERS: [(&str, u32); 5] =
    [("/tmp", 0o1777), ("/var/tmp", 0o1777), ("/run", 0o755), (HOME, 0o755), (WORKSPACE, 0o755)];

/// The host files and folders that the plan names, by index of entry.
pub(super) struct Sources(HashMap<usize, Source>);

enum Source {
    Host(Layer),
    /// An idmapped mount that backlot made, attached nowhere yet.
    Detached {
        mount: OwnedFd,
        unmapped: Option<Layer>,
    },
}

impl Sources {
    pub fn open(entries: &[Entry], mut mapped: HashMap<usize, OwnedFd>) -> Result<Self> {
        let mut sources = HashMap::new();
        for (index, entry) in entries.iter().enumerate() {
            let Some(path) = entry.source() else { continue };
            let source = match mapped.remove(&index) {
                Some(mount) => Source::Detached { mount, unmapped: Layer::at(path).ok() },
                None => {
                    Source::Host(Layer::at(path).cannot(format_args!("open {}", path.display()))?)
                }
            };
            sources.insert(index, source);
        }
        Ok(Self(sources))
    }
}

/// What tells the files that steps wrote from those that the host gave.
pub(super) struct Changes {
    /// For each writable overlay, its path and the folder that holds all changes to it.
    pub uppers: Vec<(PathBuf, OwnedFd)>,
    pub originals: Originals,
}

pub(super) struct Built {
    pub root: Layer,
    pub changes: Changes,
    pub warnings: Vec<String>,
}

struct Builder {
    stage: Layer,
    mounts: Vec<Mount>,
    next_name: usize,
}

pub(super) fn build(boot: &Boot, Sources(mut sources): Sources) -> Result<Built> {
    rustix::process::umask(Mode::empty());
    let mut builder = Builder::new(boot.disk_bytes)
        .cannot_with_remedy("mount the sandbox's tmpfs", ALLOW_NAMESPACES)?;
    let mut entries = boot.root.iter().enumerate().peekable();
    let mut place = |builder: &mut Builder, (index, entry): (usize, &Entry)| {
        let placed = builder.place(entry, sources.remove(&index));
        match &placed {
            Err(error) if error.kind() == io::ErrorKind::StorageFull => placed.cannot_with_remedy(
                "fit the inputs into the sandbox",
                "raise `disk` under [sandbox]",
            ),
            _ => placed.cannot(format_args!("put {} into the sandbox", entry.path().display())),
        }
    };
    let image = entries.next_if(
        |(_, entry)| matches!(entry, Entry::Overlay { path, .. } if path == Path::new("/")),
    );
    match image {
        Some(image) => place(&mut builder, image)?,
        None => builder.add_plain(Path::new("/")).cannot("make the root folder")?,
    }
    builder.add_own_folders(image.is_some()).cannot("make the sandbox's own folders")?;
    entries.try_for_each(|entry| place(&mut builder, entry))?;

    let (originals, warnings) = builder.replace_unfit_overlays(boot)?;
    let root = builder.mount_all()?;
    system::mount(&root)?;
    rustix::process::umask(Mode::from(0o022));
    let uppers = builder.mounts.into_iter().filter_map(|mount| match mount.kind {
        MountKind::Overlay { top, work: Some(_), .. } => Some((mount.path, top.into())),
        _ => None,
    });
    Ok(Built { root, changes: Changes { uppers: uppers.collect(), originals }, warnings })
}

impl Builder {
    fn new(disk_bytes: u64) -> io::Result<Self> {
        mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        let options = CString::new(format!("{},mode=755", tmpfs_limits(disk_bytes, 0)))?;
        mount::mount("tmpfs", STAGE, "tmpfs", HARMLESS, options.as_c_str())?;
        Ok(Self { stage: Layer::at(STAGE)?, mounts: Vec::new(), next_name: 0 })
    }

    fn fresh_name(&mut self) -> PathBuf {
        self.next_name += 1;
        self.next_name.to_string().into()
    }

    fn fresh_folder(&mut self) -> io::Result<Layer> {
        let name = self.fresh_name();
        self.stage.new_folder(&name)
    }

    fn add_plain(&mut self, path: &Path) -> io::Result<()> {
        let top = self.fresh_folder()?;
        self.add(path, MountKind::Plain { top })
    }

    fn add_own_folders(&mut self, over_image: bool) -> io::Result<()> {
        for (path, mode) in OWN_FOLDERS.into_iter().chain(system::FOLDERS) {
            // An overlay differs from a disk, in renames for one, so these are kept off it.
            if over_image {
                self.add_plain(Path::new(path))?;
            }
            self.write(Path::new(path), |layer, path| layer.folder_with_mode(path, mode))?;
        }
        Ok(())
    }

    fn place(&mut self, entry: &Entry, source: Option<Source>) -> io::Result<()> {
        let path = entry.path();
        match entry {
            Entry::Dir { mode, .. } => {
                self.write(path, |layer, path| layer.folder_with_mode(path, *mode))
            }
            Entry::File { mode, content, mtime, .. } => {
                self.write(path, |layer, path| layer.file(path, *mode, content, *mtime))
            }
            Entry::Symlink { target, .. } => {
                self.write(path, |layer, path| layer.symlink(path, target))
            }
            Entry::HostFile { .. } => {
                let (source, _) = self.attach(source)?;
                self.add(path, MountKind::File { source })
            }
            Entry::Overlay { writable, hidden, .. } => {
                let (top, (source, unmapped)) = (self.fresh_folder()?, self.attach(source)?);
                hidden.iter().try_for_each(|path| top.whiteout(path))?;
                let work = writable.then(|| self.fresh_folder()).transpose()?;
                self.add(path, MountKind::Overlay { top, source, unmapped, work })
            }
        }
    }

    /// Older kernels build overlays and binds only from mounts of the caller's own namespace.
    ///
    /// Returns the source and, if that is idmapped, the same without the mapping.
    fn attach(&mut self, source: Option<Source>) -> io::Result<(Layer, Option<Layer>)> {
        let (mount, unmapped) = match source.ok_or(io::ErrorKind::NotFound)? {
            Source::Host(layer) => return Ok((layer, None)),
            Source::Detached { mount, unmapped } => (mount, unmapped),
        };
        let name = self.fresh_name();
        make_mount_point(
            &self.stage,
            &name,
            FileType::from_raw_mode(rustix::fs::fstat(&mount)?.st_mode).is_dir(),
        )?;
        mount::move_mount(&mount, "", &self.stage, &name, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
        Ok((mount.into(), unmapped))
    }

    fn add(&mut self, path: &Path, kind: MountKind) -> io::Result<()> {
        if !self.mounts.is_empty() {
            let is_folder = !matches!(kind, MountKind::File { .. });
            self.write(path, |layer, path| make_mount_point(layer, path, is_folder))?;
        }
        self.mounts.push(Mount { path: path.to_owned(), kind });
        Ok(())
    }

    /// Calls `write` with the layer that will be on top at `path`, and the path within it.
    fn write(
        &mut self,
        path: &Path,
        write: impl FnOnce(&Layer, &Path) -> io::Result<()>,
    ) -> io::Result<()> {
        self.mounts
            .retain(|mount| !(matches!(mount.kind, MountKind::File { .. }) && mount.path == path));
        for mount in self.mounts.iter().rev() {
            match (&mount.kind, path.strip_prefix(&mount.path)) {
                (MountKind::Plain { top }, Ok(inner)) => return write(top, inner),
                // A folder made on top would hide a link below, such as `/bin` in most images.
                (MountKind::Overlay { top, source, .. }, Ok(inner)) => {
                    return write(top, &source.resolve_folders(inner));
                }
                _ => {}
            }
        }
        Err(io::ErrorKind::InvalidInput.into())
    }

    /// Copies do not count against `disk`, since the overlays that they replace would not.
    fn replace_unfit_overlays(&mut self, boot: &Boot) -> Result<(Originals, Vec<String>)> {
        let mut old = OldOverlays::new(&self.stage, boot);
        let replacements = self.mounts.drain(..).map(|mount| old.choose(mount));
        let replacements = replacements.collect::<Result<Vec<_>>>()?;
        let mut originals = Originals::default();
        let copy_all = || {
            let mounts = replacements.into_iter().map(|chosen| chosen.make(&mut originals));
            mounts.collect::<Result<Vec<_>>>()
        };
        self.mounts = match old.copied_bytes {
            0 => copy_all()?,
            bytes => beside_the_disk(&self.stage, boot.disk_bytes, bytes, copy_all)?,
        };
        Ok((originals, old.warnings))
    }

    fn mount_all(&mut self) -> Result<Layer> {
        let name = self.fresh_name();
        self.stage.folder(&name).cannot("make the root's mount point")?;
        // Opened anew each time, since the first mount covers it.
        let root = || self.stage.folder(&name);
        for Mount { path, kind } in &self.mounts {
            let mounted =
                root().and_then(|root| root.open(path)).and_then(|target| kind.mount_on(&target));
            let step = format!("mount {} in the sandbox", path.display());
            match kind {
                MountKind::Overlay { .. } => mounted.cannot_with_remedy(step, ALLOW_OVERLAYS)?,
                _ => mounted.cannot(step)?,
            }
        }
        root().cannot("open the new root")
    }
}

fn tmpfs_limits(bytes: u64, more_inodes: u64) -> String {
    // A size of 0 would mean no limit.
    format!("size={},nr_inodes={}", bytes.max(1), MOST_INODES + more_inodes)
}

/// Lets `fill` write up to `most_bytes`, and leaves the tmpfs as much free room as it had before.
fn beside_the_disk<T>(
    stage: &Layer,
    disk_bytes: u64,
    most_bytes: u64,
    fill: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let grow = |bytes, inodes| {
        let limits = tmpfs_limits(disk_bytes.saturating_add(bytes), inodes);
        mount::mount_remount(STAGE, HARMLESS, limits).cannot("resize the sandbox's tmpfs")
    };
    let used = || {
        let tmpfs = rustix::fs::fstatvfs(stage).cannot("measure the sandbox's tmpfs")?;
        Ok(((tmpfs.f_blocks - tmpfs.f_bfree) * tmpfs.f_frsize, tmpfs.f_files - tmpfs.f_ffree))
    };
    let before = used()?;
    grow(most_bytes, most_bytes / copies::PAGE)?;
    let filled = fill()?;
    let after = used()?;
    grow(after.0.saturating_sub(before.0), after.1.saturating_sub(before.1))?;
    Ok(filled)
}

fn make_mount_point(layer: &Layer, path: &Path, is_folder: bool) -> io::Result<()> {
    if is_folder {
        layer.clear_for_folder(path)?;
        layer.folder(path).map(drop)
    } else {
        layer.file(path, 0o644, &[], None)
    }
}

/// With both arguments the same, `pivot_root` stacks the old root on the new, to be lifted off.
pub(super) fn enter(root: Layer) -> Result<()> {
    rustix::process::fchdir(root)
        .and_then(|()| rustix::process::pivot_root(".", "."))
        .and_then(|()| mount::unmount(".", UnmountFlags::DETACH))
        .and_then(|()| rustix::process::chdir("/"))
        .cannot_with_remedy(
            "move into the new root",
            "backlot cannot run from an initramfs or a chroot",
        )
}
