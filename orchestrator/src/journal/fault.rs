//! What the faults did.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum FaultEvent {
    /// By a step or a trigger. Faults that are armed from the start have no such event.
    FaultArmed {
        fault: String,
        by: String,
    },
    FaultHealed {
        fault: String,
    },
    FaultFired {
        fault: String,
        action: String,
        /// What it struck, in a few words.
        hit: String,
        /// The `id` of the request that it struck.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        request: Option<u64>,
    },
}
