//! Operations on the entries of folders.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, RenameFlags};
use rustix::io::Errno;

use super::access::{Anchor, insist, magic_link, open_entry, reopen, set_mode};
use super::{Id, Tree};

/// What globs and reports call a file made with `O_TMPFILE`, in its folder.
pub const NAMELESS: &str = "(nameless)";

/// Something to create, with its mode.
#[derive(Clone)]
pub enum New {
    Folder(u32),
    Symlink(PathBuf),
    /// A regular file, a FIFO or a socket.
    File(FileType, u32),
}

impl Tree {
    pub fn lookup(&mut self, folder: Id, name: &OsStr) -> io::Result<Id> {
        if let Some(id) = self.nodes.child(folder, name) {
            return Ok(id);
        }
        let stat = rustix::fs::fstat(open_entry(&*self.anchor(folder)?, name)?)?;
        let kind = FileType::from_raw_mode(stat.st_mode);
        let is_shared = kind == FileType::RegularFile && stat.st_nlink > 1;
        let id = self.nodes.discover(kind, (stat.st_dev, stat.st_ino), is_shared);
        self.nodes.attach(folder, name, id);
        Ok(id)
    }

    /// The entries after a position in the listing, each with its own position.
    pub fn entries(
        &mut self,
        folder: Id,
        after: u64,
    ) -> io::Result<impl Iterator<Item = (u64, &OsStr, Id, FileType)>> {
        if !self.nodes.get(folder)?.is_listed {
            for name in self.names_on_disk(folder)?.iter().rev() {
                self.lookup(folder, name)?;
            }
            self.nodes.get_mut(folder)?.is_listed = true;
        }
        let entries = self.nodes.get(folder)?.entries_after(after);
        Ok(entries.filter_map(|(at, name, id)| Some((at, name, id, self.kind(id).ok()?))))
    }

    pub fn children(&mut self, folder: Id) -> io::Result<Vec<(OsString, Id)>> {
        let entries = self.entries(folder, 0)?;
        Ok(entries.map(|(_, name, id, _)| (name.to_owned(), id)).collect())
    }

    fn names_on_disk(&mut self, folder: Id) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in Dir::new(reopen(&*self.anchor(folder)?, OFlags::DIRECTORY)?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                names.push(name.to_owned());
            }
        }
        Ok(names)
    }

    pub fn create(&mut self, folder: Id, name: &OsStr, new: &New) -> io::Result<Id> {
        let parent = self.anchor(folder)?;
        insist(&[&parent], || match new {
            New::Folder(_) => rustix::fs::mkdirat(&parent, name, Mode::empty()),
            New::Symlink(target) => rustix::fs::symlinkat(target, &parent, name),
            New::File(kind @ (FileType::RegularFile | FileType::Fifo | FileType::Socket), _) => {
                rustix::fs::mknodat(&parent, name, *kind, Mode::empty(), 0)
            }
            New::File(..) => Err(Errno::PERM),
        })?;
        let id = self.lookup(folder, name)?;
        self.entry_changed(folder, name, None);
        if let New::Folder(mode) | New::File(_, mode) = *new {
            // Set apart from the creation, where this process's own umask would apply.
            let inherited = self.stat(id)?.st_mode & Mode::SGID.bits();
            self.set_first_mode(id, mode | inherited)?;
        }
        Ok(id)
    }

    /// `O_TMPFILE`.
    pub fn create_nameless(&mut self, folder: Id, mode: u32) -> io::Result<Id> {
        self.descriptors.check_room_to_pin()?;
        let parent = self.anchor(folder)?;
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = insist(&[&parent], || rustix::fs::openat(&parent, ".", flags, Mode::empty()))?;
        let path = self.nodes.path(folder).join(NAMELESS);
        let id = self.nodes.add(FileType::RegularFile, path);
        self.descriptors.pin(id, Arc::new(file));
        self.set_first_mode(id, mode)?;
        Ok(id)
    }

    fn set_first_mode(&mut self, id: Id, mode: u32) -> io::Result<()> {
        self.nodes.get_mut(id)?.created_mode = Some(mode & 0o7777);
        Ok(set_mode(&*self.anchor(id)?, mode)?)
    }

    pub fn link(&mut self, id: Id, folder: Id, name: &OsStr) -> io::Result<()> {
        let (file, parent) = (self.anchor(id)?, self.anchor(folder)?);
        insist(&[&parent], || {
            rustix::fs::linkat(CWD, magic_link(&file), &parent, name, AtFlags::SYMLINK_FOLLOW)
        })?;
        self.nodes.attach(folder, name, id);
        self.descriptors.close(id);
        self.entry_changed(folder, name, None);
        Ok(())
    }

    /// Removes a file, or an empty folder.
    pub fn remove(&mut self, folder: Id, name: &OsStr) -> io::Result<()> {
        let id = self.lookup(folder, name)?;
        let is_folder = self.kind(id)? == FileType::Directory;
        let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        let parent = self.anchor(folder)?;
        let anchor = self.before_losing_name(id)?;
        insist(&[&parent], || rustix::fs::unlinkat(&parent, name, flags))?;
        self.nodes.detach(folder, name);
        self.entry_changed(folder, name, Some(id));
        self.after_losing_name(id, anchor);
        Ok(())
    }

    pub fn remove_all(&mut self, folder: Id, name: &OsStr) -> io::Result<()> {
        let mut doomed = vec![(folder, name.to_owned())];
        let mut next = 0;
        while let Some((folder, name)) = doomed.get(next) {
            let id = self.lookup(*folder, name)?;
            if self.kind(id)? == FileType::Directory {
                doomed.extend(self.children(id)?.into_iter().map(|(name, _)| (id, name)));
            }
            next += 1;
        }
        doomed.iter().rev().try_for_each(|(folder, name)| self.remove(*folder, name))
    }

    pub fn rename(
        &mut self,
        from: (Id, &OsStr),
        to: (Id, &OsStr),
        flags: RenameFlags,
    ) -> io::Result<()> {
        if flags.contains(RenameFlags::WHITEOUT) {
            return Err(Errno::INVAL.into());
        }
        let moved = self.lookup(from.0, from.1)?;
        let displaced = self.lookup(to.0, to.1).ok();
        let overwritten = match displaced {
            Some(id) if !flags.contains(RenameFlags::EXCHANGE) => {
                Some((id, self.before_losing_name(id)?))
            }
            _ => None,
        };
        // Moving a folder rewrites its `..`, which takes permission on the folder itself.
        let (source, target) = (self.anchor(from.0)?, self.anchor(to.0)?);
        let (first, second) = (self.anchor(moved)?, self.anchor(displaced.unwrap_or(moved))?);
        insist(&[&source, &target, &first, &second], || {
            rustix::fs::renameat_with(&source, from.1, &target, to.1, flags)
        })?;
        if displaced == Some(moved) {
            return Ok(());
        }
        self.nodes.detach(from.0, from.1);
        self.nodes.detach(to.0, to.1);
        self.nodes.attach(to.0, to.1, moved);
        if let (Some(displaced), None) = (displaced, &overwritten) {
            self.nodes.attach(from.0, from.1, displaced);
        }
        self.entry_changed(from.0, from.1, Some(moved));
        self.entry_changed(to.0, to.1, displaced);
        if let Some((id, anchor)) = overwritten {
            self.after_losing_name(id, anchor);
        }
        Ok(())
    }

    fn before_losing_name(&mut self, id: Id) -> io::Result<Anchor> {
        self.descriptors.check_room_to_pin()?;
        self.anchor(id)
    }

    fn after_losing_name(&mut self, id: Id, anchor: Anchor) {
        self.descriptors.close(id);
        if !self.nodes.is_named(id) {
            self.descriptors.pin(id, anchor);
            self.keep_remains(id);
            self.drop_if_unreachable(id);
        }
    }
}
