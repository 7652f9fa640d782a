//! Which files exist and what they are called.
//!
//! Every change passes through the layer, so this table stays true without asking the disk. Inode
//! numbers could not serve as identities: an overlay changes them when it copies a file up.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;

use rustix::fs::FileType;
use rustix::io::Errno;

/// Never reused. It is also the inode number that programs see.
pub type Id = u64;

pub const ROOT: Id = 1;

/// Positions in a listing count down from here, so that the newest entry comes first and a
/// listing never meets what was created after it began. 32-bit programs can hold them.
const LAST_POSITION: u64 = i32::MAX as u64;

pub struct Node {
    pub kind: FileType,
    pub created_mode: Option<u32>,
    /// How many references the kernel holds.
    pub lent: u64,
    /// Every entry of this folder is in the table.
    pub is_listed: bool,
    names: Vec<(Id, OsString)>,
    /// For a node without names.
    last_path: PathBuf,
    /// Device and inode, for a file that had several names from the start.
    shared_inode: Option<(u64, u64)>,
    positions: HashMap<OsString, u64>,
    entries: BTreeMap<u64, (OsString, Id)>,
    entries_ever: u64,
}

impl Node {
    fn new(kind: FileType, last_path: PathBuf) -> Self {
        Self {
            kind,
            created_mode: None,
            lent: 0,
            is_listed: false,
            names: Vec::new(),
            last_path,
            shared_inode: None,
            positions: HashMap::new(),
            entries: BTreeMap::new(),
            entries_ever: 0,
        }
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = (Id, &OsStr)> {
        self.names.iter().map(|(folder, name)| (*folder, name.as_os_str()))
    }

    pub fn entries_after(&self, position: u64) -> impl Iterator<Item = (u64, &OsStr, Id)> {
        let later = self.entries.range(position.saturating_add(1)..);
        later.map(|(position, (name, id))| (*position, name.as_os_str(), *id))
    }
}

pub struct Nodes {
    nodes: HashMap<Id, Node>,
    shared_inodes: HashMap<(u64, u64), Id>,
    last_id: Id,
}

impl Default for Nodes {
    fn default() -> Self {
        Self {
            nodes: HashMap::from([(ROOT, Node::new(FileType::Directory, PathBuf::new()))]),
            shared_inodes: HashMap::new(),
            last_id: ROOT,
        }
    }
}

impl Nodes {
    pub fn get(&self, id: Id) -> io::Result<&Node> {
        Ok(self.nodes.get(&id).ok_or(Errno::NOENT)?)
    }

    pub fn get_mut(&mut self, id: Id) -> io::Result<&mut Node> {
        Ok(self.nodes.get_mut(&id).ok_or(Errno::NOENT)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &Node)> {
        self.nodes.iter().map(|(id, node)| (*id, node))
    }

    /// Adds a node that has no name yet.
    pub fn add(&mut self, kind: FileType, last_path: PathBuf) -> Id {
        self.last_id += 1;
        self.nodes.insert(self.last_id, Node::new(kind, last_path));
        self.last_id
    }

    /// The node for a file found on the disk: the same one for each of its hard links.
    pub fn discover(&mut self, kind: FileType, inode: (u64, u64), is_shared: bool) -> Id {
        if let Some(&id) = self.shared_inodes.get(&inode) {
            return id;
        }
        let id = self.add(kind, PathBuf::new());
        if is_shared && let Some(node) = self.nodes.get_mut(&id) {
            node.shared_inode = Some(inode);
            self.shared_inodes.insert(inode, id);
        }
        id
    }

    pub fn child(&self, folder: Id, name: &OsStr) -> Option<Id> {
        let folder = self.nodes.get(&folder)?;
        Some(folder.entries.get(folder.positions.get(name)?)?.1)
    }

    /// The folder and name of the node's oldest link.
    pub fn place(&self, id: Id) -> Option<(Id, &OsStr)> {
        self.nodes.get(&id)?.names().next()
    }

    pub fn is_named(&self, id: Id) -> bool {
        id == ROOT || self.place(id).is_some()
    }

    /// Relative to the root.
    pub fn path(&self, mut id: Id) -> PathBuf {
        let mut names = Vec::new();
        while let Some((folder, name)) = self.place(id) {
            names.push(name);
            id = folder;
        }
        let mut path = self.nodes.get(&id).map(|top| top.last_path.clone()).unwrap_or_default();
        path.extend(names.iter().rev());
        path
    }

    pub fn attach(&mut self, folder: Id, name: &OsStr, id: Id) {
        if let Some(folder) = self.nodes.get_mut(&folder) {
            let position = LAST_POSITION.saturating_sub(folder.entries_ever);
            folder.entries_ever += 1;
            folder.positions.insert(name.to_owned(), position);
            folder.entries.insert(position, (name.to_owned(), id));
        }
        if let Some(node) = self.nodes.get_mut(&id) {
            node.names.push((folder, name.to_owned()));
        }
    }

    pub fn detach(&mut self, folder: Id, name: &OsStr) -> Option<Id> {
        let path = self.path(folder).join(name);
        let parent = self.nodes.get_mut(&folder)?;
        let (_, id) = parent.entries.remove(&parent.positions.remove(name)?)?;
        let node = self.nodes.get_mut(&id)?;
        node.names.retain(|link| (link.0, link.1.as_os_str()) != (folder, name));
        node.last_path = path;
        Some(id)
    }

    pub fn remove_if_unreachable(&mut self, id: Id) -> bool {
        if self.is_named(id) || self.nodes.get(&id).is_none_or(|node| node.lent > 0) {
            return false;
        }
        if let Some(inode) = self.nodes.remove(&id).and_then(|node| node.shared_inode) {
            self.shared_inodes.remove(&inode);
        }
        true
    }
}
