//! The course of a scenario and its steps. A `step` is an index, from 0.

use serde::{Deserialize, Serialize};

use super::process::{Exit, ProcessReport};
use crate::model::OutOfTime;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum RunEvent {
    Began {
        time: jiff::Timestamp,
    },
    NotRun {
        reason: String,
    },
    Booted,
    /// The scope has a virtual clock, which now tells this date.
    ClockStarted {
        date: jiff::Timestamp,
    },
    /// Something kept time from jumping, or could not be given the clock in full.
    ClockHindered {
        message: String,
    },
    StepStarted {
        step: usize,
    },
    /// The step was carried out, whether or not its checks held.
    StepFinished {
        step: usize,
    },
    /// The step's own process, or the one that it waited for, ended.
    StepExited {
        step: usize,
        #[serde(flatten)]
        exit: Exit,
    },
    /// All that a step printed on one stream. The middle of a long text is left out.
    Output {
        step: usize,
        stream: Stream,
        text: String,
        omitted_bytes: usize,
    },
    /// All that a step's terminal showed. Results keep it in a file of its own.
    Recorded {
        step: usize,
        #[serde(default, skip_serializing_if = "String::is_empty")]
        asciicast: String,
    },
    Captured {
        step: usize,
        name: String,
        value: String,
    },
    Fact {
        step: usize,
        name: String,
        value: String,
    },
    CheckFailed(FailedCheck),
    /// These keys of a step were never judged, because backlot cut the step short.
    ChecksSkipped {
        step: usize,
        checks: Vec<String>,
    },
    TimedOut(Timeout),
    /// `limit` is its key, such as `memory`, or `output`.
    LimitHit {
        limit: String,
        message: String,
    },
    /// Nothing was there to copy out.
    EvidenceMissing {
        path: String,
    },
    Usage {
        usage: Usage,
    },
    Interrupted {
        reason: String,
    },
    /// backlot's own failure.
    Error {
        message: String,
    },
    /// Every process of the scope is gone. For the root scope, so is the sandbox.
    TornDown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stream {
    /// Also all output of a step with a terminal.
    Stdout,
    Stderr,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailedCheck {
    pub step: usize,
    /// The key that failed.
    pub check: String,
    /// What was checked: a command line, a fake, a path.
    pub subject: String,
    pub expected: String,
    pub actual: String,
    /// Lines that explain `actual`, such as the requests that were counted.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub notes: String,
    /// Where a step gave up waiting, what it was waiting for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stuck: Option<Stuck>,
    /// What the terminal showed at that moment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screen: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timeout {
    pub step: Option<usize>,
    /// It was the scenario's `timeout`, not the step's.
    pub whole_scenario: bool,
    pub subject: String,
    pub after_ms: u64,
    /// Set if no `timeout` had passed, but the virtual clock could skip no further.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ran_out: Option<OutOfTime>,
    /// What the step was still waiting for, and what had come.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaited: Option<Awaited>,
    pub stuck: Stuck,
    /// What the terminal showed at that moment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screen: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Awaited {
    pub expected: String,
    pub actual: String,
}

/// The state of a sandbox in which something did not happen in time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stuck {
    /// The oldest of `process_count`.
    pub processes: Vec<ProcessReport>,
    pub process_count: usize,
    /// To the fake internet.
    pub connections: Vec<String>,
    /// Known only with the virtual clock.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<StuckTime>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StuckTime {
    /// The time to the first deadline of any process. `None` if none has one.
    pub next_deadline_ms: Option<u64>,
    /// What was keeping time from jumping, as a sentence.
    pub obstacle: Option<String>,
}

/// What the steps used of the limits under `[sandbox]`. A figure is there if its limit was set and
/// the kernel keeps it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub peak_memory_bytes: Option<u64>,
    pub out_of_memory_kills: Option<u64>,
    pub peak_pids: Option<u64>,
    pub refused_forks: Option<u64>,
    /// How long `cpus` made the steps wait. That is its purpose, and so no finding.
    pub cpu_throttled_ms: Option<u64>,
}
