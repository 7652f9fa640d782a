//! Faults: a target, an action with its parameters, and when it fires.

#![allow(
    clippy::large_enum_variant,
    reason = "a plan has a handful of faults, and boxes would hinder matching"
)]

use std::sync::Arc;

use backlot_fakes::Selector;
use nix::sys::signal::Signal;

use super::{Glob, PathGlob};
use crate::actions::{FileOp, NetworkAction, StorageAction};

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
    /// The program's wall clock is this far ahead of the fakes'.
    ClockOffset(jiff::SignedDuration),
}

#[derive(Clone, Debug)]
pub struct NetworkFault {
    pub peer: Peer,
    pub when: Option<Selector>,
    pub action: Arc<dyn NetworkAction>,
}

#[derive(Clone, Debug)]
pub enum Peer {
    Host(Glob),
    Fake(String),
}

#[derive(Clone, Debug)]
pub struct StorageFault {
    pub path: PathGlob,
    /// Never empty for `Errno`, `ShortWrite` (which has `Write`), `Slow` and `Kill`; optional for
    /// `PowerLoss`; empty for the rest.
    pub ops: Vec<FileOp>,
    pub action: StorageAction,
}

#[derive(Clone, Debug)]
pub struct SignalFault {
    /// A `run` or `start` step.
    pub step: String,
    pub signal: Signal,
    /// To the step's whole process group.
    pub group: bool,
    /// If the step has a terminal, that is what gets the Ctrl-C or the hangup.
    pub by_terminal: bool,
}
