//! One cgroup's life.
//!
//! Its owner holds a lock on the folder, which the kernel releases however the owner dies. That
//! tells a stale cgroup from one in use, across PID namespaces too.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use cgroups_rs::fs::Controller;
use cgroups_rs::fs::pid::PidController;

use super::LimitError;
use super::layout::{Home, Resource};

const PREFIX: &str = "backlot-steps-";

pub(super) struct Group {
    /// Holds the limits.
    pub path: PathBuf,
    pub v2: bool,
    pub resources: Vec<Resource>,
    _lock: File,
}

impl Group {
    pub(super) fn create(home: &Home) -> Result<Self, LimitError> {
        loop {
            let path = home.path.join(format!("{PREFIX}{:016x}", fastrand::u64(..)));
            if let Err(error) = fs::create_dir(&path) {
                let reason = format!("cannot create a cgroup in {}: {error}", home.path.display());
                return Err(home
                    .resources
                    .first()
                    .unwrap_or(&Resource::Memory)
                    .unenforceable(reason));
            }
            match Self::claim(&path, home) {
                // Another run took it for stale in the moment before it was locked.
                Err(_) if !path.exists() => {}
                claimed => return claimed.map_err(LimitError::io("set up the cgroup", &path)),
            }
        }
    }

    fn claim(path: &Path, home: &Home) -> io::Result<Self> {
        let lock = File::open(path)?;
        lock.lock()?;
        fs::create_dir(path.join("leaf"))?;
        Ok(Self { path: path.into(), v2: home.v2, resources: home.resources.clone(), _lock: lock })
    }

    /// Holds the processes. A program can mount its own cgroup, but cannot see the one above.
    pub(super) fn leaf(&self) -> PathBuf {
        self.path.join("leaf")
    }

    pub(super) fn remove(&self) -> Result<(), LimitError> {
        // Removal is the same for every controller: children first, waiting out dying processes.
        let removed = PidController::new(self.path.clone(), PathBuf::new(), self.v2).delete();
        removed.map_err(io::Error::other).map_err(LimitError::io("remove the cgroup", &self.path))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // What cannot be removed now is unlocked, and so left to the next run.
        let _ = self.remove();
    }
}

pub(super) fn remove_stale(home: &Path) {
    for entry in fs::read_dir(home).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            remove_tree(&entry.path());
        }
    }
}

/// One quick try: another user's cgroup is not ours to wait for.
fn remove_tree(cgroup: &Path) {
    let children = fs::read_dir(cgroup).into_iter().flatten().flatten();
    for child in children.filter(|child| child.file_type().is_ok_and(|kind| kind.is_dir())) {
        remove_tree(&child.path());
    }
    let _ = fs::remove_dir(cgroup);
}
