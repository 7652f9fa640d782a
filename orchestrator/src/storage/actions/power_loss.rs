//! `power-loss`: freeze, kill every process, drop the kernel's caches, roll back.
//!
//! With no process left, emptying the caches is as good as mounting afresh, and needs neither a
//! second FUSE device nor init.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use crate::journal::StorageEvent;
use crate::storage::injector::Injector;

pub struct Power {
    runtime: Handle,
    is_off: AtomicBool,
    recoveries: Mutex<Vec<JoinHandle<io::Result<()>>>>,
}

impl Power {
    pub fn new(runtime: Handle) -> Self {
        Self { runtime, is_off: AtomicBool::new(false), recoveries: Mutex::default() }
    }

    pub fn is_off(&self) -> bool {
        self.is_off.load(Ordering::SeqCst)
    }

    /// Waits until the power is back.
    pub async fn restored(&self) -> io::Result<()> {
        let recoveries = std::mem::take(&mut *self.recoveries.lock());
        for recovery in recoveries {
            recovery.await??;
        }
        Ok(())
    }
}

/// From its return on, no operation takes effect.
pub fn strike(injector: &Arc<Injector>, keep_names: bool) {
    let power = &injector.power;
    // Held across the spawn, so that whoever sees a process die finds the recovery to wait for.
    let mut recoveries = power.recoveries.lock();
    if !power.is_off.swap(true, Ordering::SeqCst) {
        injector.wiring.processes.power_fails();
        recoveries.push(power.runtime.spawn(recover(injector.clone(), keep_names)));
    }
}

async fn recover(injector: Arc<Injector>, keep_names: bool) -> io::Result<()> {
    injector.wiring.sandbox.kill_all().await.map_err(io::Error::other)?;
    tokio::task::spawn_blocking(move || {
        let rolled_back = injector.owner.run(|| {
            injector.volumes.iter().try_for_each(|volume| {
                volume.empty_caches()?;
                volume.change(|tree| tree.roll_back(keep_names))
            })
        });
        injector.power.is_off.store(false, Ordering::SeqCst);
        rolled_back.map_err(|error| {
            io::Error::other(format!("cannot carry out the power loss: {error}"))
        })?;
        injector.wiring.journal.record(StorageEvent::PowerRestored);
        Ok(())
    })
    .await?
}
