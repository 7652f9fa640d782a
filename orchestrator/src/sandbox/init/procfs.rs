//! Reading `/proc`. A process may end at any moment, so every answer is optional.

use std::fs::{self, File};
use std::io::Read;

use nix::unistd::Pid;
use rustix::process::{Resource, getrlimit};

use crate::model::StepId;

/// Above the 6 MiB that the kernel allows for arguments and environment together.
const LONGEST_FILE: u64 = 8 << 20;
/// Steps are counted down from a limit that nothing reaches.
const FIRST_MARK: u64 = 1 << 50;

pub(super) fn read(pid: Pid, name: &str) -> Option<Vec<u8>> {
    let mut content = Vec::with_capacity(4096);
    File::open(format!("/proc/{pid}/{name}"))
        .ok()?
        .take(LONGEST_FILE)
        .read_to_end(&mut content)
        .ok()?;
    Some(content)
}

pub(super) fn read_text(pid: Pid, name: &str) -> Option<String> {
    read(pid, name).map(|content| String::from_utf8_lossy(&content).into_owned())
}

/// The names in a folder that are numbers: processes, threads or descriptors.
pub(super) fn numbered(folder: &str) -> std::io::Result<impl Iterator<Item = i32> + use<>> {
    Ok(fs::read_dir(folder)?.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()))
}

/// The value of `RLIMIT_LOCKS` that marks a step's descendants. The kernel no longer uses that
/// limit, and unlike a variable, session or parent, it is inherited whatever a program does.
pub(super) fn step_mark(step: StepId) -> u64 {
    FIRST_MARK - step.to_number()
}

pub(super) fn step_of(pid: Pid) -> Option<StepId> {
    let limits = read_text(pid, "limits")?;
    let line = limits.lines().find_map(|line| line.strip_prefix("Max file locks"))?;
    let hard: u64 = line.split_whitespace().nth(1)?.parse().ok()?;
    marked_step(hard)
}

/// The step of the calling process, which must be inside a sandbox.
pub fn own_step() -> Option<StepId> {
    marked_step(getrlimit(Resource::Locks).maximum?)
}

fn marked_step(mark: u64) -> Option<StepId> {
    StepId::from_number(FIRST_MARK.checked_sub(mark)?)
}

/// `/proc/PID/status`.
pub(super) struct Status(String);

impl Status {
    pub fn of(pid: Pid) -> Option<Self> {
        read_text(pid, "status").map(Self)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).map(str::trim)
    }

    /// The first number of a field. For ids, that is the one in our own namespace.
    pub fn number(&self, key: &str) -> Option<i32> {
        self.text(key)?.split_whitespace().next()?.parse().ok()
    }

    pub fn signals(&self, key: &str) -> Vec<i32> {
        let mask = self.text(key).and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0);
        (1..=64).filter(|signal| mask & (1 << (signal - 1)) != 0).collect()
    }
}
