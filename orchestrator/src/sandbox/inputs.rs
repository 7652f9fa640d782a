//! Root's inputs, as mounts in which the sandbox's user is the owner.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use backlot_images::{Entry, Owner};
use parking_lot::Mutex;
use rustix::fs::CWD;
use rustix::mount::{MountAttrFlags, OpenTreeFlags, open_tree};

use super::channel::{Inbox, into_async};
use super::protocol::Message;
use super::{keeper, sys};

/// By index in `entries`. `users` is the sandbox's own user namespace, which maps root as needed.
///
/// Not every file system can do this. An input that is left out shows what anyone may read.
pub(super) async fn map(entries: &[Entry], users: OwnedFd) -> Vec<(usize, OwnedFd)> {
    let users = Arc::new(users);
    let mut mounts = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        mounts.extend(map_one(entry, &users).await.map(|mount| (index, mount)));
    }
    mounts
}

async fn map_one(entry: &Entry, users: &Arc<OwnedFd>) -> Option<OwnedFd> {
    let (Entry::Overlay { source, owner, .. } | Entry::HostFile { source, owner, .. }) = entry
    else {
        return None;
    };
    let id_map = match (*owner)? {
        (0, 0) => Arc::clone(users),
        other => id_map(other).await?,
    };
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let mount = open_tree(CWD, source, flags).ok()?;
    sys::set_mount_flags(mount.as_fd(), MountAttrFlags::MOUNT_ATTR_RDONLY, Some(id_map.as_fd()))
        .ok()?;
    Some(mount)
}

async fn id_map(owner: Owner) -> Option<Arc<OwnedFd>> {
    static KNOWN: Mutex<BTreeMap<Owner, Arc<OwnedFd>>> = Mutex::new(BTreeMap::new());
    if let Some(known) = KNOWN.lock().get(&owner) {
        return Some(Arc::clone(known));
    }
    let answer = into_async(keeper::order_id_map(owner).ok()?.into()).ok()?;
    let (_, mut fds) = Inbox::default().receive_async::<Message>(&answer).await.ok()?;
    let id_map = Arc::new(fds.pop()?);
    KNOWN.lock().insert(owner, Arc::clone(&id_map));
    Some(id_map)
}
