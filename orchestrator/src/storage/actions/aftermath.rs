//! What `fill` and `short-write` go on doing after they have struck, until they are healed.

use std::collections::HashMap;
use std::path::PathBuf;

use parking_lot::Mutex;
use rustix::io::Errno;

use super::{Outcome, fill};
use crate::faults::FaultId;
use crate::model::FileOp;
use crate::storage::operation::Operation;

pub enum Aftermath {
    DiskIsFull,
    NextWriteFails(PathBuf, Errno),
}

#[derive(Default)]
pub struct Aftermaths(Mutex<HashMap<FaultId, Aftermath>>);

impl Aftermaths {
    pub fn begin(&self, fault: FaultId, aftermath: Aftermath) {
        self.0.lock().insert(fault, aftermath);
    }

    /// What an earlier strike of the fault makes of this operation, if anything.
    pub fn outcome(&self, fault: FaultId, operation: &Operation) -> Option<Outcome> {
        let mut all = self.0.lock();
        match all.get(&fault)? {
            Aftermath::DiskIsFull => fill::with_room(operation, 0),
            &Aftermath::NextWriteFails(ref path, errno) => {
                let is_next = operation.kind == Some(FileOp::Write) && operation.path == *path;
                is_next.then(|| all.remove(&fault)).map(|_| Outcome::Fail(errno))
            }
        }
    }

    pub fn is_disk_full(&self) -> bool {
        self.0.lock().values().any(|it| matches!(it, Aftermath::DiskIsFull))
    }

    pub fn retain(&self, is_armed: impl Fn(FaultId) -> bool) {
        self.0.lock().retain(|fault, _| is_armed(*fault));
    }
}
