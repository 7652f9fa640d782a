//! Files: their content, their modes and their names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{At, Circumstances, CredentialTracer};
use crate::journal::Attribution;
use crate::journal::credential::Channel;
use crate::scan::{FilePart, FileReport, Scan};

impl CredentialTracer {
    /// Judges the content of a file that had this mode.
    pub fn file(&self, scan: &Scan, path: &Path, mode: u32) {
        self.0.causes.of_file(path).of(|| self.content(scan, path, mode, ""));
    }

    /// Without a `writer`, the trace is asked for one.
    pub fn file_report(&self, report: &FileReport, writer: Option<Attribution>) {
        let path = Path::new(OsStr::from_bytes(&report.path));
        writer
            .unwrap_or_else(|| self.0.causes.of_file(path))
            .of(|| self.judge_report(report, path));
    }

    fn judge_report(&self, report: &FileReport, path: &Path) {
        let detail = match report.part {
            FilePart::Content { mode } => return self.content(&report.scan, path, mode, ""),
            FilePart::DeletedContent { mode } => {
                return self.content(&report.scan, path, mode, ", deleted but still open");
            }
            FilePart::Unread => "",
            FilePart::Name => "the name",
            FilePart::LinkTarget => "the target",
            FilePart::Attributes => "an extended attribute",
        };
        let at = At { subject: &path.to_string_lossy(), step: None, detail: Some(detail) };
        self.judge(&report.scan, &at, |_, policy| {
            (Channel::FileName, report.part == FilePart::Name && policy.permits_name(path))
        });
    }

    fn content(&self, scan: &Scan, path: &Path, mode: u32, note: &str) {
        let detail = format!("mode {:04o}{note}", mode & 0o7777);
        let at = At { subject: &path.to_string_lossy(), step: None, detail: Some(&detail) };
        let written = Circumstances { by: &self.writer(path), place: None };
        self.judge_in(&written, scan, &at, |_, policy| policy.judge_file(path, mode));
    }
}
