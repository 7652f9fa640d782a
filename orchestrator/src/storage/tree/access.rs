//! Descriptors for nodes: few at a time, and whatever their modes say.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;

use rustix::fs::{FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::process::Resource;

use super::{Id, ROOT, Tree};

/// For each of the two caches. A full one is emptied: opening again is cheap.
const CACHED: usize = 32;
const MOST_PINNED: u64 = 4096;

/// An `O_PATH` descriptor, which names a file without opening it.
pub type Anchor = Arc<OwnedFd>;

pub struct Descriptors {
    root: Anchor,
    anchors: HashMap<Id, Anchor>,
    /// With whether it is open for writing.
    files: HashMap<Id, (Arc<File>, bool)>,
    /// Deleted files that a program still uses. Nothing else can reach them.
    pinned: HashMap<Id, Anchor>,
    most_pinned: u64,
}

impl Descriptors {
    pub fn new(root: OwnedFd) -> Self {
        let limit = rustix::process::getrlimit(Resource::Nofile).current;
        Self {
            root: Arc::new(root),
            anchors: HashMap::new(),
            files: HashMap::new(),
            pinned: HashMap::new(),
            most_pinned: limit.map_or(MOST_PINNED, |limit| MOST_PINNED.min(limit / 4)),
        }
    }

    fn anchor(&self, id: Id) -> Option<Anchor> {
        let root = (id == ROOT).then_some(&self.root);
        root.or(self.pinned.get(&id)).or(self.anchors.get(&id)).cloned()
    }

    pub fn check_room_to_pin(&self) -> io::Result<()> {
        if self.pinned.len() as u64 >= self.most_pinned {
            return Err(Errno::NFILE.into());
        }
        Ok(())
    }

    pub fn pin(&mut self, id: Id, anchor: Anchor) {
        self.pinned.insert(id, anchor);
    }

    pub fn close(&mut self, id: Id) {
        self.anchors.remove(&id);
        self.files.remove(&id);
        self.pinned.remove(&id);
    }

    pub fn close_all(&mut self) {
        self.anchors.clear();
        self.files.clear();
        self.pinned.clear();
    }
}

impl Tree {
    pub(super) fn anchor(&mut self, id: Id) -> io::Result<Anchor> {
        let mut way_down = Vec::new();
        let mut current = id;
        let mut anchor = loop {
            if let Some(anchor) = self.descriptors.anchor(current) {
                break anchor;
            }
            let (folder, name) = self.nodes.place(current).ok_or(Errno::NOENT)?;
            way_down.push((current, name));
            current = folder;
        };
        for (id, name) in way_down.into_iter().rev() {
            anchor = Arc::new(open_entry(&anchor, name)?);
            cache(&mut self.descriptors.anchors, id, anchor.clone());
        }
        Ok(anchor)
    }

    /// Opening for writing makes an overlay copy the file up, so it is done only when asked for.
    pub(super) fn file(&mut self, id: Id, to_write: bool) -> io::Result<Arc<File>> {
        if let Some((file, is_writable)) = self.descriptors.files.get(&id)
            && (*is_writable || !to_write)
        {
            return Ok(file.clone());
        }
        if self.kind(id)? != FileType::RegularFile {
            return Err(Errno::INVAL.into());
        }
        let access = if to_write { OFlags::RDWR } else { OFlags::RDONLY };
        let anchor = self.anchor(id)?;
        let file = Arc::new(File::from(reopen(&anchor, access)?));
        cache(&mut self.descriptors.files, id, (file.clone(), to_write));
        Ok(file)
    }
}

fn cache<T>(cache: &mut HashMap<Id, T>, id: Id, descriptor: T) {
    if cache.len() >= CACHED {
        cache.clear();
    }
    cache.insert(id, descriptor);
}

pub fn open_entry(folder: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    if name == ".." || name.as_encoded_bytes().contains(&b'/') {
        return Err(Errno::INVAL.into());
    }
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    insist(&[folder], || rustix::fs::openat(folder, name, flags, Mode::empty()))
}

pub fn reopen(anchor: &OwnedFd, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::NONBLOCK | OFlags::CLOEXEC;
    insist(&[anchor], || rustix::fs::open(magic_link(anchor), flags, Mode::empty()))
}

/// For calls that take no `O_PATH` descriptor. It leads to that very file, even to a symbolic link
/// itself, and no further.
pub fn magic_link(anchor: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", anchor.as_raw_fd())
}

pub fn set_mode(anchor: &OwnedFd, mode: u32) -> rustix::io::Result<()> {
    rustix::fs::chmod(magic_link(anchor), Mode::from_raw_mode(mode))
}

/// Runs `call`, if need be with the owner's permissions on `involved` granted for a moment.
///
/// The kernel has already decided that the program may do this: it is the sandbox's root, say, or
/// it opened the file before the mode changed. This process has only the rights of the owner.
pub fn insist<T>(
    involved: &[&OwnedFd],
    mut call: impl FnMut() -> rustix::io::Result<T>,
) -> io::Result<T> {
    match call() {
        Err(Errno::ACCESS) => {}
        other => return Ok(other?),
    }
    const OWNER: u32 = 0o700;
    let grant = |anchor: &&OwnedFd| {
        let mode = rustix::fs::fstat(anchor).ok()?.st_mode;
        (mode & OWNER != OWNER && set_mode(anchor, mode | OWNER).is_ok()).then_some(mode)
    };
    let former_modes: Vec<_> = involved.iter().map(grant).collect();
    let result = call();
    for (anchor, mode) in involved.iter().zip(former_modes) {
        if let Some(mode) = mode {
            set_mode(anchor, mode)?;
        }
    }
    Ok(result?)
}
