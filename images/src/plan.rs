//! The root file system as data.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::error::{During, Result};
use crate::raw_path;

/// Above this size, binding a file is quicker than copying it.
const COPIED_FILE_BYTES: u64 = 128 << 10;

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
    /// Venvs that lack bytecode, so that Python compiles their packages again in every sandbox.
    pub uncompiled_venvs: Vec<PathBuf>,
}

/// One step in building the root. Every `path` is absolute, inside the sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    Dir {
        #[serde(with = "raw_path")]
        path: PathBuf,
        mode: u32,
    },
    File {
        #[serde(with = "raw_path")]
        path: PathBuf,
        mode: u32,
        content: Bytes,
        /// Time since the epoch. Build tools and byte-code caches compare it.
        mtime: Option<Duration>,
    },
    Symlink {
        #[serde(with = "raw_path")]
        path: PathBuf,
        #[serde(with = "raw_path")]
        target: PathBuf,
    },
    /// A host folder with no mount below it, shown through an overlay.
    Overlay {
        #[serde(with = "raw_path")]
        source: PathBuf,
        #[serde(with = "raw_path")]
        path: PathBuf,
        writable: bool,
        /// Paths relative to `source` that must not show.
        #[serde(with = "raw_path::list")]
        hidden: Vec<PathBuf>,
        /// Set for the user's own inputs, which need an idmapped mount when root runs backlot.
        owner: Option<Owner>,
    },
    /// One large regular file of the host, bound read-only.
    HostFile {
        #[serde(with = "raw_path")]
        source: PathBuf,
        #[serde(with = "raw_path")]
        path: PathBuf,
        owner: Option<Owner>,
    },
}

impl Entry {
    /// A file that backlot writes itself.
    pub fn text(path: impl Into<PathBuf>, mode: u32, content: impl Into<Vec<u8>>) -> Self {
        Self::File { path: path.into(), mode, content: content.into().into(), mtime: None }
    }

    /// A regular file of the host that is only read: copied if it is small, otherwise bound.
    pub fn host_file(source: impl AsRef<Path>, path: impl Into<PathBuf>) -> Result<Self> {
        Self::copy_or_bind(source.as_ref(), path.into(), COPIED_FILE_BYTES)
    }

    pub(crate) fn copy_or_bind(source: &Path, path: PathBuf, copy_up_to: u64) -> Result<Self> {
        let metadata = fs::metadata(source).during("read", source)?;
        if metadata.len() > copy_up_to {
            return Ok(Self::HostFile {
                source: fs::canonicalize(source).during("read", source)?,
                path,
                owner: (!is_public(&metadata)).then(|| owner_of(&metadata)),
            });
        }
        let modified = metadata.modified().ok();
        let (mode, content) = match fs::read(source) {
            // It stays what it is outside: there, and unreadable.
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => (0, Vec::new()),
            read => (metadata.mode() & 0o777, read.during("read", source)?),
        };
        Ok(Self::File {
            path,
            mode,
            content: content.into(),
            mtime: modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok()),
        })
    }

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

pub(crate) fn owner_of(metadata: &Metadata) -> Owner {
    (metadata.uid(), metadata.gid())
}

/// Whether everyone may read and execute the file as its owner may.
fn is_public(metadata: &Metadata) -> bool {
    (metadata.mode() >> 6) & 0o5 == metadata.mode() & 0o5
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
