//! Who a sandbox runs as, and which addresses its names get.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How long a step's descendants may outlive it.
pub const DEFAULT_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum User {
    /// uid 1000.
    #[default]
    User,
    /// uid 0, with no power over the sandbox itself.
    Root,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subnet {
    pub base: std::net::Ipv4Addr,
    pub prefix: u8,
}
