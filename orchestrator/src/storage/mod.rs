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
mod processes;
mod tree;
mod volume;
mod written;

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::run::Stage;
use crate::sandbox::init::storage::{Refusal, Request, Setup};
use crate::scenario::StorageAction;
use injector::Injector;

pub use operation::{covers, op_name};
use owner::Owner;
use plan::storage_faults;
pub use plan::{fuse_problem, plan};
use processes::Processes;
use volume::Volume;

/// The default has nothing to do.
#[derive(Default)]
pub struct Storage {
    injector: Option<Arc<Injector>>,
    /// Whether each of `Setup::fillable` is full at present.
    filled: Mutex<Vec<bool>>,
}

impl Storage {
    /// Takes the descriptors of `Disks::prepare`. Call it on the runtime, before the first step.
    pub fn start(stage: Arc<Stage>, setup: &Setup, descriptors: Vec<OwnedFd>) -> io::Result<Self> {
        if setup.roots.is_empty() {
            return Ok(Self::default());
        }
        let mut descriptors = descriptors.into_iter();
        let mut next =
            || descriptors.next().ok_or_else(|| io::Error::other("init sent too few descriptors"));
        let processes = Processes(next()?);
        let can_lose_power = storage_faults(&stage.plan())
            .any(|(_, fault)| matches!(fault.action, StorageAction::PowerLoss { .. }));
        let (mut volumes, mut to_serve) = (Vec::new(), Vec::new());
        for root in &setup.roots {
            let volume = Volume::new(
                root.path.clone(),
                next()?,
                can_lose_power && root.veiled,
                stage.tracer.clone(),
            );
            let volume = Arc::new(volume);
            if root.veiled {
                to_serve.push((volume.clone(), next()?));
            }
            volumes.push(volume);
        }

        let (uid, gid) = stage.sandbox.host_ids();
        let injector = Arc::new(Injector::new(stage, volumes, processes, Owner { uid, gid }));
        injector.owner.run(|| {
            to_serve
                .into_iter()
                .try_for_each(|(volume, device)| fuse::serve(&volume, &injector, device))
        })?;
        let weak = Arc::downgrade(&injector);
        injector
            .stage
            .faults
            .on_change(Box::new(move || weak.upgrade().iter().for_each(Injector::catch_up)));
        injector.catch_up();
        Ok(Self { injector: Some(injector), filled: Mutex::new(vec![false; setup.fillable.len()]) })
    }

    /// Finishes what faults have begun. Call it before the first step and after each.
    pub async fn settle(&self) -> io::Result<()> {
        let Some(injector) = &self.injector else {
            return Ok(());
        };
        injector.power.restored().await?;
        for request in self.resizes(&injector.stage) {
            injector.stage.sandbox.storage(request).await.map_err(io::Error::other)?;
        }
        injector.volumes.iter().for_each(|volume| volume.report_secrets());
        injector.take_trouble()
    }

    /// Where there are small disks at all, each `full` fault has one, in the scenario's order.
    fn resizes(&self, stage: &Stage) -> Vec<Request> {
        let (plan, mut filled) = (stage.plan(), self.filled.lock());
        let wanted = storage_faults(&plan).filter_map(|(fault, storage)| match storage.action {
            StorageAction::Full { free } => {
                Some(stage.faults.is_armed(&fault.name).then_some(free))
            }
            _ => None,
        });
        let disks = wanted.zip(filled.iter_mut()).enumerate();
        let changed = disks.filter_map(|(index, (free, is_filled))| {
            (std::mem::replace(is_filled, free.is_some()) != free.is_some())
                .then_some(Request { index, free })
        });
        changed.collect()
    }

    /// A small disk has answered a write with ENOSPC.
    pub fn refused(&self, refusal: Refusal) {
        let Some(Injector { stage, .. }) = self.injector.as_deref() else {
            return;
        };
        for (fault, storage) in storage_faults(&stage.plan()) {
            let is_full = matches!(storage.action, StorageAction::Full { .. });
            if is_full
                && covers(&storage.path, Path::new(&refusal.path))
                && stage.faults.draw(&fault.name)
            {
                stage.faults.fired(&fault.name, format!("write {}", refusal.path));
            }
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
