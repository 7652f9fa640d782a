//! What is looked at between steps: storage, the files' secrets, and the limits.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::credential::CredentialTracer;
use crate::journal::{Attribution, Journal, RunEvent};
use crate::model::ScopeId;
use crate::process::Processes;
use crate::sandbox::init::scan::{ScanRequest, Seen, Selection};
use crate::sandbox::limits::Cgroups;
use crate::sandbox::{Errand, Error, Result, Sandbox};
use crate::scan::FileReport;
use crate::standin::StandIns;
use crate::storage::Storage;

/// Beyond this many remembered files, those that held no credential are forgotten.
const MOST_SEEN: usize = 1000;

pub(super) struct Inspector {
    pub sandbox: Arc<Sandbox>,
    pub storage: Arc<Storage>,
    pub processes: Processes,
    pub tracer: CredentialTracer,
    pub stand_ins: StandIns,
    /// `None` once they have been removed.
    pub cgroups: Mutex<Option<Cgroups>>,
    pub last_look: Mutex<LastLook>,
}

#[derive(Default)]
pub(super) struct LastLook {
    disk_was_full: bool,
    /// See [`Processes::idle_since`].
    idle_since: Option<u64>,
    /// By path, the content that a scope within the root has answered for. No later one has to.
    seen: HashMap<Vec<u8>, Seen>,
    /// Likewise, the paths whose name, target or attributes held a credential.
    seen_names: HashSet<Vec<u8>>,
}

impl Inspector {
    /// Lets a storage fault that has begun, such as a power loss, run its course.
    pub async fn settle(&self) -> Result<()> {
        self.stand_ins.settle().await;
        let settled = self.storage.settle().await;
        settled.map_err(|error| Error::new(format!("a storage fault went wrong: {error}")))
    }

    /// Only a process can put a secret into a file or run into a limit, so this does nothing if
    /// the trace shows that none has run since the last time. A limit that was hit goes to `journal`.
    pub async fn after_processes(&self, journal: &Journal) -> Result<()> {
        let idle_since = self.processes.idle_since();
        if idle_since.is_none() || idle_since != self.last_look.lock().idle_since {
            self.check_limits(journal).await?;
            self.scan_files(journal.scope(), None).await?;
            self.last_look.lock().idle_since = idle_since;
        }
        Ok(())
    }

    /// As [`Self::after_processes`], for a scope that processes joined. Looks only at `selection`.
    pub async fn after_members(
        &self,
        journal: &Journal,
        selection: Option<Selection>,
    ) -> Result<()> {
        tokio::try_join!(self.check_limits(journal), self.scan_files(journal.scope(), selection))?;
        Ok(())
    }

    async fn check_limits(&self, journal: &Journal) -> Result<()> {
        for hit in self.cgroups.lock().iter_mut().flat_map(Cgroups::new_hits) {
            journal.record(RunEvent::LimitHit { limit: hit.subject, message: hit.message });
        }
        let is_full = self.sandbox.is_disk_full().await?;
        if !std::mem::replace(&mut self.last_look.lock().disk_was_full, is_full) && is_full {
            let message = "the sandbox's disk is full; `disk` under [sandbox] sets its size".into();
            journal.record(RunEvent::LimitHit { limit: "disk".into(), message });
        }
        Ok(())
    }

    async fn scan_files(&self, scope: ScopeId, only: Option<Selection>) -> Result<()> {
        if self.tracer.is_idle() {
            return Ok(());
        }
        let writer = only.as_ref().map(|_| Some(scope.joined()).into());
        let seen = self.last_look.lock().seen.clone();
        let errand = Errand::Scan(ScanRequest { secrets: self.tracer.secrets(), seen, only });
        match self.sandbox.errand::<FileReport>(errand).await? {
            Ok(reports) => {
                let mut last_look = self.last_look.lock();
                let news = reports.iter().filter(|report| last_look.is_news(report, scope));
                news.for_each(|report| self.tracer.file_report(report, writer));
            }
            Err(problem) => {
                Attribution::to_scope(scope).of(|| self.tracer.unscanned("/", &problem))
            }
        }
        Ok(())
    }

    /// Call it when the sandbox's processes are dead.
    pub async fn stop_stand_ins(&self) {
        self.stand_ins.settle().await;
        self.stand_ins.stop();
    }

    /// Records what the sandbox used first.
    pub fn remove_cgroups(&self, journal: &Journal) -> Result<()> {
        let Some(cgroups) = self.cgroups.lock().take() else {
            return Ok(());
        };
        if let Some(usage) = Some(cgroups.usage()).filter(|usage| *usage != Default::default()) {
            journal.record(RunEvent::Usage { usage: usage.into() });
        }
        cgroups.remove().map_err(Error::new)
    }
}

impl LastLook {
    /// Remembers what a scope within the root is told.
    fn is_news(&mut self, report: &FileReport, scope: ScopeId) -> bool {
        match (report.stamp, scope) {
            (None, ScopeId::ROOT) => !self.seen_names.contains(&report.path),
            (None, _) => {
                report.scan.found.is_empty() || self.seen_names.insert(report.path.clone())
            }
            (Some(_), ScopeId::ROOT) => true,
            (Some(stamp), _) => {
                if self.seen.len() >= MOST_SEEN {
                    self.seen.retain(|_, seen| !seen.scan.is_clean());
                }
                let seen = self.seen.entry(report.path.clone()).or_default();
                if stamp.size < seen.stamp.size {
                    *seen = Seen::default();
                }
                seen.stamp = stamp;
                seen.scan.merge(report.scan.clone());
                true
            }
        }
    }
}
