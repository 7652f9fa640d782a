//! Steps: one verb each.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use backlot_fakes::Selector;
use backlot_matchers::Matcher;
use backlot_terminal::{Key, Size};
use indexmap::IndexMap;
use nix::sys::signal::Signal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Captures, CommandGlob, ExpectedExit, PathGlob, Pattern, TimeRange};

#[derive(Clone, Debug)]
pub struct Step {
    /// The position among the steps of its scope, from 0.
    pub index: usize,
    /// Unique. Without a `name` key it is `#1`, `#2` and so on.
    pub name: String,
    /// Runs even after an earlier step has failed.
    pub always: bool,
    /// How long it may take. For `run` and `wait`, that ends with the process.
    pub elapsed: Option<TimeRange>,
    pub verb: Verb,
}

/// Each `step` below names an earlier `start` step, and each `fault` a fault.
#[derive(Clone, Debug)]
pub enum Verb {
    Run {
        launch: Launch,
        expect: Expect,
    },
    /// `expect.capture` applies once it is ready; the rest of `expect` when it ends.
    Start {
        launch: Launch,
        ready: Option<Ready>,
        expect: Expect,
        /// A later `send` writes to it.
        keep_stdin_open: bool,
    },
    /// Waits until `output` and `screen` hold, and every `capture` matches.
    Until {
        step: String,
        output: Option<Matcher>,
        screen: Option<Matcher>,
        capture: Captures,
        /// The key as it was written, from which a scenario works out `since`.
        new: Option<bool>,
        /// The index of an earlier step: only output since that one counts.
        since: Option<usize>,
        within: Option<Duration>,
    },
    Send {
        step: String,
        text: Option<String>,
        /// Pressed after the text.
        keys: Vec<Key>,
        eof: bool,
    },
    Resize {
        step: String,
        size: Size,
    },
    Wait {
        step: String,
        timeout: Option<Duration>,
        expect: Expect,
    },
    Stop {
        step: String,
        signal: Signal,
        group: bool,
        /// The signal is the `SIGHUP` that comes of closing its terminal.
        hangup: bool,
        within: Option<Duration>,
        expect: Expect,
    },
    Inject {
        fault: String,
    },
    Heal {
        fault: String,
    },
    /// The fake starts its replies and routes over.
    Rewind {
        fake: String,
    },
    Advance {
        by: Duration,
    },
    /// With `within`, the check is tried until it holds or the time is up.
    Check {
        check: Check,
        capture: Captures,
        within: Option<Duration>,
    },
}

#[derive(Clone, Debug)]
pub enum Check {
    Requests(Box<RequestsCheck>),
    Processes(ProcessesCheck),
    File(FileCheck),
    Sql(SqlCheck),
}

impl Verb {
    /// The key that holds the verb in the file.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Run { .. } => "run",
            Self::Start { .. } => "start",
            Self::Until { .. } => "until",
            Self::Send { .. } => "send",
            Self::Wait { .. } => "wait",
            Self::Resize { .. } => "resize",
            Self::Stop { hangup: true, .. } => "hangup",
            Self::Stop { .. } => "stop",
            Self::Inject { .. } => "inject",
            Self::Heal { .. } => "heal",
            Self::Rewind { .. } => "rewind",
            Self::Advance { .. } => "advance",
            Self::Check { check, .. } => match check {
                Check::Requests(_) => "requests",
                Check::Processes(_) => "processes",
                Check::File(_) => "file",
                Check::Sql(_) => "sql",
            },
        }
    }

    /// The process that this step starts, if any.
    pub fn launch(&self) -> Option<&Launch> {
        match self {
            Self::Run { launch, .. } | Self::Start { launch, .. } => Some(launch),
            _ => None,
        }
    }

    /// The name of the started step that this one acts on.
    pub fn target(&self) -> Option<&str> {
        match self {
            Self::Until { step, .. }
            | Self::Send { step, .. }
            | Self::Resize { step, .. }
            | Self::Wait { step, .. }
            | Self::Stop { step, .. } => Some(step),
            Self::Run { .. }
            | Self::Start { .. }
            | Self::Inject { .. }
            | Self::Heal { .. }
            | Self::Rewind { .. }
            | Self::Advance { .. }
            | Self::Check { .. } => None,
        }
    }

    /// Whether its target is over afterwards.
    pub fn ends_target(&self) -> bool {
        self.target().is_some() && self.expect().is_some()
    }

    /// Whether it starts a process or acts on one.
    pub fn has_process(&self) -> bool {
        self.launch().is_some() || self.target().is_some()
    }

    /// What it expects of the end of its own process, or of its target's.
    pub fn expect(&self) -> Option<&Expect> {
        match self {
            Self::Run { expect, .. }
            | Self::Start { expect, .. }
            | Self::Wait { expect, .. }
            | Self::Stop { expect, .. } => Some(expect),
            Self::Until { .. }
            | Self::Send { .. }
            | Self::Resize { .. }
            | Self::Inject { .. }
            | Self::Heal { .. }
            | Self::Rewind { .. }
            | Self::Advance { .. }
            | Self::Check { .. } => None,
        }
    }

    /// The key for which its process, or its target's, needs a terminal.
    pub fn terminal_key(&self) -> Option<&'static str> {
        match self {
            Self::Resize { .. } | Self::Stop { hangup: true, .. } => Some(self.key()),
            Self::Send { keys, .. } if !keys.is_empty() => Some("keys"),
            Self::Until { screen: Some(_), .. } => Some("screen"),
            Self::Start { ready: Some(Ready { when: ReadyWhen::Screen(_), .. }), .. } => {
                Some("ready")
            }
            _ => self.expect()?.screen.as_ref().map(|_| "screen"),
        }
    }

    pub fn captures(&self) -> Option<&Captures> {
        match self {
            Self::Until { capture, .. } | Self::Check { capture, .. } => Some(capture),
            _ => self.expect().map(|expect| &expect.capture),
        }
    }

    /// The name of the fault that it acts on.
    pub fn fault(&self) -> Option<&str> {
        match self {
            Self::Inject { fault } | Self::Heal { fault } => Some(fault),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Launch {
    /// Never empty. A shell string has become `["sh", "-c", string]`.
    pub argv: Vec<String>,
    pub stdin: String,
    /// On top of the scope's variables.
    pub env: IndexMap<String, String>,
    pub cwd: PathBuf,
    pub tty: Option<Size>,
    pub timeout: Option<Duration>,
}

/// What is checked of, and taken from, a process's end and output.
#[derive(Clone, Debug, Default)]
pub struct Expect {
    /// `None` is the verb's default: [`ExpectedExit::success`] or [`ExpectedExit::stopped_by`].
    pub exit: Option<ExpectedExit>,
    pub stdout: Option<Matcher>,
    pub stderr: Option<Matcher>,
    pub output: Option<Matcher>,
    pub screen: Option<Matcher>,
    pub capture: Captures,
    /// Each pattern has a group 1.
    pub facts: IndexMap<String, Pattern>,
}

#[derive(Clone, Debug)]
pub struct Ready {
    pub when: ReadyWhen,
    pub within: Option<Duration>,
}

#[derive(Clone, Debug)]
pub enum ReadyWhen {
    /// Something listens on this TCP port.
    Port(u16),
    /// A GET of `path` on this loopback port succeeds.
    Http {
        port: u16,
        path: String,
    },
    Output(Matcher),
    Screen(Matcher),
    File(PathBuf),
}

#[derive(Clone, Debug)]
pub struct RequestsCheck {
    pub fake: String,
    pub when: Option<Selector>,
    /// A `run` or `start` step.
    pub during: Option<String>,
    /// From 1; negative from the end; never 0.
    pub nth: Option<i64>,
    pub count: Option<Count>,
    /// Of the selected requests, in order.
    pub statuses: Option<Vec<u16>>,
    /// Of the selected requests, in order.
    pub methods: Option<Vec<String>>,
    /// Counted as `nth` is, among the requests that `when` and `during` select.
    pub same_body_as: Option<i64>,
    /// The time between each two selected requests.
    pub gaps: Option<TimeRange>,
    pub path: Option<Matcher>,
    pub headers: Option<Matcher>,
    pub body: Option<Matcher>,
}

#[derive(Clone, Debug)]
pub struct ProcessesCheck {
    pub command: CommandGlob,
    /// `None` means at least one.
    pub count: Option<Count>,
    /// `None` means ever started.
    pub state: Option<ProcessState>,
    /// Checked against each process's `NAME=value` lines.
    pub env: Option<Matcher>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ProcessState {
    Alive,
    Zombie,
    Exited,
}

#[derive(Clone, Debug)]
pub struct FileCheck {
    pub path: PathBuf,
    /// Where the path has wildcards: what it means unless a file has that very name.
    pub glob: Option<PathGlob>,
    /// When false, the other fields are `None`.
    pub exists: bool,
    pub mode: Option<u32>,
    pub created_mode: Option<u32>,
    pub content: Option<Matcher>,
    pub valid: Option<FileFormat>,
    /// It also holds if there is no such file.
    pub optional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum FileFormat {
    Json,
    Toml,
    Yaml,
    Sqlite,
}

impl FileFormat {
    /// As a scenario spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Toml => "toml",
            Self::Yaml => "yaml",
            Self::Sqlite => "sqlite",
        }
    }
}

#[derive(Clone, Debug)]
pub struct SqlCheck {
    pub query: String,
    pub db: PathBuf,
    /// Strings, numbers and booleans. `None` where the step only captures.
    pub rows: Option<Vec<Vec<serde_json::Value>>>,
}

/// An exact number, or a range with both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub min: usize,
    pub max: Option<usize>,
}

impl Count {
    pub fn accepts(self, count: usize) -> bool {
        count >= self.min && self.max.is_none_or(|max| count <= max)
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.min, self.max) {
            (min, None) => write!(f, "at least {min}"),
            (min, Some(max)) if min == max => write!(f, "{min}"),
            (0, Some(max)) => write!(f, "at most {max}"),
            (min, Some(max)) => write!(f, "{min} to {max}"),
        }
    }
}
