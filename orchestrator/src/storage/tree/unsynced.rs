//! What a power loss would undo.
//!
//! Changes go straight to the backing tree; this keeps what they replaced. An fsync of a file drops
//! the record of its data, and an fsync of a folder the record of its names.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::io;
use std::ops::Range;

use rustix::fs::{FileType, SeekFrom};

use super::{Id, New, Tree};

pub const BLOCK: u64 = 4096;
/// How much replaced data is kept.
pub const LIMIT: u64 = 1 << 30;
/// What a name costs against the limit.
const NAME_COST: u64 = 512;

/// What each name that has changed led to when its folder was last synced.
pub type SyncedNames = BTreeMap<OsString, Option<Id>>;

/// How a file's data, as last synced, differs from what it holds now.
pub struct SyncedData {
    pub size: u64,
    /// The file was truncated to this. Beyond it, whatever is not in `blocks` was a hole.
    pub intact: u64,
    pub blocks: BTreeMap<u64, Vec<u8>>,
}

#[derive(Default)]
pub struct Unsynced {
    pub names: HashMap<Id, SyncedNames>,
    pub data: HashMap<Id, SyncedData>,
    /// How to create again what was deleted.
    pub remains: HashMap<Id, New>,
    /// How many of `names` lead to each node.
    wanted: HashMap<Id, usize>,
    bytes: u64,
    /// Something was not kept, so rolling back would give a wrong result.
    pub is_incomplete: bool,
}

impl Unsynced {
    fn spend(&mut self, bytes: u64) -> bool {
        self.bytes += bytes;
        self.is_incomplete |= self.bytes > LIMIT;
        !self.is_incomplete
    }

    fn note_entry(&mut self, folder: Id, name: &OsStr, before: Option<Id>, now: Option<Id>) {
        match self.names.get(&folder).and_then(|names| names.get(name)) {
            Some(&synced) if synced == now => {
                self.names.get_mut(&folder).and_then(|names| names.remove(name));
                self.release(vec![synced]);
            }
            Some(_) => {}
            None => {
                if self.spend(NAME_COST) {
                    self.names.entry(folder).or_default().insert(name.to_owned(), before);
                    before.into_iter().for_each(|id| *self.wanted.entry(id).or_default() += 1);
                }
            }
        }
    }

    /// Drops the records of a node that is gone, unless a power loss would bring it back.
    pub fn forget_if_unwanted(&mut self, id: Id) {
        if !self.wanted.contains_key(&id) {
            self.forget(id);
        }
    }

    fn forget(&mut self, id: Id) {
        let names = self.take_records(id);
        self.release(names);
    }

    /// Returns what its names led to.
    fn take_records(&mut self, id: Id) -> Vec<Option<Id>> {
        let blocks = self.data.remove(&id).map_or(0, |data| data.blocks.len());
        self.bytes -= blocks as u64 * BLOCK;
        self.names.remove(&id).unwrap_or_default().into_values().collect()
    }

    fn release(&mut self, mut targets: Vec<Option<Id>>) {
        while let Some(target) = targets.pop() {
            self.bytes -= NAME_COST;
            let Some(id) = target else { continue };
            match self.wanted.get_mut(&id) {
                Some(count @ 2..) => *count -= 1,
                _ => {
                    self.wanted.remove(&id);
                    if self.remains.remove(&id).is_some() {
                        targets.extend(self.take_records(id));
                    }
                }
            }
        }
    }
}

impl Tree {
    pub fn sync(&mut self, id: Id) {
        if let Some(unsynced) = &mut self.unsynced
            && !unsynced.remains.contains_key(&id)
        {
            unsynced.forget(id);
        }
    }

    pub(super) fn entry_changed(&mut self, folder: Id, name: &OsStr, before: Option<Id>) {
        if let Some(unsynced) = &mut self.unsynced {
            unsynced.note_entry(folder, name, before, self.nodes.child(folder, name));
        }
    }

    /// The record for a file that is about to change, if records are kept.
    fn synced_data(&mut self, id: Id) -> io::Result<Option<&mut SyncedData>> {
        if self.unsynced.as_ref().is_none_or(|unsynced| unsynced.is_incomplete) {
            return Ok(None);
        }
        let size = self.stat(id)?.st_size.cast_unsigned();
        let untouched = SyncedData { size, intact: size, blocks: BTreeMap::new() };
        Ok(self.unsynced.as_mut().map(|unsynced| unsynced.data.entry(id).or_insert(untouched)))
    }

    /// Call before `range` is overwritten.
    pub(super) fn keep_data(&mut self, id: Id, range: Range<u64>) -> io::Result<()> {
        let Some(&mut SyncedData { intact, .. }) = self.synced_data(id)? else {
            return Ok(());
        };
        for block in range.start / BLOCK..range.end.min(intact).div_ceil(BLOCK) {
            if self.synced_data(id)?.is_none_or(|data| data.blocks.contains_key(&block)) {
                continue;
            }
            let mut old = self.read(id, block * BLOCK, BLOCK as usize)?;
            old.truncate((intact - block * BLOCK).min(BLOCK) as usize);
            if let Some(data) = self.synced_data(id)? {
                data.blocks.insert(block, old);
            }
            if !self.unsynced.as_mut().is_some_and(|unsynced| unsynced.spend(BLOCK)) {
                break;
            }
        }
        Ok(())
    }

    /// Call before `range` becomes a hole. It may be vast, so what is a hole already is skipped.
    pub(super) fn keep_sparse(&mut self, id: Id, range: Range<u64>) -> io::Result<()> {
        let mut offset = range.start;
        while self.synced_data(id)?.is_some()
            && let Ok(start) = self.seek(id, SeekFrom::Data(offset))
            && start < range.end
        {
            offset = self.seek(id, SeekFrom::Hole(start))?;
            self.keep_data(id, start..offset.min(range.end))?;
        }
        Ok(())
    }

    /// Call before the file is truncated to `size`.
    pub(super) fn keep_tail(&mut self, id: Id, size: u64) -> io::Result<()> {
        self.keep_sparse(id, size..u64::MAX)?;
        if let Some(data) = self.synced_data(id)? {
            data.intact = data.intact.min(size);
        }
        Ok(())
    }

    /// Call when a node has lost its last name.
    pub(super) fn keep_remains(&mut self, id: Id) {
        if !self.unsynced.as_ref().is_some_and(|unsynced| unsynced.wanted.contains_key(&id)) {
            return;
        }
        let remains = self.remains(id);
        if let Some(unsynced) = &mut self.unsynced {
            match remains {
                Ok(remains) => _ = unsynced.remains.insert(id, remains),
                Err(_) => unsynced.is_incomplete = true,
            }
        }
    }

    fn remains(&mut self, id: Id) -> io::Result<New> {
        let mode = self.stat(id)?.st_mode;
        Ok(match self.kind(id)? {
            FileType::Directory => New::Folder(mode),
            FileType::Symlink => New::Symlink(self.link_target(id)?),
            kind => {
                if kind == FileType::RegularFile {
                    self.keep_tail(id, 0)?;
                }
                New::File(kind, mode)
            }
        })
    }
}
