//! What backlot and init say to each other.
//!
//! backlot sends one [`Boot`] and then [`Request`]s. Each gets one [`Message::Reply`], in order,
//! and [`Notice`]s come in between. Both ends are the same executable, so nothing is versioned.
//! Process ids are those inside the sandbox.

use std::path::PathBuf;
use std::time::SystemTime;

use backlot_images::Entry;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Result;
use super::clock::wire::{Adjustment, Obstacle, Outlook};
use super::init::{scan, storage};
use super::process::{Process, Socket};
use crate::model::{ScopeId, StepId};

/// What init is told before it takes requests. The sender only borrows its [`Boot`].
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Setup<B> {
    /// Comes with detached mounts, which stand in for the sources of these entries of the root.
    Mapped(Vec<usize>),
    /// Comes with the descriptors through which steps join their cgroups.
    Boot(B),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Boot {
    pub root: Vec<Entry>,
    /// The size of everything writable, together.
    pub disk_bytes: u64,
    /// The steps' uid and gid.
    pub user_id: u32,
    pub trace: bool,
    /// Keep each process stopped at `exec` until [`Request::Resume`].
    pub hold_execs: bool,
    /// With the virtual clock: how many nanoseconds its date is from the real one at the start.
    pub clock: Option<i64>,
    /// TCP ports that the fake internet answers on, beside the usual ones.
    pub ports: Vec<u16>,
    pub storage: storage::Setup,
    /// The caller's soft limit on descriptors, from before backlot raised its own.
    pub open_files: Option<u64>,
    /// For tests: build the root as on Linux 5.15, whatever this kernel can do.
    pub assume_oldest_kernel: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    Spawn(Spawn),
    Signal { pid: i32, group: bool, signal: i32 },
    Resume { pid: i32 },
    KillAll,
    ForgetScope(ScopeId),
    Reassign { pid: i32, step: StepId },
    StepOf { pid: i32 },
    AdjustClock(Adjustment),
    Outlook,
    Census,
    IsDiskFull,
    Socket { domain: u16, kind: u32 },
    ListenAt(PathBuf),
    Errand(Errand),
    Storage(storage::Resize),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Spawn {
    /// The step that the process and all its descendants are counted to.
    pub step: StepId,
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: PathBuf,
    pub terminal: Option<TerminalSize>,
    /// Give a [`Notice::Writing`] for each file that the step opens for writing or names anew.
    pub trace_writes: bool,
    /// Give a [`Notice::Reading`] for the files that match these `PathGlob`s.
    pub watch_reads: Vec<String>,
    pub pipes: Pipes,
}

/// The stdout and stderr of a step that has no terminal.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pipes {
    /// They are one pipe, which keeps the order of what is written to both.
    pub joined: bool,
    /// For each, that it has no reader from the start.
    pub broken: [bool; 2],
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TerminalSize {
    pub rows: u16,
    pub columns: u16,
}

/// Work on the sandbox's files. A child of init does it, because the files are untrusted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Errand {
    /// Answers with a `FileState` if there is one, with its content if that is within `read_limit`.
    Inspect {
        path: PathBuf,
        read_limit: u64,
    },
    /// Answers with the path, as a `String`, of each file or folder that matches a `PathGlob`.
    Find {
        glob: String,
    },
    /// Answers with a `FileState` for each file at or below `paths`, reading `limit` in all.
    Export {
        paths: Vec<PathBuf>,
        changed_since: Option<SystemTime>,
        limit: u64,
    },
    /// As `Export`, for the changed files in `folder` that one of the absolute `globs` matches.
    ExportChanged {
        folder: PathBuf,
        globs: Vec<String>,
        since: SystemTime,
        limit: u64,
    },
    /// Answers with a `Vec<Cell>` for each row.
    Query {
        db: PathBuf,
        sql: String,
    },
    /// Makes a file that must not exist yet, and its folders.
    Write {
        path: PathBuf,
        mode: u32,
        content: String,
    },
    Scan(scan::ScanRequest),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FileState {
    pub path: String,
    pub mode: u32,
    pub size: u64,
    pub is_regular: bool,
    pub content: Option<Bytes>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
}

/// What an errand writes to its socket.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum ErrandMessage<T> {
    Item(T),
    End(std::result::Result<(), String>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Message {
    /// From the keeper, with init's pidfd and user namespace: the host ids that the sandbox runs under.
    Born {
        uid: u32,
        gid: u32,
    },
    Reply(Result<Reply>),
    Notice(Notice),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    /// With this many descriptors for the network, then those for storage, then the ports' owners,
    /// and last the two of a virtual clock.
    Booted {
        network_fds: usize,
        warnings: Vec<String>,
    },
    /// With stdin, stdout and a stderr that is not joined to it, or with the terminal.
    Spawned {
        pid: i32,
    },
    Census(Vec<Process>),
    IsDiskFull(bool),
    Outlook(Option<Outlook>),
    Step(Option<StepId>),
    /// With the descriptor, if one was asked for.
    Done,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// A new process. The parent of a step's own process is 1.
    Forked {
        pid: i32,
        parent: i32,
        step: Option<StepId>,
    },
    /// `argv` and `env` are as in `/proc`: each item ends with a NUL.
    Executed {
        pid: i32,
        argv: Bytes,
        env: Bytes,
    },
    Signalled {
        pid: i32,
        signal: i32,
        sender: Option<i32>,
    },
    /// A step's process never reached its program. `Exited` follows.
    Unstartable {
        pid: i32,
        problem: StartProblem,
    },
    /// `status` is that of `waitpid`.
    Exited {
        pid: i32,
        status: i32,
    },
    Refused(storage::Refusal),
    ClockHindered(Obstacle),
    Listening {
        pid: i32,
        socket: Socket,
    },
    /// `path` is in bytes, since serde refuses one that is not UTF-8.
    Writing {
        step: StepId,
        pid: i32,
        path: Vec<u8>,
    },
    /// A process has a watched file open for reading. `content` is `None` if init cannot read it.
    Reading {
        pid: i32,
        path: Vec<u8>,
        content: Option<Bytes>,
    },
    /// A process has opened a file, and init may not ask which.
    ReadsHidden {
        pid: i32,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StartProblem {
    /// The scenario's doing, such as a program that does not exist.
    Program(String),
    /// The process could not be confined.
    Sandbox(super::Error),
}
