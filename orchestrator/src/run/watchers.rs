//! What is looked at between steps: storage, the files' secrets, and the limits.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::standin::StandIns;
use super::{KeptFile, Stage};
use crate::credential::FileReport;
use crate::journal::RunEvent;
use crate::sandbox::init::scan;
use crate::sandbox::limits::Cgroups;
use crate::sandbox::{Errand, Error, FileState, Result};
use crate::storage::Storage;

/// For the evidence of one scenario, and as much again for `--keep`.
const EXPORT_BYTES: u64 = 64 << 20;

pub(super) struct Watchers {
    pub storage: Arc<Storage>,
    pub stand_ins: StandIns,
    pub cgroups: Mutex<Cgroups>,
    pub last_look: Mutex<LastLook>,
}

#[derive(Default)]
pub(super) struct LastLook {
    disk_was_full: bool,
    /// See [`super::process::Processes::idle_since`].
    idle_since: Option<u64>,
}

impl Watchers {
    /// Lets a storage fault that has begun, such as a power loss, run its course.
    pub async fn settle(&self) -> Result<()> {
        self.stand_ins.settle().await;
        self.storage
            .settle()
            .await
            .map_err(|error| Error::new(format!("a storage fault went wrong: {error}")))
    }

    /// Only a process can put a secret into a file or run into a limit, so this does nothing if
    /// the trace shows that none has run since the last time.
    pub async fn after_processes(&self, stage: &Stage) -> Result<()> {
        let idle_since = stage.processes.idle_since().filter(|_| stage.plan().sandbox.trace);
        if idle_since.is_none() || idle_since != self.last_look.lock().idle_since {
            self.check_limits(stage).await?;
            scan_files(stage).await?;
            self.last_look.lock().idle_since = idle_since;
        }
        Ok(())
    }

    async fn check_limits(&self, stage: &Stage) -> Result<()> {
        for hit in self.cgroups.lock().new_hits() {
            stage.journal.record(RunEvent::LimitHit { limit: hit.subject, message: hit.message });
        }
        let is_full = stage.sandbox.is_disk_full().await?;
        if !std::mem::replace(&mut self.last_look.lock().disk_was_full, is_full) && is_full {
            let message = "the sandbox's disk is full; `disk` under [sandbox] sets its size".into();
            stage.journal.record(RunEvent::LimitHit { limit: "disk".into(), message });
        }
        Ok(())
    }
}

async fn scan_files(stage: &Stage) -> Result<()> {
    if stage.tracer.is_idle() {
        return Ok(());
    }
    let errand = Errand::Scan(scan::Request { secrets: stage.tracer.secrets() });
    match stage.sandbox.errand::<FileReport>(errand).await? {
        Ok(reports) => reports.iter().for_each(|report| stage.tracer.file_report(report)),
        Err(problem) => stage.tracer.unscanned("/", &problem),
    }
    Ok(())
}

/// A time that is after every change so far, and not after any change to come.
pub(super) async fn mark_time() -> SystemTime {
    let now = SystemTime::now();
    // Files are stamped by a clock that lags by up to one tick.
    let file_clock = || {
        std::time::Duration::try_from(rustix::time::clock_gettime(
            rustix::time::ClockId::RealtimeCoarse,
        ))
        .ok()
    };
    while file_clock().is_some_and(|stamp| SystemTime::UNIX_EPOCH + stamp < now) {
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
    now
}

/// Copies out the declared evidence, and every file that changed since `keep_since`.
pub(super) async fn export(stage: &Stage, keep_since: Option<SystemTime>) -> Result<Vec<KeptFile>> {
    let evidence = Some(stage.plan().evidence.clone())
        .filter(|paths| !paths.is_empty())
        .map(|paths| (paths, None));
    let changed = keep_since.map(|since| (vec![PathBuf::from("/")], Some(since)));
    let masker = stage.journal.masker();
    let mut kept = Vec::new();
    for (paths, changed_since) in evidence.into_iter().chain(changed) {
        let files = stage
            .sandbox
            .errand::<FileState>(Errand::Export { paths, changed_since, limit: EXPORT_BYTES })
            .await?;
        kept.extend(
            files
                .map_err(|problem| Error::new(format!("cannot copy files out: {problem}")))?
                .into_iter()
                .map(|file| KeptFile {
                    path: masker.text(&file.path).into_owned(),
                    evidence: changed_since.is_none(),
                    size: file.size,
                    content: file.content.map(|content| masker.file(content.into()).into()),
                }),
        );
    }
    for declared in &stage.plan().evidence {
        let path = masker.text(&declared.to_string_lossy()).into_owned();
        if !kept.iter().any(|file: &KeptFile| Path::new(&file.path).starts_with(&path)) {
            stage.journal.record(RunEvent::EvidenceMissing { path });
        }
    }
    Ok(kept)
}
