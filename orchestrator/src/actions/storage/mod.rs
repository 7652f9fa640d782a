//! The actions on files. `storage` carries them out, since that takes its volumes and threads.

super::register! {
    full,
    fill,
    read_only,
    replace,
    errno,
    short_write,
    slow,
    kill,
    power_loss,
}

use std::time::Duration;

use nix::errno::Errno;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageAction {
    /// With `free` bytes left.
    Full {
        free: u64,
    },
    /// Becomes `Full` for all files, in the middle of a write.
    Fill,
    ReadOnly,
    Replace,
    Errno(Errno),
    /// `then` is what the next write to that file fails with.
    ShortWrite {
        then: Option<Errno>,
    },
    Slow(Duration),
    Kill,
    /// With `keep_names`, changes to folders had reached the disk, and only unsynced data is lost.
    PowerLoss {
        keep_names: bool,
    },
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum FileOp {
    Open,
    Create,
    Read,
    Write,
    Close,
    Fsync,
    Truncate,
    Chmod,
    Rename,
    Link,
    Symlink,
    Unlink,
    Mkdir,
    Rmdir,
    Readdir,
}
