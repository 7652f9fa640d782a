//! A check that did not hold.

/// Its texts are not masked.
#[derive(Clone, Debug)]
pub struct Unmet {
    /// The key that failed.
    pub check: &'static str,
    pub expected: String,
    pub actual: String,
    /// Explains `actual`, and is kept apart so that a pin need not match it.
    pub notes: String,
}

impl Unmet {
    pub fn new(check: &'static str, expected: impl ToString, actual: impl ToString) -> Self {
        let (expected, actual) = (expected.to_string(), actual.to_string());
        Self { check, expected, actual, notes: String::new() }
    }

    pub fn noting(self, notes: String) -> Self {
        Self { notes, ..self }
    }
}
