//! `full`: data that needs new space gets ENOSPC, once `free` bytes have been used up.
//!
//! Truncating or deleting gives nothing back, as on a disk that something else keeps filling.
//! Otherwise saving a file over itself would always find room.

use std::collections::HashMap;

use parking_lot::Mutex;

use super::{Outcome, fill};
use crate::faults::FaultId;
use crate::storage::operation::Operation;

/// What has been written under each fault since it was armed.
#[derive(Default)]
pub struct Usage(Mutex<HashMap<FaultId, u64>>);

impl Usage {
    pub fn room(&self, fault: FaultId, free: u64) -> u64 {
        free.saturating_sub(self.0.lock().get(&fault).copied().unwrap_or(0))
    }

    /// Takes the space that the operation needs. Returns what becomes of it if that is too little.
    pub fn take(&self, fault: FaultId, free: u64, operation: &Operation) -> Option<Outcome> {
        let mut usage = self.0.lock();
        let used = usage.entry(fault).or_default();
        let outcome = fill::with_room(operation, free - *used);
        match outcome {
            None => *used += operation.length - operation.allocated,
            Some(Outcome::Shorten(_)) => *used = free,
            Some(_) => {}
        }
        outcome
    }

    /// A fault that is armed again starts with all its room.
    pub fn retain(&self, is_armed: impl Fn(FaultId) -> bool) {
        self.0.lock().retain(|fault, _| is_armed(*fault));
    }
}
