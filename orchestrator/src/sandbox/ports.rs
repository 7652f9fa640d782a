//! Which step last sent from each port of the sandbox.
//!
//! Init fills the table in while the sender is stopped at its system call, so backlot finds the
//! entry when the packet arrives, even if the sender is gone by then. The table is a sparse memory
//! file that both have open, and needs no message and no lock.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, memfd_create};

use super::Protocol;
use crate::model::StepId;

/// An entry is a process id, and below it the step's number. A hole reads as zero, which is no process.
type Entry = u64;
const STEP_BITS: u32 = 40;
/// After a section of entries for each protocol comes one that marks the ports that fakes serve.
const SERVED: u64 = 3;

#[derive(Clone, Copy)]
pub struct Sender {
    pub step: StepId,
    pub pid: i32,
}

pub struct PortOwners(File);

impl PortOwners {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(memfd_create(c"backlot-ports", MemfdFlags::CLOEXEC)?.into()))
    }

    pub(super) fn share(&self) -> io::Result<OwnedFd> {
        Ok(self.0.try_clone()?.into())
    }

    pub(super) fn set(&self, protocol: Protocol, port: u16, sender: Sender) -> io::Result<()> {
        let entry = (sender.pid as Entry) << STEP_BITS | sender.step.to_number();
        self.0.write_all_at(&entry.to_ne_bytes(), offset(protocol as u64, port))
    }

    /// Has the clients of a loopback port entered too, which those of others are not.
    pub fn mark_served(&self, port: u16) -> io::Result<()> {
        self.0.write_all_at(&Entry::to_ne_bytes(1), offset(SERVED, port))
    }

    pub(super) fn is_served(&self, port: u16) -> bool {
        self.entry(SERVED, port).is_some()
    }

    pub fn sender(&self, protocol: Protocol, port: u16) -> Option<Sender> {
        let entry = self.entry(protocol as u64, port)?;
        let step = StepId::from_number(entry % (1 << STEP_BITS))?;
        Some(Sender { step, pid: i32::try_from(entry >> STEP_BITS).ok()? })
    }

    fn entry(&self, section: u64, port: u16) -> Option<Entry> {
        let mut entry = [0; size_of::<Entry>()];
        self.0.read_exact_at(&mut entry, offset(section, port)).ok()?;
        Some(Entry::from_ne_bytes(entry)).filter(|entry| *entry != 0)
    }
}

impl From<OwnedFd> for PortOwners {
    fn from(table: OwnedFd) -> Self {
        Self(table.into())
    }
}

fn offset(section: u64, port: u16) -> u64 {
    (section << u16::BITS | u64::from(port)) * size_of::<Entry>() as u64
}
