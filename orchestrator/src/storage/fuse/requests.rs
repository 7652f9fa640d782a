//! Each FUSE request, as an operation on the tree.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use fuser::{
    BsdFileFlags, Errno, FileHandle as Handle, Filesystem, INodeNo as Node, InitFlags,
    KernelConfig, LockOwner, OpenFlags, Owner, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectory,
    ReplyEmpty, ReplyEntry, ReplyLseek, ReplyOpen, ReplyStatfs, ReplyWrite, ReplyXattr, Request,
    RequestId, TimeOrNow, WriteFlags,
};
use rustix::fs::{FallocateFlags, FileType, RenameFlags, SeekFrom, Timestamps, XattrFlags};

use super::Server;
use super::reply::{attributes, lend, timespec};
use crate::model::FileOp;
use crate::storage::tree::{NAMELESS, New};

/// What one held write can keep in memory.
const LARGEST_WRITE: u32 = 1 << 20;

impl Filesystem for Server {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        self.can_map_uncached =
            config.add_capabilities(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP).is_ok();
        let _ = config.set_max_write(LARGEST_WRITE);
        Ok(())
    }

    fn interrupt(&self, _: &Request, _: RequestId) -> Result<(), Errno> {
        self.waiting.look_again();
        Ok(())
    }

    fn lookup(&self, _: &Request, folder: Node, name: &OsStr, reply: ReplyEntry) {
        self.answer(reply, |disk| {
            disk.tree.lookup(folder.0, name).and_then(|id| lend(&mut disk.tree, id))
        });
    }

    fn forget(&self, _: &Request, node: Node, times: u64) {
        let _ = self.volume.with(|disk| {
            disk.tree.take_back(node.0, times);
            Ok(())
        });
    }

    fn getattr(&self, _: &Request, node: Node, _: Option<Handle>, reply: ReplyAttr) {
        self.answer(reply, |disk| attributes(&mut disk.tree, node.0));
    }

    // There is one user and one group, so a change of owner that the kernel permits changes nothing.
    fn setattr(
        &self,
        request: &Request,
        node: Node,
        mode: Option<u32>,
        _uid: Option<u32>,
        _gid: Option<u32>,
        size: Option<u64>,
        accessed: Option<TimeOrNow>,
        modified: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<Handle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        let op = size.map(|_| FileOp::Truncate).or(mode.map(|_| FileOp::Chmod));
        self.perform(self.on_node(request, op, node), reply, move |disk, _| {
            size.map_or(Ok(()), |size| disk.tree.truncate(node.0, size))?;
            mode.map_or(Ok(()), |mode| disk.tree.set_mode(node.0, mode))?;
            let times = Timestamps {
                last_access: timespec(accessed),
                last_modification: timespec(modified),
            };
            disk.tree.set_times(node.0, &times)?;
            attributes(&mut disk.tree, node.0)
        });
    }

    fn readlink(&self, _: &Request, node: Node, reply: ReplyData) {
        self.answer(reply, |disk| {
            Ok(disk.tree.link_target(node.0)?.into_os_string().into_encoded_bytes())
        });
    }

    fn mknod(
        &self,
        request: &Request,
        folder: Node,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        self.make(request, folder, name, New::File(FileType::from_raw_mode(mode), mode), reply);
    }

    fn mkdir(
        &self,
        request: &Request,
        folder: Node,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        self.make(request, folder, name, New::Folder(mode), reply);
    }

    fn symlink(
        &self,
        request: &Request,
        folder: Node,
        name: &OsStr,
        target: &Path,
        _: Owner,
        reply: ReplyEntry,
    ) {
        self.make(request, folder, name, New::Symlink(target.to_owned()), reply);
    }

    fn unlink(&self, request: &Request, folder: Node, name: &OsStr, reply: ReplyEmpty) {
        self.remove(request, FileOp::Unlink, folder, name, reply);
    }

    fn rmdir(&self, request: &Request, folder: Node, name: &OsStr, reply: ReplyEmpty) {
        self.remove(request, FileOp::Rmdir, folder, name, reply);
    }

    fn rename(
        &self,
        request: &Request,
        folder: Node,
        name: &OsStr,
        new_folder: Node,
        new_name: &OsStr,
        flags: fuser::RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let mut operation = self.on_entry(request, FileOp::Rename, folder, name);
        operation.to = Some(self.path(new_folder).join(new_name));
        let (name, new_name) = (name.to_owned(), new_name.to_owned());
        let flags = RenameFlags::from_bits_retain(flags.bits());
        self.perform(operation, reply, move |disk, _| {
            disk.tree.rename((folder.0, &name), (new_folder.0, &new_name), flags)?;
            disk.written.follow(&disk.tree);
            Ok(())
        });
    }

    fn link(&self, request: &Request, node: Node, folder: Node, name: &OsStr, reply: ReplyEntry) {
        let mut operation = self.on_node(request, FileOp::Link, node);
        operation.to = Some(self.path(folder).join(name));
        let name = name.to_owned();
        self.perform(operation, reply, move |disk, _| {
            disk.tree.link(node.0, folder.0, &name)?;
            disk.written.follow(&disk.tree);
            lend(&mut disk.tree, node.0)
        });
    }

    fn open(&self, request: &Request, node: Node, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let to_write = flags.0 & libc::O_ACCMODE != libc::O_RDONLY;
        let mut operation = self.on_node(request, FileOp::Open, node);
        operation.needs_write_access = to_write;
        let caching = self.caching(&operation.path);
        self.perform(operation, reply, move |disk, _| {
            disk.tree.open(node.0, to_write).map(|()| caching)
        });
    }

    fn create(
        &self,
        request: &Request,
        folder: Node,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let operation = self.on_entry(request, FileOp::Create, folder, name);
        let (name, caching) = (name.to_owned(), self.caching(&operation.path));
        self.perform(operation, reply, move |disk, _| {
            let id = disk.tree.create(folder.0, &name, &New::File(FileType::RegularFile, mode))?;
            Ok((lend(&mut disk.tree, id)?, caching))
        });
    }

    fn tmpfile(
        &self,
        request: &Request,
        folder: Node,
        mode: u32,
        _: u32,
        _: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let operation = self.on_entry(request, FileOp::Create, folder, NAMELESS.as_ref());
        let caching = self.caching(&operation.path);
        self.perform(operation, reply, move |disk, _| {
            let id = disk.tree.create_nameless(folder.0, mode)?;
            Ok((lend(&mut disk.tree, id)?, caching))
        });
    }

    fn read(
        &self,
        request: &Request,
        node: Node,
        _: Handle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let operation = self.on_node(request, FileOp::Read, node);
        self.perform(operation, reply, move |disk, _| {
            disk.tree.read(node.0, offset, size as usize)
        });
    }

    fn write(
        &self,
        request: &Request,
        node: Node,
        _: Handle,
        offset: u64,
        data: &[u8],
        origin: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        if origin.contains(WriteFlags::FUSE_WRITE_CACHE) {
            return self.write_back(node, offset, data, reply);
        }
        let operation = self.on_range(request, node, offset, data.len() as u64);
        let mut data = data.to_vec();
        self.perform(operation, reply, move |disk, length| {
            data.truncate(length as usize);
            let written = disk.write(node.0, offset, &data)?;
            if flags.0 & libc::O_DSYNC != 0 {
                disk.tree.sync(node.0);
            }
            Ok(written)
        });
    }

    fn fallocate(
        &self,
        request: &Request,
        node: Node,
        _: Handle,
        offset: u64,
        length: u64,
        mode: i32,
        reply: ReplyEmpty,
    ) {
        let flags = FallocateFlags::from_bits_retain(mode.cast_unsigned());
        let reserved = if flags.contains(FallocateFlags::PUNCH_HOLE) { 0 } else { length };
        let mut operation = self.on_range(request, node, offset, reserved);
        operation.kind = Some(FileOp::Truncate);
        self.perform(operation, reply, move |disk, _| {
            disk.tree.allocate(node.0, flags, offset, length)
        });
    }

    fn lseek(
        &self,
        _: &Request,
        node: Node,
        _: Handle,
        offset: i64,
        whence: i32,
        reply: ReplyLseek,
    ) {
        let to = if whence == libc::SEEK_HOLE { SeekFrom::Hole } else { SeekFrom::Data };
        self.answer(reply, |disk| disk.tree.seek(node.0, to(offset.cast_unsigned())));
    }

    fn flush(&self, request: &Request, node: Node, _: Handle, _: LockOwner, reply: ReplyEmpty) {
        if !self.injector.cares_about(FileOp::Close, None) {
            // The kernel then stops asking.
            return reply.error(Errno::ENOSYS);
        }
        self.perform(self.on_node(request, FileOp::Close, node), reply, |_, _| Ok(()));
    }

    fn release(
        &self,
        _: &Request,
        node: Node,
        _: Handle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.answer(reply, |disk| {
            disk.written.closed(node.0);
            Ok(())
        });
    }

    fn fsync(&self, request: &Request, node: Node, _: Handle, _: bool, reply: ReplyEmpty) {
        self.perform(self.on_node(request, FileOp::Fsync, node), reply, move |disk, _| {
            disk.tree.sync(node.0);
            Ok(())
        });
    }

    fn fsyncdir(
        &self,
        request: &Request,
        node: Node,
        handle: Handle,
        data_only: bool,
        reply: ReplyEmpty,
    ) {
        self.fsync(request, node, handle, data_only, reply);
    }

    fn readdir(
        &self,
        request: &Request,
        folder: Node,
        _: Handle,
        after: u64,
        reply: ReplyDirectory,
    ) {
        self.list(request, folder, after, reply);
    }

    fn statfs(&self, _: &Request, node: Node, reply: ReplyStatfs) {
        let room = self.injector.room(&self.path(node));
        self.answer(reply, |disk| {
            let mut usage = disk.tree.usage(node.0)?;
            usage.f_bfree =
                usage.f_bfree.min(room.map_or(u64::MAX, |bytes| bytes / usage.f_frsize.max(1)));
            usage.f_bavail = usage.f_bavail.min(usage.f_bfree);
            Ok(usage)
        });
    }

    fn getxattr(&self, _: &Request, node: Node, name: &OsStr, room: u32, reply: ReplyXattr) {
        self.answer(reply, |disk| Ok((disk.tree.attribute(node.0, name)?, room)));
    }

    fn listxattr(&self, _: &Request, node: Node, room: u32, reply: ReplyXattr) {
        self.answer(reply, |disk| Ok((disk.tree.attribute_names(node.0)?, room)));
    }

    fn setxattr(
        &self,
        request: &Request,
        node: Node,
        name: &OsStr,
        value: &[u8],
        flags: i32,
        _: u32,
        reply: ReplyEmpty,
    ) {
        let (name, value) = (name.to_owned(), value.to_vec());
        let flags = XattrFlags::from_bits_retain(flags.cast_unsigned());
        self.perform(self.on_node(request, None, node), reply, move |disk, _| {
            disk.tree.set_attribute(node.0, &name, &value, flags)
        });
    }

    fn removexattr(&self, request: &Request, node: Node, name: &OsStr, reply: ReplyEmpty) {
        let name = name.to_owned();
        self.perform(self.on_node(request, None, node), reply, move |disk, _| {
            disk.tree.remove_attribute(node.0, &name)
        });
    }
}
