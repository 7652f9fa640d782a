//! What a client can ask about a scope. Findings are masked, and the other answers are not.

use std::io;
use std::path::Path;

use backlot_fakes::RequestView;
use serde_json::Value;
use tokio::net::UnixListener;

use super::steps::{LARGEST_FILE, ProcessView, cell_to_json, text_of};
use super::{CommandError, Engine, Scope};
use crate::audit::{self, Disposition, Finding};
use crate::credential::Credential;
use crate::model::FindingKind;
use crate::sandbox::{Cell, Errand, FileState};

/// The inner error is about what was asked for, and not about the sandbox.
type Answer<T> = Result<Result<T, String>, CommandError>;

impl Scope {
    /// As [`Self::audit`], once all that has been sent so far has been seen.
    pub async fn settled_audit(&self) -> Result<Vec<Finding>, CommandError> {
        self.machinery().world.settle().await;
        self.masked(self.audit())
    }

    /// The failures of steps that no rule covers, from this position of the journal on.
    pub fn failed_checks_since(&self, position: usize) -> Result<Vec<Finding>, CommandError> {
        let first = self.journal().read(|entries| {
            let entries = entries.get(position..).filter(|it| !audit::step_failures(it).is_empty());
            Some(entries?.first()?.seq)
        });
        let mut findings = if first.is_some() { self.audit() } else { Vec::new() };
        findings.retain(|it| {
            let is_of_a_step = matches!(it.kind, FindingKind::Step | FindingKind::Timeout);
            is_of_a_step && it.disposition == Disposition::Failed && it.seq >= first
        });
        self.masked(findings)
    }

    fn masked(&self, findings: Vec<Finding>) -> Result<Vec<Finding>, CommandError> {
        Ok(self.journal().masker().value(findings).map_err(io::Error::other)?)
    }

    /// Each request to a fake with its status, or `None` if some are no longer kept.
    pub fn requests(&self, fake: &str, all: bool) -> Option<Vec<(RequestView, Option<u16>)>> {
        self.machinery().world.requests(self.id(), fake, all)
    }

    /// The process of the step with this name.
    pub async fn process(&self, step: &str) -> Option<ProcessView> {
        self.steps().await.view(step).await
    }

    pub async fn read_file(&self, path: &Path) -> Answer<Option<String>> {
        let inspect = Errand::Inspect { path: path.to_owned(), read_limit: LARGEST_FILE };
        let found = self.machinery().sandbox.errand::<FileState>(inspect).await?;
        let text = |file| {
            text_of(file, "file")
                .map_err(|it| format!("expected {}, found {}", it.expected, it.actual))
        };
        Ok(found
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|found| found.first().map(text).transpose()))
    }

    pub async fn query(&self, db: &Path, sql: String) -> Answer<Vec<Vec<Value>>> {
        let query = Errand::Query { db: db.to_owned(), sql };
        let rows = self.machinery().sandbox.errand::<Vec<Cell>>(query).await?;
        let to_json = |row: Vec<Cell>| row.into_iter().map(cell_to_json).collect();
        Ok(rows.map(|rows| rows.into_iter().map(to_json).collect()))
    }
}

impl Engine {
    pub fn has_credential(&self, name: &str) -> bool {
        self.machinery.tracer.minted(name).is_some()
    }

    /// Writes the files of a credential that was minted after the boot.
    pub async fn place_files(&self, credential: &Credential) -> Result<(), CommandError> {
        for file in &credential.minted.files {
            let (path, content) = (file.path.clone().into(), file.content.clone());
            let write = Errand::Write { path, mode: file.mode, content };
            let written = self.machinery.sandbox.errand::<()>(write).await?;
            written.map_err(|problem| io::Error::other(format!("{}: {problem}", file.path)))?;
        }
        Ok(())
    }

    /// A unix socket at a path in the sandbox.
    pub async fn listen_at(&self, path: &Path) -> Result<UnixListener, CommandError> {
        let socket = self.machinery.sandbox.listen_at(path).await?;
        let listener = std::os::unix::net::UnixListener::from(socket);
        listener.set_nonblocking(true)?;
        Ok(UnixListener::from_std(listener)?)
    }
}
