//! Operations on the data and attributes of one file.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::fs::{
    AtFlags, CWD, FallocateFlags, FileType, SeekFrom, Stat, StatVfs, Timestamps, XattrFlags,
};
use rustix::io::Errno;

use super::access::{Anchor, insist, magic_link, set_mode};
use super::{Id, Tree};

/// The kernel's limit on an extended attribute, and on the list of their names.
const LARGEST_ATTRIBUTE: usize = 64 * 1024;
/// Other namespaces take privileges, which the sandbox must not borrow from this process.
const ATTRIBUTE_NAMESPACE: &[u8] = b"user.";

impl Tree {
    pub fn stat(&mut self, id: Id) -> io::Result<Stat> {
        Ok(rustix::fs::fstat(self.anchor(id)?)?)
    }

    pub fn usage(&mut self, id: Id) -> io::Result<StatVfs> {
        Ok(rustix::fs::fstatvfs(self.anchor(id)?)?)
    }

    pub fn link_target(&mut self, id: Id) -> io::Result<PathBuf> {
        let target = rustix::fs::readlinkat(self.anchor(id)?, "", Vec::new())?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    /// Fails now if reading or writing would fail later.
    pub fn open(&mut self, id: Id, to_write: bool) -> io::Result<()> {
        self.file(id, to_write).map(drop)
    }

    pub fn read(&mut self, id: Id, offset: u64, size: usize) -> io::Result<Vec<u8>> {
        let mut data = vec![0; size];
        let read = self.file(id, false)?.read_at(&mut data, offset)?;
        data.truncate(read);
        Ok(data)
    }

    pub fn write(&mut self, id: Id, offset: u64, data: &[u8]) -> io::Result<usize> {
        self.keep_data(id, offset..offset.saturating_add(data.len() as u64))?;
        self.file(id, true)?.write_at(data, offset)
    }

    /// How many bytes from `offset` on, up to `length`, can be written without taking new space.
    pub fn allocated(&mut self, id: Id, offset: u64, length: u64) -> u64 {
        let hole = self.seek(id, SeekFrom::Hole(offset)).unwrap_or(offset);
        hole.saturating_sub(offset).min(length)
    }

    pub fn seek(&mut self, id: Id, to: SeekFrom) -> io::Result<u64> {
        Ok(rustix::fs::seek(self.file(id, false)?, to)?)
    }

    pub fn truncate(&mut self, id: Id, size: u64) -> io::Result<()> {
        self.keep_tail(id, size)?;
        self.file(id, true)?.set_len(size)
    }

    pub fn allocate(
        &mut self,
        id: Id,
        flags: FallocateFlags,
        offset: u64,
        length: u64,
    ) -> io::Result<()> {
        let erases = flags.intersects(FallocateFlags::PUNCH_HOLE | FallocateFlags::ZERO_RANGE);
        self.keep_sparse(id, offset..offset.saturating_add(if erases { length } else { 0 }))?;
        Ok(rustix::fs::fallocate(self.file(id, true)?, flags, offset, length)?)
    }

    pub fn set_mode(&mut self, id: Id, mode: u32) -> io::Result<()> {
        Ok(set_mode(&*self.anchor_of_non_link(id)?, mode)?)
    }

    pub fn set_times(&mut self, id: Id, times: &Timestamps) -> io::Result<()> {
        let anchor = self.anchor(id)?;
        Ok(rustix::fs::utimensat(CWD, magic_link(&anchor), times, AtFlags::empty())?)
    }

    pub fn attribute(&mut self, id: Id, name: &OsStr) -> io::Result<Vec<u8>> {
        let anchor = self.anchor_for_attribute(id, name).map_err(|_| Errno::NODATA)?;
        let mut value = vec![0; LARGEST_ATTRIBUTE];
        let path = magic_link(&anchor);
        let length = insist(&[&anchor], || rustix::fs::getxattr(&path, name, &mut value[..]))?;
        value.truncate(length);
        Ok(value)
    }

    /// Each name ends with a NUL.
    pub fn attribute_names(&mut self, id: Id) -> io::Result<Vec<u8>> {
        let anchor = self.anchor(id)?;
        let mut names = vec![0; LARGEST_ATTRIBUTE];
        let length = rustix::fs::listxattr(magic_link(&anchor), &mut names[..])?;
        names.truncate(length);
        let names = names.split_inclusive(|&byte| byte == 0);
        Ok(names.filter(|name| name.starts_with(ATTRIBUTE_NAMESPACE)).flatten().copied().collect())
    }

    pub fn set_attribute(
        &mut self,
        id: Id,
        name: &OsStr,
        value: &[u8],
        flags: XattrFlags,
    ) -> io::Result<()> {
        let anchor = self.anchor_for_attribute(id, name)?;
        insist(&[&anchor], || rustix::fs::setxattr(magic_link(&anchor), name, value, flags))
    }

    pub fn remove_attribute(&mut self, id: Id, name: &OsStr) -> io::Result<()> {
        let anchor = self.anchor_for_attribute(id, name)?;
        insist(&[&anchor], || rustix::fs::removexattr(magic_link(&anchor), name))
    }

    fn anchor_for_attribute(&mut self, id: Id, name: &OsStr) -> io::Result<Anchor> {
        if !name.as_encoded_bytes().starts_with(ATTRIBUTE_NAMESPACE) {
            return Err(Errno::OPNOTSUPP.into());
        }
        self.anchor_of_non_link(id)
    }

    fn anchor_of_non_link(&mut self, id: Id) -> io::Result<Anchor> {
        if self.kind(id)? == FileType::Symlink {
            return Err(Errno::OPNOTSUPP.into());
        }
        self.anchor(id)
    }
}
