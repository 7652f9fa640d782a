//! Follows a path the way the kernel does, remembering the links on the way.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

/// The kernel's own limit.
const MAX_LINKS: usize = 40;

/// How an absolute path leads to a file.
pub(crate) struct Trail {
    /// Each link's own canonical place, and its target as written.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub end: PathBuf,
}

impl Trail {
    pub fn follow(path: &Path) -> io::Result<Self> {
        let mut trail = Self { links: Vec::new(), end: PathBuf::from("/") };
        trail.walk(path)?;
        Ok(trail)
    }

    fn walk(&mut self, path: &Path) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::RootDir => self.end = PathBuf::from("/"),
                Component::ParentDir => drop(self.end.pop()),
                Component::CurDir | Component::Prefix(_) => {}
                Component::Normal(name) => self.enter(self.end.join(name))?,
            }
        }
        Ok(())
    }

    fn enter(&mut self, next: PathBuf) -> io::Result<()> {
        if !fs::symlink_metadata(&next)?.is_symlink() {
            self.end = next;
            return Ok(());
        }
        if self.links.len() == MAX_LINKS {
            return Err(Errno::LOOP.into());
        }
        let target = fs::read_link(&next)?;
        self.links.push((next, target.clone()));
        self.walk(&target)
    }
}
