//! A place in a file that a user wrote.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A key or value in a file, for pointing at it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Location {
    pub file: String,
    /// From 1.
    pub line: usize,
    /// In characters, from 1.
    pub column: usize,
    /// The first column past the end, on the same line.
    pub end_column: usize,
    /// The line itself.
    pub text: String,
}
