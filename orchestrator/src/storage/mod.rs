//! Storage faults, served from outside the sandbox.
//!
//! `fuse` takes requests, `injector` asks the faults about each, and `tree` carries it out. This
//! process never resolves a path through the mounts that it serves: it would then wait for itself,
//! and outlive even SIGKILL.

mod actions;
mod fuse;
mod injector;
mod operation;
mod owner;
mod plan;
mod threads;
mod tree;
mod volume;
mod written;

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use backlot_clock::Clock;

use crate::credential::CredentialTracer;
use crate::faults::Faults;
use crate::journal::Journal;
use crate::model::{StorageAction, StorageFault};
use crate::process::Processes;
use crate::sandbox::Sandbox;
use crate::sandbox::init::storage::{Refusal, Resize};
use injector::Injector;
pub use operation::{covers, op_name};
use owner::Owner;
pub use plan::{Demands, FileLayer, fuse_problem};
use threads::Threads;
use volume::Volume;

/// What the file layer is connected to.
pub struct Wiring {
    pub sandbox: Arc<Sandbox>,
    /// Those of every scope: a storage fault picks its victims by their paths alone.
    pub faults: Faults,
    pub processes: Processes,
    pub tracer: CredentialTracer,
    pub clock: Clock,
    /// The root scope's.
    pub journal: Journal,
}

/// The default has nothing to do.
#[derive(Default)]
pub struct Storage {
    injector: Option<Arc<Injector>>,
    /// Whether each of `Setup::fillable` is full at present.
    filled: Mutex<Vec<bool>>,
}

impl Storage {
    /// Takes the descriptors of `Disks::prepare`. Call it on the runtime, before the first step.
    pub fn start(wiring: Wiring, layer: FileLayer, descriptors: Vec<OwnedFd>) -> io::Result<Self> {
        let FileLayer { setup, demands } = layer;
        if setup.roots.is_empty() {
            return Ok(Self::default());
        }
        let mut descriptors = descriptors.into_iter();
        let mut next =
            || descriptors.next().ok_or_else(|| io::Error::other("init sent too few descriptors"));
        let threads = Threads(next()?);
        let can_lose_power = demands
            .storage_faults()
            .any(|(_, fault)| matches!(fault.action, StorageAction::PowerLoss { .. }));
        let (mut volumes, mut to_serve) = (Vec::new(), Vec::new());
        for root in &setup.roots {
            let volume = Volume::new(
                root.path.clone(),
                next()?,
                can_lose_power && root.has_file_layer,
                wiring.tracer.clone(),
            );
            let volume = Arc::new(volume);
            if root.has_file_layer {
                to_serve.push((volume.clone(), next()?));
            }
            volumes.push(volume);
        }

        let (uid, gid) = wiring.sandbox.host_ids();
        let injector =
            Arc::new(Injector::new(wiring, demands, volumes, threads, Owner { uid, gid }));
        let runtime = tokio::runtime::Handle::current();
        injector.owner.run(|| {
            to_serve
                .into_iter()
                .try_for_each(|(volume, device)| fuse::serve(&volume, &injector, device, &runtime))
        })?;
        let weak = Arc::downgrade(&injector);
        injector
            .wiring
            .faults
            .on_change(Box::new(move || weak.upgrade().iter().for_each(Injector::catch_up)));
        Ok(Self { injector: Some(injector), filled: Mutex::new(vec![false; setup.fillable.len()]) })
    }

    /// Call it after adding a fault, which may act as soon as it is armed.
    pub fn catch_up(&self) {
        self.injector.iter().for_each(Injector::catch_up);
    }

    /// Finishes what faults have begun. Call it before the first step and after each.
    pub async fn settle(&self) -> io::Result<()> {
        let Some(injector) = &self.injector else {
            return Ok(());
        };
        injector.power.restored().await?;
        for request in self.resizes(injector) {
            injector.wiring.sandbox.storage(request).await.map_err(io::Error::other)?;
        }
        injector.volumes.iter().for_each(|volume| volume.report_secrets());
        injector.take_trouble()
    }

    /// Where there are small disks at all, each `full` fault has one, in the order of the demands.
    fn resizes(&self, injector: &Injector) -> Vec<Resize> {
        let (faults, mut filled) = (&injector.wiring.faults, self.filled.lock());
        let is_armed = |name| faults.named(name).is_some_and(|fault| faults.is_armed(&fault));
        let wanted = injector.demands.storage_faults().filter_map(|(fault, storage)| {
            let StorageAction::Full { free } = storage.action else {
                return None;
            };
            Some(is_armed(&fault.name).then_some(free))
        });
        let disks = wanted.zip(filled.iter_mut()).enumerate();
        let changed = disks.filter_map(|(index, (free, is_filled))| {
            (std::mem::replace(is_filled, free.is_some()) != free.is_some())
                .then_some(Resize { index, free })
        });
        changed.collect()
    }

    /// A small disk has answered a write with ENOSPC.
    pub fn refused(&self, refusal: Refusal) {
        let Some(faults) = self.injector.as_ref().map(|injector| &injector.wiring.faults) else {
            return;
        };
        let is_refuser = |fault: &StorageFault| {
            matches!(fault.action, StorageAction::Full { .. })
                && covers(&fault.path, Path::new(&refusal.path))
        };
        for drawn in faults.draw_all(|fault| plan::as_storage(fault).is_some_and(is_refuser)) {
            faults.fired(&drawn.fault, format!("write {}", refusal.path));
        }
    }

    /// The mode that the file was created with, under whatever name. `None` if no step created it.
    pub fn created_mode(&self, path: &Path) -> Option<u32> {
        let injector = self.injector.as_ref()?;
        let volume = injector.volume_of(path)?;
        let find = || volume.change(|tree| tree.find(path).map(|id| tree.created_mode(id)));
        injector.owner.run(find).ok()?
    }

    /// Lets go of the sandbox's files. Call it once the sandbox is dead.
    pub fn stop(&self) {
        let volumes = self.injector.iter().flat_map(|injector| &injector.volumes);
        volumes.for_each(|volume| volume.close());
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.stop();
    }
}
