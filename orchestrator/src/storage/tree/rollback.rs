//! Puts the backing tree back to what was synced.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::fs::{FileType, RenameFlags};

use super::unsynced::{BLOCK, LIMIT, SyncedData, SyncedNames, Unsynced};
use super::{Id, Tree};

type Place = (Id, OsString);

impl Tree {
    /// Undoes every change that was not synced; with `keep_names`, only those to data.
    pub fn roll_back(&mut self, keep_names: bool) -> io::Result<()> {
        // Taken out, so that the changes made here are not themselves recorded.
        let Some(mut unsynced) = self.unsynced.take() else {
            return Ok(());
        };
        if unsynced.is_incomplete {
            return Err(io::Error::other(format!(
                "more than {} MiB was overwritten or deleted without a sync, which is more than \
                 backlot keeps",
                LIMIT >> 20
            )));
        }
        for (&id, data) in &unsynced.data {
            if self.nodes.is_named(id) {
                self.restore_data(id, data)?;
            }
        }
        if !keep_names {
            Renaming {
                tree: self,
                unsynced: &mut unsynced,
                parked: Vec::new(),
                revived: HashMap::new(),
            }
            .run()?;
        }
        self.unsynced = Some(Unsynced::default());
        Ok(())
    }

    fn restore_data(&mut self, id: Id, data: &SyncedData) -> io::Result<()> {
        let file = self.file(id, true)?;
        file.set_len(data.intact)?;
        file.set_len(data.size)?;
        data.blocks.iter().try_for_each(|(block, old)| file.write_all_at(old, block * BLOCK))
    }
}

/// First moves aside whatever has an unsynced name, then fills each synced name again, and at last
/// deletes what is still aside.
struct Renaming<'a> {
    tree: &'a mut Tree,
    unsynced: &'a mut Unsynced,
    parked: Vec<Place>,
    /// The new node for each deleted one that is back.
    revived: HashMap<Id, Id>,
}

impl Renaming<'_> {
    fn run(mut self) -> io::Result<()> {
        let existing =
            self.unsynced.names.extract_if(|&folder, _| self.tree.nodes.is_named(folder));
        let mut folders: Vec<(Id, SyncedNames)> = existing.collect();
        folders.sort_by_key(|(folder, _)| *folder);
        for (folder, names) in &folders {
            names.keys().try_for_each(|name| self.park(*folder, name))?;
        }
        let mut moves = Vec::new();
        while let Some((folder, names)) = folders.pop() {
            for (name, id) in names {
                let Some(id) = id else { continue };
                let id = self.revived.get(&id).copied().unwrap_or(id);
                if !self.tree.nodes.is_named(id) {
                    folders.extend(self.revive(id, (folder, name))?);
                } else if self.tree.kind(id)? == FileType::Directory {
                    moves.push((id, (folder, name)));
                } else {
                    self.tree.link(id, folder, &name)?;
                }
            }
        }
        self.move_folders_back(moves);
        for (folder, name) in self.parked {
            if self.tree.nodes.child(folder, &name).is_some() {
                self.tree.remove_all(folder, &name)?;
            }
        }
        Ok(())
    }

    fn park(&mut self, folder: Id, name: &OsString) -> io::Result<()> {
        if self.tree.nodes.child(folder, name).is_some() {
            let aside = OsString::from(format!("{PARKED}{}", self.parked.len()));
            self.tree.rename((folder, name), (folder, &aside), RenameFlags::NOREPLACE)?;
            self.parked.push((folder, aside));
        }
        Ok(())
    }

    /// Returns the names that a revived folder had.
    fn revive(&mut self, old: Id, (folder, name): Place) -> io::Result<Option<(Id, SyncedNames)>> {
        let remains = self.unsynced.remains.get(&old).ok_or(io::ErrorKind::NotFound)?;
        let id = self.tree.create(folder, &name, remains)?;
        self.tree.nodes.get_mut(id)?.created_mode = None;
        self.revived.insert(old, id);
        if let Some(data) = self.unsynced.data.get(&old) {
            self.tree.restore_data(id, data)?;
        }
        Ok(self.unsynced.names.remove(&old).map(|names| (id, names)))
    }

    /// A folder cannot move below itself, so one move may have to wait for another. A folder whose
    /// new name was synced too is not parked, and stays where it is.
    fn move_folders_back(&mut self, mut moves: Vec<(Id, Place)>) {
        loop {
            let waiting = moves.len();
            moves.retain(|(id, (folder, name))| match self.tree.nodes.place(*id) {
                Some((parent, aside))
                    if aside.as_encoded_bytes().starts_with(PARKED.as_bytes()) =>
                {
                    let aside = aside.to_owned();
                    let flags = RenameFlags::NOREPLACE;
                    self.tree.rename((parent, &aside), (*folder, name), flags).is_err()
                }
                _ => false,
            });
            if moves.len() == waiting {
                return;
            }
        }
    }
}

const PARKED: &str = ".backlot-unsynced-";
