//! Applies the storage faults: to each operation, and whenever one is armed or healed.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rustix::io::Errno;

use super::Wiring;
use super::actions::aftermath::{Aftermath, Aftermaths};
use super::actions::power_loss::{self, Power};
use super::actions::{Outcome, Verdict, fill, full, kill, replace, short_write};
use super::operation::{Operation, covers};
use super::owner::Owner;
use super::plan::{Demands, as_storage, file_trigger};
use super::threads::Threads;
use super::volume::Volume;
use crate::faults::{Declared, FaultId};
use crate::journal::StorageEvent;
use crate::model::{FileOp, PathGlob, StorageAction, StorageFault};

const MOST_CHANGES_RECORDED: u64 = 20_000;

pub struct Injector {
    pub wiring: Wiring,
    pub demands: Demands,
    pub volumes: Vec<Arc<Volume>>,
    pub threads: Arc<Threads>,
    pub owner: Owner,
    pub power: Power,
    usage: full::Usage,
    aftermaths: Aftermaths,
    /// What each armed `replace` has replaced.
    replaced: Mutex<HashMap<FaultId, Vec<PathBuf>>>,
    changes: AtomicU64,
    /// The first thing that a fault failed to do.
    trouble: Mutex<Option<io::Error>>,
}

impl Injector {
    pub fn new(
        wiring: Wiring,
        demands: Demands,
        volumes: Vec<Arc<Volume>>,
        threads: Threads,
        owner: Owner,
    ) -> Self {
        Self {
            wiring,
            demands,
            volumes,
            threads: Arc::new(threads),
            owner,
            power: Power::new(tokio::runtime::Handle::current()),
            usage: full::Usage::default(),
            aftermaths: Aftermaths::default(),
            replaced: Mutex::default(),
            changes: AtomicU64::new(0),
            trouble: Mutex::default(),
        }
    }

    /// Every armed fault counts the operation, so that one's `nth` does not depend on another. The
    /// first to change its outcome wins, and only that one has fired.
    pub fn before(self: &Arc<Self>, operation: &Operation) -> Verdict {
        if self.power.is_off() {
            return Verdict { outcome: Outcome::PowerOff, ..Verdict::default() };
        }
        let faults = &self.wiring.faults;
        self.record(operation);
        let mut verdict = Verdict::default();
        for fault in faults.all() {
            let Some(storage) = as_storage(&fault) else {
                continue;
            };
            if !faults.is_armed(&fault) {
                continue;
            }
            if verdict.outcome == Outcome::Proceed
                && let Some(outcome) = self.aftermaths.outcome(fault.id, operation)
            {
                faults.fired(&fault, operation.to_string());
                verdict.outcome = outcome;
                continue;
            }
            if !operation.touches(&storage.path) {
                continue;
            }
            let Some(outcome) = self.consider(fault.id, storage, operation) else {
                continue;
            };
            let Some(drawn) = faults.draw(&fault).filter(|_| verdict.outcome == Outcome::Proceed)
            else {
                continue;
            };
            // Recorded first, so that it precedes the deaths that it causes.
            faults.fired(&fault, operation.to_string());
            verdict.outcome = outcome;
            match storage.action {
                StorageAction::Slow(delay) => verdict.delays.push((delay, drawn.healed)),
                StorageAction::PowerLoss { keep_names } => power_loss::strike(self, keep_names),
                StorageAction::Kill => {
                    self.note(&fault.name, kill::strike(&self.threads, operation))
                }
                StorageAction::Fill => self.aftermaths.begin(fault.id, Aftermath::DiskIsFull),
                StorageAction::ShortWrite { then: Some(errno) } => {
                    let errno = Errno::from_raw_os_error(errno as i32);
                    let aftermath = Aftermath::NextWriteFails(operation.path.clone(), errno);
                    self.aftermaths.begin(fault.id, aftermath);
                }
                StorageAction::Full { .. }
                | StorageAction::ReadOnly
                | StorageAction::Replace
                | StorageAction::Errno(_)
                | StorageAction::ShortWrite { then: None } => {}
            }
        }
        verdict
    }

    /// What the fault would make of the operation, or `None` if it is no match.
    fn consider(
        &self,
        id: FaultId,
        fault: &StorageFault,
        operation: &Operation,
    ) -> Option<Outcome> {
        let is_named = operation.is_one_of(&fault.ops);
        match fault.action {
            StorageAction::Full { free } => self.usage.take(id, free, operation),
            StorageAction::ReadOnly => {
                operation.needs_write_access.then_some(Outcome::Fail(Errno::ROFS))
            }
            StorageAction::Replace => None,
            StorageAction::Errno(errno) => {
                is_named.then(|| Outcome::Fail(Errno::from_raw_os_error(errno as i32)))
            }
            StorageAction::Fill => is_named.then(|| fill::outcome(operation)),
            StorageAction::ShortWrite { .. } => {
                short_write::outcome(operation).filter(|_| is_named)
            }
            StorageAction::Slow(_) => is_named.then_some(Outcome::Proceed),
            StorageAction::Kill => is_named.then_some(kill::OUTCOME),
            StorageAction::PowerLoss { .. } => is_named.then_some(Outcome::PowerOff),
        }
    }

    /// The operation has succeeded, and the program is about to learn so.
    pub fn after(&self, operation: &Operation) {
        self.wiring.faults.file_event(|glob, ops| {
            let is_named = ops.is_empty() || operation.is_one_of(ops);
            operation.kind.is_some() && is_named && operation.touches(glob)
        });
    }

    fn record(&self, operation: &Operation) {
        use FileOp::{Close, Open, Read, Readdir};
        let Some(op) = operation.kind.filter(|op| !matches!(op, Open | Read | Close | Readdir))
        else {
            return;
        };
        if !self.demands.watch.iter().any(|glob| operation.touches(glob)) {
            return;
        }
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let event = match self.changes.fetch_add(1, Ordering::Relaxed) {
            ..MOST_CHANGES_RECORDED => StorageEvent::FileChange {
                op,
                path: text(&operation.path),
                to: operation.to.as_ref().map(text),
                bytes: (op == FileOp::Write).then_some(operation.length),
            },
            MOST_CHANGES_RECORDED => {
                StorageEvent::FileChangesOmitted { after: MOST_CHANGES_RECORDED }
            }
            _ => return,
        };
        self.wiring.journal.record(event);
    }

    /// Carries out the faults that act when they are armed or healed rather than at an operation.
    pub fn catch_up(self: &Arc<Self>) {
        let faults = &self.wiring.faults;
        let all = faults.all();
        let is_armed = |id| all.iter().any(|fault| fault.id == id && faults.is_armed(fault));
        self.usage.retain(is_armed);
        self.aftermaths.retain(is_armed);
        self.note("replace", self.put_back(is_armed));
        for fault in &all {
            let Some(storage) = as_storage(fault).filter(|_| faults.is_armed(fault)) else {
                continue;
            };
            match storage.action {
                StorageAction::Replace => {
                    self.note(&fault.name, self.replace(fault, &storage.path))
                }
                StorageAction::PowerLoss { keep_names } if storage.ops.is_empty() => {
                    faults.fired(fault, "every process".to_owned());
                    power_loss::strike(self, keep_names);
                    // It happens once for each time that it is armed.
                    faults.heal(fault);
                }
                StorageAction::PowerLoss { .. }
                | StorageAction::Full { .. }
                | StorageAction::ReadOnly
                | StorageAction::Errno(_)
                | StorageAction::Fill
                | StorageAction::ShortWrite { .. }
                | StorageAction::Slow(_)
                | StorageAction::Kill => {}
            }
        }
    }

    fn replace(&self, fault: &Declared, glob: &PathGlob) -> io::Result<()> {
        let mut replaced = self.replaced.lock();
        if replaced.contains_key(&fault.id) {
            return Ok(());
        }
        let (paths, prefix) = (replaced.entry(fault.id).or_default(), glob.literal_prefix());
        for volume in &self.volumes {
            if prefix.starts_with(&volume.path) || volume.path.starts_with(&prefix) {
                paths.extend(self.owner.run(|| volume.change(|tree| replace::strike(tree, glob)))?);
            }
        }
        paths.iter().for_each(|path| self.wiring.faults.fired(fault, path.display().to_string()));
        Ok(())
    }

    /// Undoes each `replace` that has been healed or removed.
    fn put_back(&self, is_armed: impl Fn(FaultId) -> bool) -> io::Result<()> {
        let mut replaced = self.replaced.lock();
        for path in replaced.extract_if(|id, _| !is_armed(*id)).flat_map(|(_, paths)| paths) {
            let volume = self.volume_of(&path).ok_or(io::ErrorKind::NotFound)?;
            self.owner.run(|| volume.change(|tree| replace::heal(tree, &path)))?;
        }
        Ok(())
    }

    pub fn volume_of(&self, path: &Path) -> Option<&Arc<Volume>> {
        self.volumes.iter().find(|volume| path.starts_with(&volume.path))
    }

    /// The bytes that `statfs` should call free, if the disk is full there.
    pub fn room(&self, path: &Path) -> Option<u64> {
        let rooms = self.wiring.faults.all().into_iter().filter_map(|fault| {
            let storage = as_storage(&fault)?;
            let StorageAction::Full { free } = storage.action else {
                return None;
            };
            let applies = covers(&storage.path, path) || path == storage.path.literal_prefix();
            (applies && self.wiring.faults.is_armed(&fault))
                .then(|| self.usage.room(fault.id, free))
        });
        rooms.chain(self.aftermaths.is_disk_full().then_some(0)).min()
    }

    /// Whether a fault or trigger names the op, for this path or for any.
    pub fn cares_about(&self, op: FileOp, path: Option<&Path>) -> bool {
        let faults =
            self.demands.storage_faults().map(|(_, fault)| (&fault.path, fault.ops.as_slice()));
        let mut named = faults.chain(self.demands.faults.iter().filter_map(file_trigger));
        let is_any_open = !self.demands.open_to_faults.is_empty();
        path.map_or(is_any_open, |path| self.demands.is_open(path))
            || named
                .any(|(glob, ops)| ops.contains(&op) && path.is_none_or(|path| covers(glob, path)))
    }

    /// `replace` can strike while the kernel holds a folder's lock and waits for this very thread,
    /// so the kernel cannot be told. It must cache no names.
    pub fn changes_names_unseen(&self) -> bool {
        !self.demands.open_to_faults.is_empty()
            || self
                .demands
                .storage_faults()
                .any(|(_, fault)| fault.action == StorageAction::Replace)
    }

    fn note(&self, fault: &str, result: io::Result<()>) {
        if let Err(error) = result {
            let error = io::Error::other(format!("cannot carry out the fault `{fault}`: {error}"));
            self.trouble.lock().get_or_insert(error);
        }
    }

    pub fn take_trouble(&self) -> io::Result<()> {
        self.trouble.lock().take().map_or(Ok(()), Err)
    }
}
