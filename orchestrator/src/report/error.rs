//! Why results could not be written or read.

use std::io;
use std::path::{Path, PathBuf};

use crate::exit::{Exit, Failure};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    #[error("cannot write results to {}: {source}; choose another folder with --out", path.display())]
    Unwritable { path: PathBuf, source: io::Error },
    #[error("another backlot is using {}; choose another folder with --out", .0.display())]
    Busy(PathBuf),
    #[error("{} is in the way, and no earlier run lists it as its own; choose another folder with --out", .0.display())]
    InTheWay(PathBuf),
    #[error("{} is not a finished run: it has no summary.json", .0.display())]
    NoSummary(PathBuf),
    #[error("{} is not a summary that this backlot can read: {reason}", path.display())]
    BadSummary { path: PathBuf, reason: String },
    #[error("one of the merged runs was interrupted by {0}")]
    Interrupted(String),
    /// A request that cannot be met, in words for the user.
    #[error("{0}")]
    Refused(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = super::text::line(&error.to_string());
        match error {
            Error::Io { .. } | Error::Unwritable { .. } => Self::engine(message),
            Error::Interrupted(_) => Self::rendered(Exit::NotRun, format!("error: {message}")),
            _ => Self::usage(message),
        }
    }
}

pub(super) trait During<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> During<T> for io::Result<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io { action, path: path.to_owned(), source })
    }
}
