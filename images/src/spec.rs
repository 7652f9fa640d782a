//! What a scenario asks of its root file system.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::ImageSource;

/// The parts of `[sandbox]` that decide what the root file system holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RootSpec {
    pub image: ImageSource,
    /// Names to find on the caller's `PATH`, or absolute paths.
    pub programs: Vec<String>,
    pub mounts: Vec<MountSpec>,
}

/// A host file or folder to show inside. Writes to it never reach the host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MountSpec {
    /// An absolute path on the host.
    pub from: PathBuf,
    /// An absolute path inside the sandbox.
    pub to: PathBuf,
    /// Patterns as in `.gitignore`, applied after the built-in ones for `.env` files, so that
    /// `!.env` asks for those.
    pub exclude: Vec<String>,
}
