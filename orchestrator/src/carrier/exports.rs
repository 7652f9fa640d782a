//! The host folders and files of a root plan, served to a carrier as it asks for them.
//!
//! A carrier names nodes only by numbers that it was given. What the plan hides never gets one,
//! so it never leaves this machine.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use backlot_images::{Entry, RootPlan};
use bytes::Bytes;
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;

use super::payload::EXECUTABLE;
use super::protocol::{INPUTS, Node, NodeKind, ROOT_NODE};

const READ_BYTES: u32 = 4 << 20;

#[derive(Default)]
pub struct Exports {
    /// By number, from the one after [`ROOT_NODE`].
    nodes: Vec<Served>,
    /// A pod keeps what it has read, so the next scenario gets the same numbers.
    roots: HashMap<(PathBuf, Vec<PathBuf>, bool), Node>,
}

#[derive(Clone)]
struct Served {
    path: PathBuf,
    rules: Arc<Rules>,
    is_readable: bool,
}

struct Rules {
    hidden: HashSet<PathBuf>,
    /// A part of the system shows only what every user of the host may read.
    is_system: bool,
}

impl Exports {
    /// Exports the plan's sources, and points the plan at where the carrier will see them.
    pub fn take_over(&mut self, plan: &mut RootPlan) -> io::Result<()> {
        let executable = std::env::current_exe()?;
        for entry in &mut plan.entries {
            let (source, hidden, owner) = match entry {
                Entry::Overlay { source, hidden, owner, .. } => {
                    (source, std::mem::take(hidden), owner)
                }
                Entry::HostFile { source, owner, .. } => (source, Vec::new(), owner),
                _ => continue,
            };
            let is_system = owner.take().is_none();
            // Stand-ins are backlot itself, which the carrier already has.
            *source = if *source == executable {
                EXECUTABLE.into()
            } else {
                let number = self.export(source.clone(), hidden, is_system)?;
                Path::new(INPUTS).join(number.to_string())
            };
        }
        Ok(())
    }

    fn export(
        &mut self,
        source: PathBuf,
        hidden: Vec<PathBuf>,
        is_system: bool,
    ) -> io::Result<u64> {
        let key = (source.canonicalize()?, hidden, is_system);
        if let Some(root) = self.roots.get(&key) {
            return Ok(root.number);
        }
        let hidden = key.1.iter().map(|relative| key.0.join(relative)).collect();
        let mut root = self.add(key.0.clone(), &Arc::new(Rules { hidden, is_system }))?;
        let number = root.number;
        root.name = number.to_string().into();
        self.roots.insert(key, root);
        Ok(number)
    }

    pub fn list(&mut self, node: u64) -> io::Result<Vec<Node>> {
        if node == ROOT_NODE {
            return Ok(self.roots.values().cloned().collect());
        }
        let Served { path, rules, .. } = self.readable(node)?.clone();
        let children = fs::read_dir(path)?.flatten().map(|entry| entry.path());
        let shown = children.filter(|child| !rules.hidden.contains(child));
        Ok(shown.filter_map(|child| self.add(child, &rules).ok()).collect())
    }

    pub fn read(&self, node: u64, offset: u64, length: u32) -> io::Result<Bytes> {
        // The file may have been replaced by a link or a FIFO since it was listed.
        let (path, flags) = (&self.readable(node)?.path, OFlags::CLOEXEC | OFlags::NONBLOCK);
        let mut file =
            File::from(openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?);
        file.seek(io::SeekFrom::Start(offset))?;
        let mut data = Vec::with_capacity(length.min(READ_BYTES) as usize);
        file.take(length.min(READ_BYTES).into()).read_to_end(&mut data)?;
        Ok(data.into())
    }

    fn readable(&self, node: u64) -> io::Result<&Served> {
        let index = node.checked_sub(ROOT_NODE + 1).and_then(|index| usize::try_from(index).ok());
        let served = index.and_then(|index| self.nodes.get(index)).ok_or(Errno::NOENT)?;
        Ok(served.is_readable.then_some(served).ok_or(Errno::ACCESS)?)
    }

    fn add(&mut self, path: PathBuf, rules: &Arc<Rules>) -> io::Result<Node> {
        let metadata = path.symlink_metadata()?;
        let kind = if metadata.is_file() {
            NodeKind::File
        } else if metadata.is_dir() {
            NodeKind::Folder
        } else {
            // Fails for sockets, FIFOs and devices, which are thereby left out.
            NodeKind::Link(fs::read_link(&path)?.into())
        };
        let node = Node {
            number: ROOT_NODE + 1 + self.nodes.len() as u64,
            name: path.file_name().map(OsString::from).unwrap_or_default(),
            kind,
            mode: (metadata.mode() & 0o1777) as u16,
            size: metadata.len(),
            modified: metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default(),
        };
        let is_readable = !rules.is_system || metadata.mode() & 0o004 != 0;
        self.nodes.push(Served { path, rules: Arc::clone(rules), is_readable });
        Ok(node)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_carrier_gets_only_what_the_plan_shows() {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        for (name, mode) in [("shown", 0o644), ("private", 0o600), (".env", 0o644)] {
            fs::write(folder.path().join(name), name).unwrap();
            fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(mode))
                .unwrap();
        }
        symlink(".env", folder.path().join("link")).unwrap();

        let mut exports = Exports::default();
        let root = exports.export(folder.path().into(), vec![".env".into()], true).unwrap();
        let mut nodes = exports.list(root).unwrap();
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        let read = |node: &Node| (node.name.clone(), exports.read(node.number, 1, 99).ok());
        assert_eq!(
            nodes.iter().map(read).collect::<Vec<_>>(),
            [
                ("link".into(), None),
                ("private".into(), None),
                ("shown".into(), Some("hown".into()))
            ]
        );
        assert!(exports.read(0, 0, 1).is_err() && exports.read(u64::MAX, 0, 1).is_err());
    }
}
