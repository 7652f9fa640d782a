//! Turns a host folder into overlays.
//!
//! In a user namespace, the kernel refuses an overlay of a folder that has mounts below it. Such a
//! folder is rebuilt from its children instead.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::Entry;
use crate::error::{During, Result};
use crate::plan::owner_of;

/// File systems that show the kernel's state or other processes, not files.
const KERNEL_FILE_SYSTEMS: [&str; 9] =
    ["autofs", "cgroup", "cgroup2", "devpts", "devtmpfs", "mqueue", "nsfs", "proc", "sysfs"];

/// The largest file that is copied so that it stays writable.
pub(crate) const WRITABLE_FILE_BYTES: u64 = 64 << 20;

/// The host's mount points.
pub(crate) struct MountTable {
    points: Vec<PathBuf>,
    of_the_kernel: Vec<PathBuf>,
}

impl MountTable {
    pub fn read() -> Result<Self> {
        let path = "/proc/self/mounts";
        Ok(Self::parse(&fs::read(path).during("read", path)?))
    }

    fn parse(text: &[u8]) -> Self {
        let (mut points, mut of_the_kernel) = (Vec::new(), Vec::new());
        for line in text.split(|&byte| byte == b'\n') {
            let mut fields = line.split(|&byte| byte == b' ').skip(1);
            if let (Some(point), Some(kind)) = (fields.next(), fields.next()) {
                if KERNEL_FILE_SYSTEMS.map(str::as_bytes).contains(&kind) {
                    of_the_kernel.push(unescape(point));
                }
                points.push(unescape(point));
            }
        }
        Self { points, of_the_kernel }
    }

    pub fn is_of_the_kernel(&self, path: &Path) -> bool {
        self.of_the_kernel.iter().any(|point| point == path)
    }

    fn has_mounts_below(&self, folder: &Path) -> bool {
        let is_below = |point: &PathBuf| point != folder && point.starts_with(folder);
        self.points.iter().any(is_below)
    }
}

/// The kernel writes blanks and backslashes in a mount point as three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |sum, digit| sum << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

/// The paths in a folder, sorted. A folder that cannot be listed has none.
pub(crate) fn children(folder: &Path) -> Vec<PathBuf> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = listing.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// A host folder to show.
pub(crate) struct Folder {
    /// Canonical.
    pub source: PathBuf,
    pub path: PathBuf,
    /// Absolute paths on the host.
    pub hidden: Vec<PathBuf>,
    pub writable: bool,
    /// The user's own input, as opposed to a part of the system that everyone can read.
    pub is_input: bool,
}

impl Folder {
    pub fn plan(&self, mounts: &MountTable, entries: &mut Vec<Entry>) -> Result<()> {
        self.plan_part(&self.source, self.path.clone(), mounts, entries)
    }

    fn plan_part(
        &self,
        source: &Path,
        path: PathBuf,
        mounts: &MountTable,
        entries: &mut Vec<Entry>,
    ) -> Result<()> {
        let metadata = fs::symlink_metadata(source).during("read", source)?;
        if metadata.is_symlink() {
            let target = fs::read_link(source).during("read", source)?;
            entries.push(Entry::Symlink { path, target });
        } else if metadata.is_file() {
            entries.push(match self.writable {
                true => Entry::copy_or_bind(source, path, WRITABLE_FILE_BYTES)?,
                false => Entry::host_file(source, path)?,
            });
        } else if metadata.is_dir() && !mounts.has_mounts_below(source) {
            let below = |hidden: &PathBuf| Some(hidden.strip_prefix(source).ok()?.to_owned());
            entries.push(Entry::Overlay {
                source: source.to_owned(),
                path,
                writable: self.writable,
                hidden: self.hidden.iter().filter_map(below).collect(),
                owner: self.is_input.then(|| owner_of(&metadata)),
            });
        } else if metadata.is_dir() {
            entries.push(Entry::Dir { path: path.clone(), mode: metadata.mode() & 0o777 });
            for child in children(source) {
                if !self.hidden.contains(&child) && !mounts.is_of_the_kernel(&child) {
                    let inside = path.join(child.file_name().unwrap_or_default());
                    self.plan_part(&child, inside, mounts, entries)?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mount_points_are_unescaped() {
        let table = MountTable::parse(b"proc /a\\040b\\134/p proc rw 0 0\n");
        assert!(table.is_of_the_kernel(Path::new("/a b\\/p")));
        assert!(table.has_mounts_below(Path::new("/a b\\")));
        assert!(!table.has_mounts_below(Path::new("/a b\\/p")));
    }
}
