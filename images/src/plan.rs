//! The root file system as data.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The host uid and gid that own an input.
pub type Owner = (u32, u32);

/// Everything that init needs to build a root file system.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RootPlan {
    /// To be carried out in order. A later entry replaces an earlier one at the same path, and
    /// missing parents are made with mode 755. An overlay at `/` can only come first.
    pub entries: Vec<Entry>,
    /// The folders of the sandbox's `PATH`, in order.
    pub path: Vec<PathBuf>,
    /// The image's `Env` without `PATH`, and what declared programs need. `[env]` wins over it.
    pub env: Vec<(String, String)>,
    pub programs: Vec<Program>,
    /// The digest of the image's configuration, where the root is an image that has one.
    pub image_id: Option<String>,
}

/// One step in building the root. Every `path` is absolute, inside the sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    Dir {
        path: PathBuf,
        mode: u32,
    },
    File {
        path: PathBuf,
        mode: u32,
        content: Vec<u8>,
        /// Time since the epoch. Build tools and byte-code caches compare it.
        mtime: Option<std::time::Duration>,
    },
    Symlink {
        path: PathBuf,
        target: PathBuf,
    },
    /// A host folder with no mount below it, shown through an overlay.
    Overlay {
        source: PathBuf,
        path: PathBuf,
        writable: bool,
        /// Paths relative to `source` that must not show.
        hidden: Vec<PathBuf>,
        /// Set for the user's own inputs, which need an idmapped mount when root runs backlot.
        owner: Option<Owner>,
    },
    /// One large regular file of the host, bound read-only.
    HostFile {
        source: PathBuf,
        path: PathBuf,
        owner: Option<Owner>,
    },
}

impl Entry {
    /// Where the entry appears inside the sandbox.
    pub fn path(&self) -> &Path {
        match self {
            Self::Dir { path, .. }
            | Self::File { path, .. }
            | Self::Symlink { path, .. }
            | Self::Overlay { path, .. }
            | Self::HostFile { path, .. } => path,
        }
    }

    /// The host path that has to be reachable while the root is built.
    pub fn source(&self) -> Option<&Path> {
        match self {
            Self::Overlay { source, .. } | Self::HostFile { source, .. } => Some(source),
            Self::Dir { .. } | Self::File { .. } | Self::Symlink { .. } => None,
        }
    }
}

/// A declared program, resolved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program {
    /// The name that finds it on the sandbox's `PATH`.
    pub name: String,
    /// Where it is inside the sandbox.
    pub path: PathBuf,
    /// The file that holds it on the host, with every link followed.
    pub source: PathBuf,
}
