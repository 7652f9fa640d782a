//! The folder behind the file layer, and every operation on it.
//!
//! The sandbox decides what lies in the folder, so nothing here takes a path: each step opens one
//! name relative to its parent, without following links.

mod access;
mod content;
mod names;
mod nodes;
mod rollback;
mod unsynced;

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use access::Descriptors;
pub use names::{NAMELESS, New};
pub use nodes::{Id, ROOT};
use nodes::{Node, Nodes};
use unsynced::Unsynced;

pub struct Tree {
    /// Where the folder lies in the sandbox.
    mounted_at: PathBuf,
    nodes: Nodes,
    descriptors: Descriptors,
    /// Kept only where the power can fail.
    unsynced: Option<Unsynced>,
}

impl Tree {
    pub fn new(mounted_at: PathBuf, root: OwnedFd, can_lose_power: bool) -> Self {
        Self {
            mounted_at,
            nodes: Nodes::default(),
            descriptors: Descriptors::new(root),
            unsynced: can_lose_power.then(Unsynced::default),
        }
    }

    /// The path in the sandbox. A deleted file keeps its last one.
    pub fn path(&self, id: Id) -> PathBuf {
        self.mounted_at.components().chain(self.nodes.path(id).components()).collect()
    }

    /// What lies at a path in the sandbox. Links are not followed.
    pub fn find(&mut self, path: &Path) -> io::Result<Id> {
        let below = path.strip_prefix(&self.mounted_at).map_err(|_| io::ErrorKind::NotFound)?;
        below.iter().try_fold(ROOT, |folder, name| self.lookup(folder, name))
    }

    pub fn kind(&self, id: Id) -> io::Result<FileType> {
        Ok(self.nodes.get(id)?.kind)
    }

    pub fn parent(&self, id: Id) -> Id {
        self.nodes.place(id).map_or(ROOT, |(folder, _)| folder)
    }

    /// The mode that the file had when it appeared, unless it was there from the start.
    pub fn created_mode(&self, id: Id) -> Option<u32> {
        self.nodes.get(id).ok()?.created_mode
    }

    pub fn contains(&self, id: Id) -> bool {
        self.nodes.get(id).is_ok()
    }

    /// The kernel has been given the node once more.
    pub fn lend(&mut self, id: Id) {
        if let Ok(node) = self.nodes.get_mut(id) {
            node.lent += 1;
        }
    }

    pub fn take_back(&mut self, id: Id, times: u64) {
        if let Ok(node) = self.nodes.get_mut(id) {
            node.lent = node.lent.saturating_sub(times);
        }
        self.drop_if_unreachable(id);
    }

    /// Each node that the kernel may have cached, with its names.
    pub fn lent(&self) -> Vec<(Id, Vec<(Id, OsString)>)> {
        let owned =
            |node: &Node| node.names().map(|(folder, name)| (folder, name.to_owned())).collect();
        let lent = self.nodes.iter().filter(|(id, node)| node.lent > 0 || *id == ROOT);
        lent.map(|(id, node)| (id, owned(node))).collect()
    }

    /// For a folder that the layer does not cover, where programs change things unseen.
    pub fn forget_everything(&mut self) {
        self.nodes = Nodes::default();
        self.descriptors.close_all();
    }

    fn drop_if_unreachable(&mut self, id: Id) {
        if self.nodes.remove_if_unreachable(id) {
            self.descriptors.close(id);
            if let Some(unsynced) = &mut self.unsynced {
                unsynced.forget_if_unwanted(id);
            }
        }
    }
}
