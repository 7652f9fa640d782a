//! What the file layer saw.

use serde::{Deserialize, Serialize};

use crate::model::FileOp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum StorageEvent {
    /// A program asked for a change to a path under `watch`. It is recorded where faults count it:
    /// before it takes effect, and whether or not it then succeeds.
    FileChange {
        op: FileOp,
        path: String,
        /// The new name, for `rename` and `link`.
        to: Option<String>,
        /// For `write`.
        bytes: Option<u64>,
    },
    /// There were more changes than are recorded.
    FileChangesOmitted { after: u64 },
    /// Every process has died, and what was not synced is gone.
    PowerRestored,
}
