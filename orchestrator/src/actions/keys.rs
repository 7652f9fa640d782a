//! The keys that actions share, and their values.

use std::time::Duration;

use backlot_fakes::ErrorReply;
use backlot_netns::fault::Cut;
use nix::errno::Errno;
use nix::sys::signal::Signal;

use super::FileOp;

pub type Keys = &'static [&'static str];

pub const PEER: Keys = &["host", "fake"];
pub const FAKE: Keys = &["fake"];
pub const FILE: Keys = &["file"];
pub const CHOOSE: Keys = &["nth", "probability"];
pub const REQUEST: Keys = &["when", "nth", "probability"];
pub const CUT: Keys = &["after_events", "after_bytes"];

/// What a fault's table says. Only keys that its action takes have a value.
#[derive(Default)]
pub struct Settings {
    /// Neither `after` nor an `inject` step arms it.
    pub is_armed_from_start: bool,
    /// Those of the keys in [`REQUEST`] that are written.
    pub narrowed_by: Vec<&'static str>,
    /// `after_events` or `after_bytes`.
    pub cut: Option<Cut>,
    pub ops: Vec<FileOp>,
    pub duration: Option<Duration>,
    pub by: Option<jiff::SignedDuration>,
    pub rate: Option<u64>,
    pub size: Option<u64>,
    pub error: Option<ErrorReply>,
    pub errno: Option<Errno>,
    pub free: Option<u64>,
    pub keep_names: bool,
    pub signal: Option<Signal>,
    pub group: Option<bool>,
    pub exit: Option<u8>,
    pub stderr: Option<String>,
}

pub enum BadKey {
    Missing(&'static str),
    /// The key, and what is wrong with it.
    Refused(&'static str, String),
}

pub fn needed<T>(value: Option<T>, key: &'static str) -> Result<T, BadKey> {
    value.ok_or(BadKey::Missing(key))
}

pub fn refuse(key: &'static str, is_wrong: bool, message: &str) -> Result<(), BadKey> {
    if is_wrong { Err(BadKey::Refused(key, message.to_owned())) } else { Ok(()) }
}

impl Settings {
    /// For an action that makes a fake forget, which has learnt nothing at the start.
    pub(super) fn refuse_forgetting_at_once(&self) -> Result<(), BadKey> {
        let message = "this would fire before there is anything to forget; add `nth`, `after` or \
                       an `inject` step";
        refuse("action", self.is_armed_from_start && self.narrowed_by.is_empty(), message)
    }
}
