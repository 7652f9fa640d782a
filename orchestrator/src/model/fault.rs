//! Faults: a target, an action with its parameters, and when it fires.

#![allow(
    clippy::large_enum_variant,
    reason = "a plan has a handful of faults, and boxes would hinder matching"
)]

use std::time::Duration;

use backlot_fakes::{ErrorReply, Selector};
use nix::errno::Errno;
use nix::sys::signal::Signal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Glob, PathGlob};

#[derive(Clone, Debug)]
pub struct Fault {
    pub name: String,
    /// The action as it is spelled in the file, for reports.
    pub action_name: &'static str,
    pub arming: Arming,
    /// Which matches it fires on, from 1. Empty means every match.
    pub nth: Vec<u64>,
    /// Above 0 and at most 1.
    pub probability: Option<f64>,
    pub effect: Effect,
}

#[derive(Clone, Debug)]
pub enum Arming {
    FromStart,
    /// By an `inject` step.
    Injected,
    After(Trigger),
}

#[derive(Clone, Debug)]
pub struct Trigger {
    pub event: TriggerEvent,
    /// Which occurrence arms the fault, from 1.
    pub nth: u64,
}

#[derive(Clone, Debug)]
pub enum TriggerEvent {
    Request {
        fake: String,
        when: Option<Selector>,
    },
    /// With no `ops`, any operation.
    File {
        path: PathGlob,
        ops: Vec<FileOp>,
    },
    /// A glob on the command line.
    Exec(Glob),
}

#[derive(Clone, Debug)]
pub enum Effect {
    Network(NetworkFault),
    Storage(StorageFault),
    Signal(SignalFault),
}

#[derive(Clone, Debug)]
pub struct NetworkFault {
    pub peer: Peer,
    pub when: Option<Selector>,
    pub action: NetworkAction,
}

#[derive(Clone, Debug)]
pub enum Peer {
    Host(Glob),
    Fake(String),
}

#[derive(Clone, Debug)]
pub enum NetworkAction {
    Nxdomain,
    Servfail,
    DnsTimeout,
    Refuse,
    Blackhole,
    Offline,
    CertExpired,
    CertWrongHost,
    CertUntrusted,
    Error(ErrorReply),
    /// Without a duration, until healed.
    Hold {
        duration: Option<Duration>,
    },
    Latency {
        duration: Duration,
    },
    Throttle {
        bytes_per_second: u64,
    },
    /// Writes `size` bytes at a time, with `pause` (the `duration` key) between them.
    Slice {
        size: u64,
        pause: Option<Duration>,
    },
    Expire,
    Restart,
    Reset {
        at: Option<Cut>,
    },
    Truncate {
        at: Option<Cut>,
    },
    /// Without a duration, until healed.
    Stall {
        at: Option<Cut>,
        duration: Option<Duration>,
    },
    Corrupt {
        at: Option<Cut>,
    },
    /// The stand-in prints `stderr`, then dies of `signal` or else exits with `exit` (default 1).
    Crash {
        at: Option<Cut>,
        exit: i32,
        signal: Option<Signal>,
        stderr: Option<String>,
    },
}

/// How much of a reply's body gets through first. An action with no cut strikes before any of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Events(u64),
    Bytes(u64),
}

#[derive(Clone, Debug)]
pub struct StorageFault {
    pub path: PathGlob,
    /// Never empty for `Errno`, `ShortWrite` (which has `Write`), `Slow` and `Kill`; optional for
    /// `PowerLoss`; empty for the rest.
    pub ops: Vec<FileOp>,
    pub action: StorageAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageAction {
    /// With `free` bytes left.
    Full {
        free: u64,
    },
    ReadOnly,
    Replace,
    Errno(Errno),
    ShortWrite,
    Slow(Duration),
    Kill,
    /// With `keep_names`, changes to folders had reached the disk, and only unsynced data is lost.
    PowerLoss {
        keep_names: bool,
    },
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum FileOp {
    Open,
    Create,
    Read,
    Write,
    Close,
    Fsync,
    Truncate,
    Chmod,
    Rename,
    Link,
    Symlink,
    Unlink,
    Mkdir,
    Rmdir,
    Readdir,
}

#[derive(Clone, Debug)]
pub struct SignalFault {
    /// A `run` or `start` step.
    pub step: String,
    pub signal: Signal,
    /// To the step's whole process group.
    pub group: bool,
}
