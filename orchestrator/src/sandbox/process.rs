//! What a census says about one process.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::StepId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    /// A terminal's session goes by the id of the step's own process, not by that of its leader.
    pub session: i32,
    pub step: Option<StepId>,
    /// The kernel's short name, which outlasts `argv` in a zombie.
    pub name: String,
    pub argv: Vec<String>,
    pub zombie: bool,
    /// It is still a copy of init, or in the middle of an `exec` or an exit.
    pub between_programs: bool,
    pub age_ms: u64,
    /// Completes "it is ...", such as "waiting for a child".
    pub activity: String,
    pub sockets: Vec<Socket>,
    /// Those of its step's `stdin`, `stdout`, `stderr` and `terminal` that it has open.
    pub holds: Vec<String>,
    /// Signals that were sent to it and that it blocks.
    pub pending_signals: Vec<i32>,
    pub ignored_signals: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Socket {
    pub protocol: Protocol,
    /// `127.0.0.1:8080`, a path, or `@name` for an abstract socket.
    pub address: String,
    /// `None` for a listener.
    pub peer: Option<String>,
    /// It lies in a network namespace that the program made.
    pub nested: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Tcp,
    Udp,
    Unix,
}

impl Process {
    pub fn listeners(&self) -> impl Iterator<Item = &Socket> {
        self.sockets.iter().filter(|socket| socket.peer.is_none())
    }
}

impl Socket {
    pub fn port(&self) -> Option<u16> {
        self.address.parse().ok().map(|address: std::net::SocketAddr| address.port())
    }
}

impl fmt::Display for Socket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol = match self.protocol {
            Protocol::Tcp => "tcp",
            Protocol::Udp => "udp",
            Protocol::Unix => "unix",
        };
        write!(f, "{protocol} {}", self.address)?;
        self.peer.iter().try_for_each(|peer| write!(f, " to {peer}"))
    }
}

/// The items of `/proc/PID/cmdline` or `environ`.
pub fn split_at_nuls(list: &[u8]) -> Vec<String> {
    // A program that sets its title pads the rest of the old command line with NULs.
    let end = list.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    if end == 0 {
        return Vec::new();
    }
    list[..end]
        .split(|&byte| byte == 0)
        .map(|item| String::from_utf8_lossy(item).into_owned())
        .collect()
}
