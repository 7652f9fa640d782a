//! What several requests have in common, and the two that need more than a few lines.

use std::ffi::OsStr;
use std::io;
use std::path::Path;

use fuser::{FopenFlags, INodeNo, ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyWrite, Request};
use rustix::fs::FileType;

use super::Server;
use super::reply::{Listed, lend};
use crate::model::FileOp;
use crate::storage::tree::{Id, New};
use crate::storage::volume::Disk;

impl Server {
    /// Past the page cache, one `read` or `write` is one request, so faults count what programs
    /// do. Before Linux 6.6 that rules out shared mappings, and is kept for faults on `read`,
    /// whose errors read-ahead would swallow.
    pub(super) fn caching(&self, path: &Path) -> FopenFlags {
        if self.can_map_uncached || self.injector.cares_about(FileOp::Read, Some(path)) {
            FopenFlags::FOPEN_DIRECT_IO
        } else {
            FopenFlags::empty()
        }
    }

    pub(super) fn make(
        &self,
        request: &Request,
        folder: INodeNo,
        name: &OsStr,
        new: New,
        reply: ReplyEntry,
    ) {
        let op = match new {
            New::Folder(_) => FileOp::Mkdir,
            New::Symlink(_) => FileOp::Symlink,
            New::File(..) => FileOp::Create,
        };
        let (operation, name) = (self.on_entry(request, op, folder, name), name.to_owned());
        self.perform(operation, reply, move |disk, _| {
            let id = disk.tree.create(folder.0, &name, &new)?;
            lend(&mut disk.tree, id)
        });
    }

    pub(super) fn remove(
        &self,
        request: &Request,
        op: FileOp,
        folder: INodeNo,
        name: &OsStr,
        reply: ReplyEmpty,
    ) {
        let (operation, name) = (self.on_entry(request, op, folder, name), name.to_owned());
        self.perform(operation, reply, move |disk, _| {
            disk.tree.remove(folder.0, &name)?;
            disk.written.follow(&disk.tree);
            Ok(())
        });
    }

    /// Pages of a shared mapping come when the kernel chooses, with no caller to show a fault to.
    /// Those that come after the power has failed are lost.
    pub(super) fn write_back(&self, node: INodeNo, offset: u64, data: &[u8], reply: ReplyWrite) {
        if self.injector.power.is_off() {
            return reply.written(data.len() as u32);
        }
        self.answer(reply, |disk| disk.write(node.0, offset, data));
    }

    /// A listing takes several requests. Faults count only the first.
    pub(super) fn list(
        &self,
        request: &Request,
        folder: INodeNo,
        after: u64,
        reply: ReplyDirectory,
    ) {
        let fill = move |disk: &mut Disk| page(disk, folder.0, after);
        if after == 0 {
            self.perform(self.on_node(request, FileOp::Readdir, folder), reply, move |disk, _| {
                fill(disk)
            });
        } else {
            self.answer(reply, fill);
        }
    }
}

fn page(disk: &mut Disk, folder: Id, after: u64) -> io::Result<Vec<Listed>> {
    /// More than fit into the 4 KiB that the kernel usually offers.
    const ENTRIES: usize = 128;
    let dots = [(1, ".", folder), (2, "..", disk.tree.parent(folder))];
    let dots = dots.map(|(at, name, id)| (at, OsStr::new(name), id, FileType::Directory));
    let dots = dots.into_iter().filter(|(at, ..)| *at > after);
    let entries = dots.chain(disk.tree.entries(folder, after)?).take(ENTRIES);
    Ok(entries
        .map(|(position, name, id, kind)| Listed { position, name: name.to_owned(), id, kind })
        .collect())
}
