//! How a command ends.

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

/// The documented exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Passed,
    Failed,
    /// Bad usage or a bad file.
    Usage,
    /// backlot could not do its job.
    Engine,
    /// Nothing was selected, or something was `not_run`.
    NotRun,
    /// backlot was stopped by this signal.
    Signal(i32),
    /// The status of the command that `exec` or `shell` ran.
    Command(u8),
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::Engine => 3,
            Self::NotRun => 4,
            Self::Signal(number) => u8::try_from(128 + number).unwrap_or(u8::MAX),
            Self::Command(status) => status,
        }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit.code())
    }
}

/// Why a command gave up, in words for the user.
#[derive(Debug)]
pub struct Failure {
    exit: Exit,
    text: String,
}

impl Failure {
    pub fn usage(message: impl Display) -> Self {
        Self::rendered(Exit::Usage, format!("error: {message}"))
    }

    pub fn engine(message: impl Display) -> Self {
        Self::rendered(Exit::Engine, format!("error: {message}"))
    }

    /// For text that has its own heading, such as a diagnostic with a snippet.
    pub fn rendered(exit: Exit, text: impl Display) -> Self {
        Self { exit, text: text.to_string() }
    }

    pub fn print(self) -> Exit {
        // With stderr closed, the exit code is all that is left to say it with.
        let _ = writeln!(anstream::stderr(), "{}", self.text.trim_end());
        self.exit
    }
}
