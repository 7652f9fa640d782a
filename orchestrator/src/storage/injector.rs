//! Applies the scenario's storage faults: to each operation, and whenever one is armed or healed.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use rustix::io::Errno;

use super::actions::power_loss::{self, Power};
use super::actions::{Outcome, Verdict, full, kill, replace, short_write};
use super::operation::{Operation, covers};
use super::owner::Owner;
use super::plan::storage_faults;
use super::processes::Processes;
use super::volume::Volume;
use crate::journal::StorageEvent;
use crate::run::Stage;
use crate::scenario::{Arming, FileOp, PathGlob, Plan, StorageAction, StorageFault, TriggerEvent};

const MOST_CHANGES_RECORDED: u64 = 20_000;

pub struct Injector {
    pub stage: Arc<Stage>,
    pub volumes: Vec<Arc<Volume>>,
    pub processes: Arc<Processes>,
    pub owner: Owner,
    pub power: Power,
    usage: full::Usage,
    /// What each armed `replace` has replaced.
    replaced: Mutex<HashMap<String, Vec<PathBuf>>>,
    changes: AtomicU64,
    /// The first thing that a fault failed to do.
    trouble: Mutex<Option<io::Error>>,
}

impl Injector {
    pub fn new(
        stage: Arc<Stage>,
        volumes: Vec<Arc<Volume>>,
        processes: Processes,
        owner: Owner,
    ) -> Self {
        Self {
            stage,
            volumes,
            processes: Arc::new(processes),
            owner,
            power: Power::new(tokio::runtime::Handle::current()),
            usage: full::Usage::default(),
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
        let (plan, faults) = (self.stage.plan(), &self.stage.faults);
        self.record(&plan, operation);
        let mut verdict = Verdict::default();
        for (fault, storage) in storage_faults(&plan) {
            if !faults.is_armed(&fault.name) || !operation.touches(&storage.path) {
                continue;
            }
            let Some(outcome) = self.consider(&fault.name, storage, operation) else {
                continue;
            };
            if !faults.draw(&fault.name) || verdict.outcome != Outcome::Proceed {
                continue;
            }
            // Recorded first, so that it precedes the deaths that it causes.
            faults.fired(&fault.name, operation.to_string());
            verdict.outcome = outcome;
            match storage.action {
                StorageAction::Slow(delay) => {
                    let healed = faults.armed_now().remove(&fault.name);
                    verdict.delays.extend(healed.map(|healed| (delay, healed)));
                }
                StorageAction::PowerLoss { keep_names } => power_loss::strike(self, keep_names),
                StorageAction::Kill => {
                    self.note(&fault.name, kill::strike(&self.processes, operation))
                }
                _ => {}
            }
        }
        verdict
    }

    /// What the fault would make of the operation, or `None` if it is no match.
    fn consider(&self, name: &str, fault: &StorageFault, operation: &Operation) -> Option<Outcome> {
        match fault.action {
            StorageAction::Full { free } => self.usage.take(name, free, operation),
            StorageAction::ReadOnly => {
                operation.needs_write_access.then_some(Outcome::Fail(Errno::ROFS))
            }
            StorageAction::Replace => None,
            _ if !operation.is_one_of(&fault.ops) => None,
            StorageAction::Errno(errno) => {
                Some(Outcome::Fail(Errno::from_raw_os_error(errno as i32)))
            }
            StorageAction::ShortWrite => short_write::outcome(operation),
            StorageAction::Slow(_) => Some(Outcome::Proceed),
            StorageAction::Kill => Some(kill::OUTCOME),
            StorageAction::PowerLoss { .. } => Some(Outcome::PowerOff),
        }
    }

    /// The operation has succeeded, and the program is about to learn so.
    pub fn after(&self, operation: &Operation) {
        self.stage.faults.file_event(|glob, ops| {
            let is_named = ops.is_empty() || operation.is_one_of(ops);
            operation.kind.is_some() && is_named && operation.touches(glob)
        });
    }

    fn record(&self, plan: &Plan, operation: &Operation) {
        use FileOp::{Close, Open, Read, Readdir};
        let Some(op) = operation.kind.filter(|op| !matches!(op, Open | Read | Close | Readdir))
        else {
            return;
        };
        if !plan.sandbox.watch.iter().any(|glob| operation.touches(glob)) {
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
        self.stage.journal.record(event);
    }

    /// Carries out the faults that act when they are armed or healed rather than at an operation.
    pub fn catch_up(self: &Arc<Self>) {
        let (plan, faults) = (self.stage.plan(), &self.stage.faults);
        for (fault, storage) in storage_faults(&plan) {
            let name = fault.name.as_str();
            match storage.action {
                StorageAction::Replace => self.note(name, self.keep_replaced(name, &storage.path)),
                StorageAction::Full { .. } if !faults.is_armed(name) => self.usage.reset(name),
                StorageAction::PowerLoss { keep_names }
                    if storage.ops.is_empty() && faults.is_armed(name) =>
                {
                    faults.fired(name, "every process".to_owned());
                    power_loss::strike(self, keep_names);
                    // It happens once for each time that it is armed.
                    faults.heal(name);
                }
                _ => {}
            }
        }
    }

    fn keep_replaced(&self, name: &str, glob: &PathGlob) -> io::Result<()> {
        let mut replaced = self.replaced.lock();
        let is_armed = self.stage.faults.is_armed(name);
        if is_armed && !replaced.contains_key(name) {
            let paths = replaced.entry(name.to_owned()).or_default();
            let prefix = glob.literal_prefix();
            for volume in &self.volumes {
                if prefix.starts_with(&volume.path) || volume.path.starts_with(&prefix) {
                    paths.extend(
                        self.owner.run(|| volume.change(|tree| replace::strike(tree, glob)))?,
                    );
                }
            }
            paths.iter().for_each(|path| self.stage.faults.fired(name, path.display().to_string()));
        } else if !is_armed {
            for path in replaced.remove(name).unwrap_or_default() {
                let volume = self.volume_of(&path).ok_or(io::ErrorKind::NotFound)?;
                self.owner.run(|| volume.change(|tree| replace::heal(tree, &path)))?;
            }
        }
        Ok(())
    }

    pub fn volume_of(&self, path: &Path) -> Option<&Arc<Volume>> {
        self.volumes.iter().find(|volume| path.starts_with(&volume.path))
    }

    /// The bytes that `statfs` should call free, if the disk is full there.
    pub fn room(&self, path: &Path) -> Option<u64> {
        let plan = self.stage.plan();
        let rooms = storage_faults(&plan).filter_map(|(fault, storage)| {
            let StorageAction::Full { free } = storage.action else {
                return None;
            };
            let applies = covers(&storage.path, path) || path == storage.path.literal_prefix();
            (applies && self.stage.faults.is_armed(&fault.name))
                .then(|| self.usage.room(&fault.name, free))
        });
        rooms.min()
    }

    /// Whether a fault or trigger names the op, for this path or for any.
    pub fn cares_about(&self, op: FileOp, path: Option<&Path>) -> bool {
        let plan = self.stage.plan();
        let faults = storage_faults(&plan).map(|(_, fault)| (&fault.path, fault.ops.as_slice()));
        let mut named = faults.chain(file_triggers(&plan));
        named.any(|(glob, ops)| ops.contains(&op) && path.is_none_or(|path| covers(glob, path)))
    }

    /// `replace` can strike while the kernel holds a folder's lock and waits for this very thread,
    /// so the kernel cannot be told. It must cache no names.
    pub fn changes_names_unseen(&self) -> bool {
        storage_faults(&self.stage.plan()).any(|(_, fault)| fault.action == StorageAction::Replace)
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

fn file_triggers(plan: &Plan) -> impl Iterator<Item = (&PathGlob, &[FileOp])> {
    plan.faults.iter().filter_map(|fault| match &fault.arming {
        Arming::After(trigger) => match &trigger.event {
            TriggerEvent::File { path, ops } => Some((path, ops.as_slice())),
            _ => None,
        },
        _ => None,
    })
}
