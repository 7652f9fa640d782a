//! What the sandbox's processes did. Process ids are those inside it.

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::model::Ending;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum ProcessEvent {
    /// The parent of a step's own process is 1.
    ProcessStarted {
        pid: i32,
        parent: i32,
        step: Option<usize>,
    },
    ProcessExecuted {
        pid: i32,
        command: String,
    },
    /// It received a signal that asks it to end. A sender of 1 is backlot.
    ProcessSignalled {
        pid: i32,
        signal: String,
        sender: Option<i32>,
    },
    ProcessExited {
        pid: i32,
        #[serde(flatten)]
        exit: Exit,
    },
    /// It was alive `grace` after its step had ended.
    ProcessSurvived(ProcessReport),
    /// A survivor began to listen after its step had been audited.
    ListenerOpened {
        step: usize,
        command: String,
        listener: Listener,
    },
    /// This many events of the first four kinds came after the journal had its fill of them.
    ProcessEventsOmitted {
        count: u64,
    },
}

/// How a process ended: one of the two is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Exit {
    /// The exit code.
    pub exit: Option<i32>,
    /// The signal that killed it, such as `SIGTERM`.
    pub signal: Option<String>,
}

impl Exit {
    pub fn signal_number(&self) -> Option<i32> {
        (1..=libc::SIGRTMAX()).find(|&number| self.signal == Some(signal_name(number)))
    }
}

impl From<Ending> for Exit {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Code(code) => Self { exit: Some(code), signal: None },
            Ending::Signal(number) => Self { exit: None, signal: Some(signal_name(number)) },
        }
    }
}

/// Whether a command line runs a shell command. Clients wrap a command in a script of their own and
/// quote it anew, so only its words count.
pub fn runs(command_line: &str, command: &str) -> bool {
    // The journal keeps only the start of a long command line.
    const COMPARED_WORDS: usize = 32;
    let mut wanted = words(command);
    wanted.truncate(COMPARED_WORDS);
    wanted.is_empty() || words(command_line).windows(wanted.len()).any(|it| it == wanted)
}

fn words(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_alphanumeric());
    words.filter(|word| !word.is_empty()).collect()
}

/// `SIGTERM`, or `SIG34` for one that has no name.
pub fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("SIG{number}"), |signal| signal.to_string())
}

/// What there is to say about a process that should have ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ProcessReport {
    pub pid: i32,
    pub step: Option<usize>,
    pub command: String,
    /// The command lines of those who started it, nearest first, whether or not they still live.
    pub ancestry: Vec<String>,
    pub age_ms: u64,
    pub left_session: bool,
    pub left_group: bool,
    /// Completes "it is ...".
    pub activity: String,
    /// Signals that asked it to end, and that it lived through.
    pub outlived_signals: Vec<String>,
    pub ignores_sigterm: bool,
    /// Those of its step's `stdin`, `stdout`, `stderr` and `terminal` that it has open.
    pub holds: Vec<String>,
    /// The command lines of children that ended and that it has not waited for.
    pub zombies: Vec<String>,
    pub listeners: Vec<Listener>,
    pub connections: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listener {
    /// Such as `tcp 127.0.0.1:8080` or `unix @name`.
    pub address: String,
    /// It lies in a network namespace that the program made.
    pub nested: bool,
}
