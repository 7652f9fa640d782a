//! A root file system that lies unpacked on the host.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};

use crate::error::{Error, Result};
use crate::host::{Folder, MountTable};
use crate::{ImageSource, RootPlan, accounts};

const ACCOUNTS_BYTES: u64 = 1 << 20;

pub(crate) struct Root {
    /// Canonical.
    folder: PathBuf,
    handle: OwnedFd,
    id: Option<String>,
    /// As in the image's configuration: `NAME=value`.
    env: Vec<String>,
}

impl Root {
    /// `None` for the host's own system.
    pub fn open(source: &ImageSource) -> Result<Option<Self>> {
        let bad = |reason: String| Error::BadImage {
            image: source.to_string(),
            reason,
        };
        let (folder, id, env) = match source {
            ImageSource::Host => return Ok(None),
            ImageSource::Dir(folder) => (folder.clone(), None, Vec::new()),
            _ => return Err(bad("only `host` and `dir:` are implemented".into())),
        };
        let folder = fs::canonicalize(folder).map_err(|error| bad(error.to_string()))?;
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let handle = open(&folder, flags, Mode::empty()).map_err(|error| bad(error.to_string()))?;
        Ok(Some(Self {
            folder,
            handle,
            id,
            env,
        }))
    }

    pub fn plan(&self, mounts: &MountTable, plan: &mut RootPlan) -> Result<()> {
        let folder = Folder {
            source: self.folder.clone(),
            path: "/".into(),
            hidden: Vec::new(),
            writable: true,
            is_input: true,
        };
        folder.plan(mounts, &mut plan.entries)?;

        let has_bash = self.resolve(Path::new("/bin/bash")).is_some();
        let (passwd, group) = (self.text("/etc/passwd"), self.text("/etc/group"));
        plan.entries
            .extend(accounts::entries(has_bash, &passwd, &group));

        for (name, value) in self.env.iter().filter_map(|pair| pair.split_once('=')) {
            match name {
                "PATH" => plan.path = std::env::split_paths(value).collect(),
                // These describe the account that the image was built for.
                "HOME" | "USER" | "LOGNAME" => {}
                _ => plan.env.push((name.to_owned(), value.to_owned())),
            }
        }
        plan.image_id.clone_from(&self.id);
        Ok(())
    }

    /// The host's path to the regular file that `path` leads to inside the image.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        self.follow(path).filter(|found| found.is_file())
    }

    pub fn has_folder(&self, path: &Path) -> bool {
        self.follow(path).is_some_and(|found| found.is_dir())
    }

    fn follow(&self, path: &Path) -> Option<PathBuf> {
        let (flags, inside) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::IN_ROOT);
        let found = loop {
            match openat2(&self.handle, path, flags, Mode::empty(), inside) {
                // A rename or a mount anywhere on the host makes the kernel distrust a `..`.
                Err(rustix::io::Errno::AGAIN) => {}
                opened => break opened.ok()?,
            }
        };
        fs::read_link(format!("/proc/self/fd/{}", found.as_raw_fd())).ok()
    }

    pub fn holds(&self, host_path: &Path) -> bool {
        host_path.starts_with(&self.folder)
    }

    fn text(&self, path: &str) -> String {
        let file = self
            .resolve(Path::new(path))
            .and_then(|path| File::open(path).ok());
        let read = |file: File| std::io::read_to_string(file.take(ACCOUNTS_BYTES)).ok();
        file.and_then(read).unwrap_or_default()
    }
}
