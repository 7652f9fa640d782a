//! Copies files out of the sandbox, masked.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::journal::RunEvent;
use crate::sandbox::{Errand, Error, FileState, Result};

/// For the evidence of one scenario, and as much again for `--keep` and for `--copy-out`.
pub const EXPORT_BYTES: u64 = 64 << 20;

/// A file copied out of the sandbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeptFile {
    /// Inside the sandbox.
    pub path: String,
    /// The scenario declared it under `evidence`. Otherwise `--keep` asked for it.
    pub evidence: bool,
    pub size: u64,
    /// `None` if it was too large.
    pub content: Option<Bytes>,
}

/// A time that is after every change so far, and not after any change to come.
pub async fn mark_time() -> SystemTime {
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

impl Engine {
    /// Copies out what is at or below `evidence`, and every file that changed since `keep_since`.
    pub async fn export(
        &self,
        evidence: &[PathBuf],
        keep_since: Option<SystemTime>,
    ) -> Result<Vec<KeptFile>> {
        let mut kept = Vec::new();
        if !evidence.is_empty() {
            kept.extend(self.copy_out(evidence.to_vec(), None).await?);
        }
        if keep_since.is_some() {
            kept.extend(self.copy_out(vec!["/".into()], keep_since).await?);
        }
        let journal = self.root.journal();
        for declared in evidence {
            let path = journal.masker().text(&declared.to_string_lossy()).into_owned();
            if !kept.iter().any(|file| Path::new(&file.path).starts_with(&path)) {
                journal.record(RunEvent::EvidenceMissing { path });
            }
        }
        Ok(kept)
    }

    /// The files in `folder` that one of the absolute `globs` matches, and that changed `since`.
    pub async fn changed_files(
        &self,
        folder: PathBuf,
        globs: Vec<String>,
        since: SystemTime,
    ) -> Result<Vec<FileState>> {
        let errand = Errand::ExportChanged { folder, globs, since, limit: EXPORT_BYTES };
        let files = self.machinery.sandbox.errand::<FileState>(errand).await?;
        let files =
            files.map_err(|problem| Error::new(format!("cannot copy files out: {problem}")))?;
        let masker = self.root.journal().masker();
        let mask = |file: FileState| FileState {
            path: masker.text(&file.path).into_owned(),
            content: file.content.map(|content| masker.file(content.into()).into()),
            ..file
        };
        Ok(files.into_iter().map(mask).collect())
    }

    async fn copy_out(
        &self,
        paths: Vec<PathBuf>,
        changed_since: Option<SystemTime>,
    ) -> Result<Vec<KeptFile>> {
        let errand = Errand::Export { paths, changed_since, limit: EXPORT_BYTES };
        let files = self.machinery.sandbox.errand::<FileState>(errand).await?;
        let files =
            files.map_err(|problem| Error::new(format!("cannot copy files out: {problem}")))?;
        let masker = self.root.journal().masker();
        let keep = |file: FileState| KeptFile {
            path: masker.text(&file.path).into_owned(),
            evidence: changed_since.is_none(),
            size: file.size,
            content: file.content.map(|content| masker.file(content.into()).into()),
        };
        Ok(files.into_iter().map(keep).collect())
    }
}
