//! One request to the file layer, as faults see it.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::model::{FileOp, PathGlob};

#[derive(Clone, Debug)]
pub struct Operation {
    /// `None` for a change of times, owner or extended attributes, which no fault can name.
    pub kind: Option<FileOp>,
    pub path: PathBuf,
    /// The new name, for `rename` and `link`.
    pub to: Option<PathBuf>,
    /// The caller, by its id in the sandbox.
    pub thread: u32,
    /// A read-only disk would refuse it.
    pub needs_write_access: bool,
    /// The bytes to write or reserve.
    pub length: u64,
    /// How many of those, from the start, take no new space.
    pub allocated: u64,
}

impl Operation {
    pub fn new(kind: Option<FileOp>, path: PathBuf, thread: u32) -> Self {
        use FileOp::{Close, Fsync, Open, Read, Readdir};
        let needs_write_access = !matches!(kind, Some(Open | Read | Close | Fsync | Readdir));
        Self { kind, path, to: None, thread, needs_write_access, length: 0, allocated: 0 }
    }

    /// Creating a file opens it too.
    pub fn is_one_of(&self, ops: &[FileOp]) -> bool {
        self.kind.is_some_and(|kind| {
            ops.contains(&kind) || (kind == FileOp::Create && ops.contains(&FileOp::Open))
        })
    }

    pub fn touches(&self, glob: &PathGlob) -> bool {
        self.paths().any(|path| covers(glob, path))
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(self.path.as_path()).chain(self.to.as_deref())
    }
}

/// A glob that matches a folder covers everything in it.
pub fn covers(glob: &PathGlob, path: &Path) -> bool {
    path.ancestors().any(|path| glob.is_match(path))
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = self.kind.map_or("change attributes of", op_name);
        write!(f, "{verb} {}", self.path.display())?;
        self.to.iter().try_for_each(|to| write!(f, " to {}", to.display()))
    }
}

/// As a scenario spells it.
pub fn op_name(op: FileOp) -> &'static str {
    match op {
        FileOp::Open => "open",
        FileOp::Create => "create",
        FileOp::Read => "read",
        FileOp::Write => "write",
        FileOp::Close => "close",
        FileOp::Fsync => "fsync",
        FileOp::Truncate => "truncate",
        FileOp::Chmod => "chmod",
        FileOp::Rename => "rename",
        FileOp::Link => "link",
        FileOp::Symlink => "symlink",
        FileOp::Unlink => "unlink",
        FileOp::Mkdir => "mkdir",
        FileOp::Rmdir => "rmdir",
        FileOp::Readdir => "readdir",
    }
}
