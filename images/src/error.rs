use std::io;
use std::path::{Path, PathBuf};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a root file system could not be planned.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`{0}` is not on your PATH; install it, or give its path in `programs`")]
    ProgramNotFound(String),
    #[error("{} is not an executable file; check the path, or run `chmod +x` on it", .0.display())]
    NotExecutable(PathBuf),
    #[error("{} needs the interpreter `{interpreter}`, which is not installed", script.display())]
    NoInterpreter { script: PathBuf, interpreter: String },
    #[error("{} needs the library {name}, which is not installed", program.display())]
    NoLibrary { program: PathBuf, name: String },
    #[error("cannot mount {}: {reason}", from.display())]
    Mount { from: PathBuf, reason: String },
    #[error("cannot use the image {image}: {reason}")]
    BadImage { image: String, reason: String },
    /// An engine or a registry did not deliver; the scenario itself may be right.
    #[error("cannot fetch the image {image}: {reason}")]
    Fetch { image: String, reason: String },
    #[error("there is no home folder to keep images in; set BACKLOT_CACHE")]
    NoCache,
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
}

impl Error {
    /// Whether the remedy lies in the scenario file rather than in the machine.
    pub fn is_usage(&self) -> bool {
        !matches!(self, Self::Fetch { .. } | Self::NoCache | Self::Io { .. })
    }
}

/// Names the operation and the path of a failed system call.
pub(crate) trait During<T> {
    fn during(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> During<T> for std::result::Result<T, E> {
    fn during(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|source| Error::Io {
            action,
            path: path.as_ref().to_owned(),
            source: source.into(),
        })
    }
}
