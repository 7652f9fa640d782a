//! The policy of one credential, as a user states it.

use super::{Glob, PathGlob};

/// Where a credential may go. `None` is the default of its fake.
#[derive(Clone, Debug, Default)]
pub struct CredentialSpec {
    pub env: Option<Vec<String>>,
    pub hosts: Option<Vec<Glob>>,
    /// `None` permits any program.
    pub programs: Option<Vec<Glob>>,
    pub files: Vec<PathGlob>,
}
