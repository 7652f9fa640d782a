//! A check that did not hold.

use backlot_matchers::Mismatch;
use bytes::Bytes;

/// Its texts are not masked.
#[derive(Clone, Debug)]
pub struct Unmet {
    /// The key that failed.
    pub check: &'static str,
    pub expected: String,
    pub actual: String,
    /// Explains `actual`, and is kept apart so that a pin need not match it.
    pub notes: String,
    /// The expected bytes and the actual ones, where a diff of them is worth showing.
    pub compared: Option<Box<[Bytes; 2]>>,
}

impl Unmet {
    pub fn new(check: &'static str, expected: impl ToString, actual: impl ToString) -> Self {
        let (expected, actual) = (expected.to_string(), actual.to_string());
        Self { check, expected, actual, notes: String::new(), compared: None }
    }

    /// The matcher of the key `check` did not hold.
    pub fn mismatch(check: &'static str, mismatch: Mismatch) -> Self {
        Self::new(check, mismatch.expected, mismatch.actual)
    }

    pub fn noting(self, notes: String) -> Self {
        Self { notes, ..self }
    }
}
