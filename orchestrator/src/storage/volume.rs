//! One top-level folder that faults reach into.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::OnceLock;

use fuser::{INodeNo, Notifier};
use parking_lot::Mutex;
use rustix::io::Errno;

use super::tree::{Id, Tree};
use super::written::Written;
use crate::credential::CredentialTracer;

pub struct Volume {
    pub path: PathBuf,
    /// Set if the file layer covers the folder.
    pub kernel: OnceLock<Notifier>,
    /// `None` once the sandbox has ended.
    disk: Mutex<Option<Disk>>,
}

pub struct Disk {
    pub tree: Tree,
    pub written: Written,
}

impl Disk {
    pub fn write(&mut self, id: Id, offset: u64, data: &[u8]) -> io::Result<usize> {
        let written = self.tree.write(id, offset, data)?;
        self.written.feed(&mut self.tree, id, offset, data.get(..written).unwrap_or(data))?;
        Ok(written)
    }
}

impl Volume {
    pub fn new(
        path: PathBuf,
        backing: OwnedFd,
        can_lose_power: bool,
        tracer: CredentialTracer,
    ) -> Self {
        let tree = Tree::new(path.clone(), backing, can_lose_power);
        let disk = Disk { tree, written: Written::new(tracer) };
        Self { path, kernel: OnceLock::new(), disk: Mutex::new(Some(disk)) }
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Disk) -> io::Result<T>) -> io::Result<T> {
        work(self.disk.lock().as_mut().ok_or(Errno::NOTCONN)?)
    }

    /// Changes the tree other than on a program's request.
    pub fn change<T>(&self, work: impl FnOnce(&mut Tree) -> io::Result<T>) -> io::Result<T> {
        self.with(|disk| {
            if self.kernel.get().is_none() {
                disk.tree.forget_everything();
            }
            work(&mut disk.tree)
        })
    }

    pub fn report_secrets(&self) {
        if let Some(disk) = &mut *self.disk.lock() {
            disk.written.report();
        }
    }

    /// Makes the kernel drop the names, attributes and pages that it has cached.
    pub fn empty_caches(&self) -> io::Result<()> {
        let Some(kernel) = self.kernel.get() else {
            return Ok(());
        };
        // The kernel may first write pages back, so the lock is not held while it works.
        for (id, names) in self.with(|disk| Ok(disk.tree.lent()))? {
            // An error says that it has forgotten the node by itself in the meantime.
            let _ = kernel.inval_inode(INodeNo(id), 0, 0);
            for (folder, name) in names {
                let _ = kernel.inval_entry(INodeNo(folder), &name);
            }
        }
        Ok(())
    }

    pub fn close(&self) {
        self.report_secrets();
        *self.disk.lock() = None;
    }
}
