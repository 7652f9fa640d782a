//! Applies layers to a folder.
//!
//! A layer is untrusted. The kernel resolves each entry's folder as if the destination were `/`,
//! and the entry's own name is never followed, so nothing outside the destination is touched.
//! Owners, set-id bits, extended attributes, devices and FIFOs are dropped.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use tar::EntryType;

use super::contents::invalid;
use super::root::Confined;
use super::stream::Budget;

/// The tar reader keeps an entry's long names and attributes in memory.
const HEADER_BYTES: u64 = 1 << 20;
/// What an entry costs on a disk, however short it is.
const ENTRY_BYTES: u64 = 4096;

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..opq";

struct Unpacker<'a> {
    root: &'a Confined,
    budget: &'a Budget,
    /// Host paths that this layer made, and their parents. Whiteouts apply to lower layers only.
    made: HashSet<PathBuf>,
}

/// Reads `layer` to its very end, so that a verifying reader gets to speak.
pub(super) fn apply(layer: impl Read, root: &Confined, budget: &Budget) -> io::Result<()> {
    let made = HashSet::new();
    let mut unpacker = Unpacker { root, budget, made };
    let allowance = Budget::new(HEADER_BYTES, "a layer has an entry with over 1 MiB of headers");
    let mut archive = tar::Archive::new(allowance.meter(layer));
    for entry in archive.entries()? {
        let mut entry = entry?;
        budget.spend(entry.size().saturating_add(ENTRY_BYTES))?;
        allowance.refill(entry.size().saturating_add(HEADER_BYTES));
        let path = entry.path()?.into_owned();
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{path:?}: {error}"));
        unpacker.entry(&path, &mut entry).map_err(named)?;
        io::copy(&mut entry, &mut io::sink())?;
        allowance.refill(HEADER_BYTES);
    }
    allowance.refill(u64::MAX);
    io::copy(&mut budget.meter(archive.into_inner()), &mut io::sink()).map(drop)
}

impl Unpacker<'_> {
    fn entry(&mut self, path: &Path, entry: &mut tar::Entry<impl Read>) -> io::Result<()> {
        let Some((parent, name)) = split(path)? else {
            return Ok(());
        };
        let folder = self.folder(parent)?;
        match name.as_bytes().strip_prefix(WHITEOUT) {
            Some(OPAQUE) => return self.remove_lower_in(&folder),
            Some(b"" | b"." | b"..") => return Err(invalid("a whiteout names no file")),
            Some(name) => return self.remove_lower(&folder.join(OsStr::from_bytes(name))),
            None => {}
        }

        let place = folder.join(name);
        let (kind, mode) = (entry.header().entry_type(), entry.header().mode()?);
        if kind.is_pax_global_extensions() {
            return Ok(());
        }
        if !(kind.is_dir() && is_folder(&place)) {
            remove(&place)?;
        }
        match kind {
            EntryType::Directory => make_folder(&place, mode)?,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let mut file = File::create_new(&place)?;
                io::copy(entry, &mut file)?;
                file.set_permissions(Permissions::from_mode(mode & 0o777 | 0o400))?;
                let since_epoch = Duration::from_secs(entry.header().mtime().unwrap_or(0));
                file.set_modified(UNIX_EPOCH.checked_add(since_epoch).unwrap_or(UNIX_EPOCH))?;
            }
            EntryType::Symlink => symlink(link_name(entry)?, &place)?,
            EntryType::Link => self.hard_link(&link_name(entry)?, &place)?,
            _ => {}
        }
        self.remember(&place);
        Ok(())
    }

    /// The host's path to a folder of the image, which is made if the layer did not list it.
    fn folder(&mut self, path: &Path) -> io::Result<PathBuf> {
        let not_a_folder = || invalid(format!("{path:?} is not a folder"));
        let mut found = self.root.folder().to_owned();
        let mut missing = Vec::new();
        for ancestor in path.ancestors() {
            match self.root.follow(ancestor) {
                Some(existing) => {
                    found = existing;
                    break;
                }
                None => missing.extend(ancestor.file_name()),
            }
        }
        for name in missing.into_iter().rev() {
            self.budget.spend(ENTRY_BYTES)?;
            found.push(name);
            // It can only be there as a link that leads nowhere in the image.
            if found.symlink_metadata().is_ok() {
                return Err(not_a_folder());
            }
            make_folder(&found, 0o755)?;
        }
        self.remember(&found);
        is_folder(&found).then_some(found).ok_or_else(not_a_folder)
    }

    fn hard_link(&self, original: &Path, place: &Path) -> io::Result<()> {
        let found = split(original)?.and_then(|(parent, name)| {
            let path = self.root.follow(parent)?.join(name);
            path.symlink_metadata().is_ok().then_some(path)
        });
        let lacking = || invalid(format!("it links to {original:?}, which the image lacks"));
        // This links to a symbolic link itself, never to what that leads to.
        fs::hard_link(found.ok_or_else(lacking)?, place)
    }

    fn remember(&mut self, place: &Path) {
        for path in place.ancestors() {
            if !self.made.insert(path.to_owned()) {
                break;
            }
        }
    }

    fn remove_lower(&self, place: &Path) -> io::Result<()> {
        if !self.made.contains(place) {
            remove(place)
        } else if is_folder(place) {
            self.remove_lower_in(place)
        } else {
            Ok(())
        }
    }

    fn remove_lower_in(&self, folder: &Path) -> io::Result<()> {
        let children: Vec<_> = fs::read_dir(folder)?.collect::<Result<_, _>>()?;
        children.iter().try_for_each(|child| self.remove_lower(&child.path()))
    }
}

/// An entry's folder and name; `None` for the root itself.
fn split(path: &Path) -> io::Result<Option<(&Path, &OsStr)>> {
    if path.components().any(|part| part == Component::ParentDir) {
        return Err(invalid("a path in a layer may not hold `..`"));
    }
    Ok(path.parent().zip(path.file_name()))
}

fn link_name(entry: &tar::Entry<impl Read>) -> io::Result<PathBuf> {
    let name = entry.link_name()?.ok_or_else(|| invalid("a link has no target"))?;
    Ok(name.into_owned())
}

fn is_folder(place: &Path) -> bool {
    place.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// The owner keeps every right, so that later layers and `prune` can change the folder.
fn make_folder(place: &Path, mode: u32) -> io::Result<()> {
    if !is_folder(place) {
        fs::create_dir(place)?;
    }
    fs::set_permissions(place, Permissions::from_mode(mode & 0o1777 | 0o700))
}

fn remove(place: &Path) -> io::Result<()> {
    match place.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(place),
        Ok(_) => fs::remove_file(place),
        Err(_) => Ok(()),
    }
}
