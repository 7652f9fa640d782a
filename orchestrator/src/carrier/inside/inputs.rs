//! The caller's exports as a read-only file system.
//!
//! Only what a scenario touches crosses the channel, so `image = "host"` works in a cluster too.
//! A folder crosses once, whole, and the kernel keeps every answer.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, mpsc};
use std::time::{Duration, UNIX_EPOCH};

use fuser::{
    Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo, LockOwner,
    OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyEntry, ReplyOpen, Request,
};
use parking_lot::Mutex;

use super::confine::NOBODY;
use super::serve::Caller;
use crate::carrier::protocol::{FromCarrier, Node, NodeKind, ROOT_NODE, ToCarrier};

const FOR_EVER: Duration = Duration::from_hours(365 * 24);

pub struct Inputs(Mutex<Tree>);

struct Tree {
    caller: Caller,
    answers: mpsc::Receiver<ToCarrier>,
    nodes: HashMap<u64, Node>,
    folders: HashMap<u64, Arc<BTreeMap<OsString, u64>>>,
}

impl Inputs {
    pub fn new(caller: Caller, answers: mpsc::Receiver<ToCarrier>) -> Self {
        let root = Node {
            number: ROOT_NODE,
            name: OsString::new(),
            kind: NodeKind::Folder,
            mode: 0o755,
            size: 0,
            modified: Duration::ZERO,
        };
        let nodes = HashMap::from([(ROOT_NODE, root)]);
        Self(Mutex::new(Tree { caller, answers, nodes, folders: HashMap::new() }))
    }
}

impl Tree {
    fn ask(&self, question: &FromCarrier) -> Result<ToCarrier, Errno> {
        self.caller.send(question).map_err(|_| Errno::EIO)?;
        self.answers.recv().map_err(|_| Errno::EIO)
    }

    fn node(&self, number: u64) -> Result<&Node, Errno> {
        self.nodes.get(&number).ok_or(Errno::ENOENT)
    }

    fn children(&mut self, folder: u64) -> Result<Arc<BTreeMap<OsString, u64>>, Errno> {
        // The root grows with each scenario.
        if let Some(children) = self.folders.get(&folder).filter(|_| folder != ROOT_NODE) {
            return Ok(Arc::clone(children));
        }
        let ToCarrier::Listing(listing) = self.ask(&FromCarrier::List { node: folder })? else {
            return Err(Errno::EIO);
        };
        let nodes = listing.map_err(Errno::from_i32)?;
        let children: Arc<BTreeMap<_, _>> =
            Arc::new(nodes.iter().map(|node| (node.name.clone(), node.number)).collect());
        self.nodes.extend(nodes.into_iter().map(|node| (node.number, node)));
        self.folders.insert(folder, Arc::clone(&children));
        Ok(children)
    }

    fn child(&mut self, folder: u64, name: &OsStr) -> Result<&Node, Errno> {
        let number = self.children(folder)?.get(name).copied();
        self.node(number.ok_or(Errno::ENOENT)?)
    }
}

impl Filesystem for Inputs {
    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        match self.0.lock().child(parent.0, name) {
            Ok(node) => reply.entry(&FOR_EVER, &attributes(node), Generation(0)),
            Err(errno) => reply.error(errno),
        }
    }

    fn getattr(&self, _: &Request, number: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        match self.0.lock().node(number.0) {
            Ok(node) => reply.attr(&FOR_EVER, &attributes(node)),
            Err(errno) => reply.error(errno),
        }
    }

    fn readlink(&self, _: &Request, number: INodeNo, reply: ReplyData) {
        match self.0.lock().node(number.0).map(|node| &node.kind) {
            Ok(NodeKind::Link(target)) => reply.data(target.as_bytes()),
            _ => reply.error(Errno::EINVAL),
        }
    }

    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.opened(FileHandle(0), FopenFlags::FOPEN_KEEP_CACHE);
    }

    fn read(
        &self,
        _: &Request,
        INodeNo(node): INodeNo,
        _: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        match self.0.lock().ask(&FromCarrier::Read { node, offset, length }) {
            Ok(ToCarrier::Data(Ok(data))) => reply.data(&data),
            Ok(ToCarrier::Data(Err(errno))) => reply.error(Errno::from_i32(errno)),
            _ => reply.error(Errno::EIO),
        }
    }

    fn readdir(
        &self,
        _: &Request,
        folder: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectory,
    ) {
        let mut tree = self.0.lock();
        let children = match tree.children(folder.0) {
            Ok(children) => children,
            Err(errno) => return reply.error(errno),
        };
        let dots = [".", ".."].map(|name| (OsStr::new(name), folder.0));
        let entries =
            dots.into_iter().chain(children.iter().map(|(name, &number)| (&**name, number)));
        for (next, (name, number)) in (1..).zip(entries).skip_while(|(next, _)| *next <= offset) {
            if tree
                .node(number)
                .is_ok_and(|node| reply.add(INodeNo(number), next, file_type(node), name))
            {
                break;
            }
        }
        reply.ok();
    }
}

fn file_type(node: &Node) -> FileType {
    match node.kind {
        NodeKind::File => FileType::RegularFile,
        NodeKind::Folder => FileType::Directory,
        NodeKind::Link(_) => FileType::Symlink,
    }
}

fn attributes(node: &Node) -> FileAttr {
    let time = UNIX_EPOCH.checked_add(node.modified).unwrap_or(UNIX_EPOCH);
    FileAttr {
        ino: INodeNo(node.number),
        size: node.size,
        blocks: node.size.div_ceil(512),
        atime: time,
        mtime: time,
        ctime: time,
        crtime: time,
        kind: file_type(node),
        perm: node.mode,
        nlink: 1,
        uid: NOBODY,
        gid: NOBODY,
        rdev: 0,
        blksize: 4096,
        flags: 0,
    }
}
