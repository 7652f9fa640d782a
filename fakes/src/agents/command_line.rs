//! What hosts ask an executable before they trust it.

use crate::{Invocation, Launch};

pub(super) struct CommandLine<'a>(&'a [String]);

impl<'a> CommandLine<'a> {
    pub(super) fn of(invocation: &'a Invocation) -> Self {
        Self(invocation.argv.get(1..).unwrap_or_default())
    }

    pub(super) fn has(&self, word: &str) -> bool {
        self.0.iter().any(|argument| argument == word)
    }

    /// The value of `--flag VALUE` or `--flag=VALUE`.
    pub(super) fn value(&self, flag: &str) -> Option<&'a str> {
        let mut arguments = self.0.iter();
        while let Some(argument) = arguments.next() {
            match argument.strip_prefix(flag) {
                Some("") => return arguments.next().map(String::as_str),
                Some(rest) if rest.starts_with('=') => return rest.get(1..),
                _ => {}
            }
        }
        None
    }

    /// The answer to `--version` or `--help`, if that is what was asked.
    pub(super) fn inquiry(&self, version: &str, help: &str) -> Option<Launch> {
        let asks_version = self.has("--version") || matches!(self.0, [v] if v == "-V" || v == "-v");
        let text = if self.has("--help") || self.has("-h") {
            help
        } else {
            asks_version.then_some(version)?
        };
        Some(Launch::Exit { stdout: format!("{text}\n"), stderr: String::new(), code: 0 })
    }
}

/// For a command line that the stand-in has no part for.
pub(super) fn misuse(help: &str) -> Launch {
    Launch::Exit {
        stdout: String::new(),
        stderr: format!("error: this stand-in of backlot's does not do that\n\n{help}\n"),
        code: 2,
    }
}
