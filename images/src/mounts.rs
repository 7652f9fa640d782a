//! `mounts`: small folders are copied, large ones are shown through an overlay.
//!
//! A copy behaves like a disk in every way. An overlay costs the same at any size, but renaming
//! one of its original folders fails with `EXDEV`.

use std::fs::{self, FileType};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use crate::error::{During, Error, Result};
use crate::exclude::Exclusions;
use crate::host::{Folder, MountTable, WRITABLE_FILE_BYTES};
use crate::{Entry, MountSpec};

const COPIED_ENTRIES: usize = 1000;
const COPIED_BYTES: u64 = 8 << 20;

pub(crate) fn plan(mount: &MountSpec, table: &MountTable, entries: &mut Vec<Entry>) -> Result<()> {
    let refuse = |reason: String| Error::Mount { from: mount.from.clone(), reason };
    let to = destination(&mount.to).map_err(|reason| refuse(reason.into()))?;
    let exclusions = Exclusions::new(&mount.exclude).map_err(refuse)?;
    let source = fs::canonicalize(&mount.from).map_err(|error| refuse(error.to_string()))?;
    if source.is_file() {
        entries.push(Entry::copy_or_bind(&source, to, WRITABLE_FILE_BYTES)?);
        return Ok(());
    }
    if !source.is_dir() || source.ancestors().any(|path| table.is_of_the_kernel(path)) {
        return Err(refuse("only regular files and folders can be".into()));
    }
    fs::read_dir(&source).map_err(|error| refuse(error.to_string()))?;

    let survey = Survey::of(&source, &exclusions, table);
    if survey.is_small(&source) {
        return survey.copy(&source, &to, entries);
    }
    let folder = Folder {
        hidden: survey.hidden.iter().map(|path| source.join(path)).collect(),
        source,
        path: to,
        writable: true,
        is_input: true,
    };
    folder.plan(table, entries)
}

fn destination(to: &Path) -> std::result::Result<PathBuf, &'static str> {
    let mut path = PathBuf::from("/");
    for component in to.components() {
        match component {
            Component::ParentDir => drop(path.pop()),
            other => path.push(other),
        }
    }
    if path == Path::new("/") {
        Err("`to` cannot be `/`; use `image = \"dir:PATH\"` for a whole root")
    } else if ["/proc", "/sys", "/dev"].iter().any(|own| path.starts_with(own)) {
        Err("`to` cannot lie in /proc, /sys or /dev")
    } else {
        Ok(path)
    }
}

/// What a folder holds, by relative path.
#[derive(Default)]
pub(crate) struct Survey {
    /// Parents first. Complete only while it is short enough to copy.
    kept: Vec<(PathBuf, FileType)>,
    pub hidden: Vec<PathBuf>,
}

impl Survey {
    pub fn of(root: &Path, exclusions: &Exclusions, table: &MountTable) -> Self {
        let mut survey = Self::default();
        let mut pending = vec![PathBuf::new()];
        while let Some(folder) = pending.pop() {
            let source = root.join(&folder);
            let is_below = !folder.as_os_str().is_empty();
            if survey.is_long() && is_below && !exclusions.has_patterns() && is_generated(&source) {
                continue;
            }
            let listing = match fs::read_dir(&source) {
                Ok(listing) if !table.is_of_the_kernel(&source) => listing,
                // What cannot be searched for secrets is not shown.
                _ => {
                    survey.hidden.extend(is_below.then_some(folder));
                    continue;
                }
            };
            for entry in listing.flatten() {
                let Ok(kind) = entry.file_type() else {
                    continue;
                };
                let path = folder.join(entry.file_name());
                let is_plain = kind.is_dir() || kind.is_file() || kind.is_symlink();
                if !is_plain || exclusions.leaves_out(&path, kind.is_dir()) {
                    survey.hidden.push(path);
                    continue;
                }
                if kind.is_dir() {
                    pending.push(path.clone());
                }
                if !survey.is_long() {
                    survey.kept.push((path, kind));
                }
            }
        }
        survey
    }

    fn is_long(&self) -> bool {
        self.kept.len() > COPIED_ENTRIES
    }

    fn is_small(&self, root: &Path) -> bool {
        let files = self.kept.iter().filter(|(_, kind)| kind.is_file());
        let sizes = files.filter_map(|(path, _)| Some(root.join(path).metadata().ok()?.len()));
        !self.is_long() && sizes.fold(0, u64::saturating_add) <= COPIED_BYTES
    }

    fn copy(&self, root: &Path, to: &Path, entries: &mut Vec<Entry>) -> Result<()> {
        entries.push(copy_folder(root, to.to_owned())?);
        for (relative, kind) in &self.kept {
            let (source, path) = (root.join(relative), to.join(relative));
            let entry = if kind.is_dir() {
                copy_folder(&source, path)
            } else if kind.is_file() {
                Entry::copy_or_bind(&source, path, WRITABLE_FILE_BYTES)
            } else {
                let target = fs::read_link(&source).during("read", &source);
                target.map(|target| Entry::Symlink { path, target })
            };
            match entry {
                // An editor or a build may remove its temporary files at any time.
                Err(_) if source.symlink_metadata().is_err() => {}
                entry => entries.push(entry?),
            }
        }
        Ok(())
    }
}

fn copy_folder(source: &Path, path: PathBuf) -> Result<Entry> {
    let mode = fs::metadata(source).during("read", source)?.mode() & 0o777;
    Ok(Entry::Dir { path, mode })
}

/// Whether a tool fills the folder. Such folders hold most of a project's files and none of the
/// user's `.env` files, so searching them would only slow every boot.
fn is_generated(folder: &Path) -> bool {
    let known = [".git", "node_modules", "site-packages"];
    known.iter().any(|name| folder.ends_with(name)) || folder.join("CACHEDIR.TAG").exists()
}
