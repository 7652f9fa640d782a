//! The parts of the host that appear inside under their own paths.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::{Folder, MountTable, Trail, children};
use crate::Entry;
use crate::error::{During, Result};

/// Collects folders, files and links, and shows each once however often it was asked for.
#[derive(Default)]
pub(crate) struct View {
    folders: BTreeMap<PathBuf, Folder>,
    files: BTreeSet<PathBuf>,
    links: BTreeMap<PathBuf, PathBuf>,
}

impl View {
    /// Shows a file or a folder with the links that lead to it. `hidden` is relative to it.
    pub fn show(&mut self, path: &Path, hidden: &[impl AsRef<Path>], is_input: bool) -> Result<()> {
        let Trail { links, end } = Trail::follow(path).during("read", path)?;
        self.links.extend(links);
        if end.is_dir() {
            let hidden = hidden.iter().map(|relative| end.join(relative));
            let folder = Folder {
                hidden: hidden.filter(|path| is_reached_directly(path)).collect(),
                source: end.clone(),
                path: end.clone(),
                writable: false,
                is_input,
            };
            self.folders.entry(end).or_insert(folder);
        } else {
            self.files.insert(end);
        }
        Ok(())
    }

    /// Shows all of a file or a folder of the user's.
    pub fn show_whole(&mut self, path: &Path) -> Result<()> {
        self.show(path, &[] as &[&str], true)
    }

    /// Whether a canonical path lies in a shown folder.
    pub fn covers(&self, path: &Path) -> bool {
        let shows = |folder: &Folder| !folder.hidden.iter().any(|hidden| path.starts_with(hidden));
        let mut enclosing = path.ancestors().filter_map(|above| self.folders.get(above));
        enclosing.any(shows)
    }

    /// Whether a path of the host leads to the same file inside.
    pub fn leads_somewhere(&self, path: &Path) -> bool {
        Trail::follow(path).is_ok_and(|Trail { links, end }| {
            let is_shown = |place: &PathBuf| self.links.contains_key(place) || self.covers(place);
            links.iter().all(|(place, _)| is_shown(place))
                && (self.files.contains(&end) || self.covers(&end))
        })
    }

    pub fn plan(self, mounts: &MountTable, entries: &mut Vec<Entry>) -> Result<()> {
        let wanted = (self.folders.keys().chain(&self.files)).chain(self.links.keys());
        let wanted: BTreeSet<PathBuf> = wanted.cloned().collect();

        // The map is sorted, so a folder comes right before those that it holds.
        let mut outermost: Vec<Folder> = Vec::new();
        for folder in self.folders.into_values() {
            match outermost.last_mut() {
                Some(outer) if folder.source.starts_with(&outer.source) => {
                    outer.hidden.extend(folder.hidden);
                }
                _ => outermost.push(folder),
            }
        }
        for folder in &mut outermost {
            let hidden = std::mem::take(&mut folder.hidden).into_iter();
            folder.hidden = hidden.flat_map(|path| sparing(path, &wanted)).collect();
            folder.plan(mounts, entries)?;
        }

        let is_loose = |path: &Path| !outermost.iter().any(|outer| path.starts_with(&outer.path));
        for file in self.files.iter().filter(|file| is_loose(file)) {
            entries.push(Entry::host_file(file, file)?);
        }
        let links = self.links.into_iter().filter(|(path, _)| is_loose(path));
        entries.extend(links.map(|(path, target)| Entry::Symlink { path, target }));
        Ok(())
    }
}

/// Whether the path exists with no link among its parents; hiding it would replace that link.
fn is_reached_directly(path: &Path) -> bool {
    let is_canonical = |parent: &Path| parent.canonicalize().is_ok_and(|real| real == parent);
    path.symlink_metadata().is_ok() && path.parent().is_some_and(is_canonical)
}

/// What to hide so that all of `hidden` is gone but for the wanted paths in it.
fn sparing(hidden: PathBuf, wanted: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    if wanted.contains(&hidden) {
        Vec::new()
    } else if wanted.iter().any(|path| path.starts_with(&hidden)) {
        let parts = children(&hidden).into_iter();
        parts.flat_map(|part| sparing(part, wanted)).collect()
    } else {
        vec![hidden]
    }
}
