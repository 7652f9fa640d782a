//! A root file system that lies unpacked on the host.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};
use rustix::io::Errno;

use super::fetch::Refresh;
use super::{Cache, Digest};
use crate::error::{Error, Result};
use crate::host::{Folder, MountTable};
use crate::{ImageSource, RootPlan, accounts};

const ACCOUNTS_BYTES: u64 = 1 << 20;

/// A folder in which paths are resolved as if it were `/`.
pub(super) struct Confined {
    /// Canonical.
    folder: PathBuf,
    handle: OwnedFd,
}

impl Confined {
    pub fn to(folder: &Path) -> io::Result<Self> {
        let folder = fs::canonicalize(folder)?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let handle = open(&folder, flags, Mode::empty())?;
        Ok(Self { folder, handle })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The host's canonical path to what `path` leads to.
    pub fn follow(&self, path: &Path) -> Option<PathBuf> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let inside = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let path = Path::new("/").join(path);
        let found = loop {
            match openat2(&self.handle, &path, flags, Mode::empty(), inside) {
                // A rename or a mount anywhere on the host makes the kernel distrust a `..`.
                Err(Errno::AGAIN) => {}
                opened => break opened.ok()?,
            }
        };
        fs::read_link(format!("/proc/self/fd/{}", found.as_raw_fd())).ok()
    }
}

pub(crate) struct Root {
    tree: Confined,
    id: Option<Digest>,
    /// As in the image's configuration: `NAME=value`.
    env: Vec<String>,
}

impl Root {
    /// `None` for the host's own system.
    pub fn open(source: &ImageSource) -> Result<Option<Self>> {
        let (folder, id, env) = match source {
            ImageSource::Host => return Ok(None),
            ImageSource::Dir(folder) => (folder.clone(), None, Vec::new()),
            _ => {
                let cache = Cache::of_the_user()?;
                let image = cache.fetch(source, Refresh::IfChanged)?;
                (cache.rootfs(&image.id), Some(image.id), image.env)
            }
        };
        let tree = Confined::to(&folder).map_err(|error| Error::BadImage {
            image: source.to_string(),
            reason: error.to_string(),
        })?;
        Ok(Some(Self { tree, id, env }))
    }

    pub fn plan(&self, mounts: &MountTable, plan: &mut RootPlan) -> Result<()> {
        let folder = Folder {
            source: self.tree.folder().to_owned(),
            path: "/".into(),
            hidden: Vec::new(),
            writable: true,
            is_input: true,
        };
        folder.plan(mounts, &mut plan.entries)?;

        let has_bash = self.resolve(Path::new("/bin/bash")).is_some();
        let (passwd, group) = (self.text("/etc/passwd"), self.text("/etc/group"));
        plan.entries.extend(accounts::entries(has_bash, &passwd, &group));

        for (name, value) in self.env.iter().filter_map(|pair| pair.split_once('=')) {
            match name {
                "PATH" => plan.path = std::env::split_paths(value).collect(),
                // These describe the account that the image was built for.
                "HOME" | "USER" | "LOGNAME" => {}
                _ => plan.env.push((name.to_owned(), value.to_owned())),
            }
        }
        plan.image_id = self.id.as_ref().map(Digest::to_string);
        Ok(())
    }

    /// The host's path to the regular file that `path` leads to inside the image.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        self.tree.follow(path).filter(|found| found.is_file())
    }

    pub fn has_folder(&self, path: &Path) -> bool {
        self.tree.follow(path).is_some_and(|found| found.is_dir())
    }

    pub fn holds(&self, host_path: &Path) -> bool {
        host_path.starts_with(self.tree.folder())
    }

    fn text(&self, path: &str) -> String {
        let file = self.resolve(Path::new(path)).and_then(|path| File::open(path).ok());
        let read = |file: File| io::read_to_string(file.take(ACCOUNTS_BYTES)).ok();
        file.and_then(read).unwrap_or_default()
    }
}
