//! Who reads the files that hold a credential, and who wrote each file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{At, Circumstances, CredentialTracer, Lineage};
use crate::journal::CredentialEvent;
use crate::journal::credential::Channel;
use crate::model::StepId;
use crate::scan::{Encoding, Found, Scan};

/// Beyond this many written files, the writers of the earlier ones are forgotten.
const MOST_WRITERS: usize = 100_000;

#[derive(Default)]
pub(super) struct Writers(HashMap<PathBuf, Lineage>);

impl CredentialTracer {
    /// Globs for the files whose readers are to be reported.
    pub fn watched_files(&self) -> Vec<String> {
        let known = self.0.known.read();
        let watched = known.credentials.values().filter(|(_, it)| it.are_reads_watched);
        watched.flat_map(|(_, credential)| credential.file_globs()).collect()
    }

    /// A program has a watched file open for reading. Without its `content`, the file is taken to
    /// hold each credential that may be stored in it.
    pub fn read(&self, step: Option<StepId>, by: Lineage, path: &Path, content: Option<&[u8]>) {
        let mut scan = content.map(|it| self.0.secrets.scan(it)).unwrap_or_default();
        if scan.incomplete.take().is_some() || content.is_none() {
            let known = self.0.known.read();
            for (name, _) in known.credentials.iter().filter(|(_, (_, it))| it.may_be_in(path)) {
                scan.merge(Scan::from(Found { name: name.clone(), encoding: Encoding::Plain }));
            }
        }
        let program = by.first().cloned().unwrap_or_default();
        let at = At { subject: &program, step, detail: Some(&path.to_string_lossy()) };
        self.judge_in(&Circumstances { by: &by, place: None }, &scan, &at, |_, policy| {
            (Channel::Read, policy.permits_reader(&program))
        });
    }

    /// A program has opened a file, and the kernel does not tell which.
    pub fn hid_reads(&self, step: Option<StepId>, program: &str) {
        let (account, known) = (self.account(step), self.0.known.read());
        for (name, (_, credential)) in &known.credentials {
            if credential.are_reads_watched
                && credential.has_files()
                && account.ledger.lock().is_first_hidden_read(name, program)
            {
                account.journal.record(CredentialEvent::ReadsHidden {
                    credential: name.clone(),
                    program: program.to_owned(),
                    permitted: known.policy(credential).permits_reader(program),
                });
            }
        }
    }

    pub fn wrote(&self, by: Lineage, path: &Path) {
        let writers = &mut self.0.writers.lock().0;
        if writers.len() == MOST_WRITERS {
            writers.clear();
        }
        writers.insert(path.to_owned(), by);
    }

    /// The last to open it for writing. Empty if writes were not traced.
    pub(super) fn writer(&self, path: &Path) -> Lineage {
        self.0.writers.lock().0.get(path).cloned().unwrap_or_default()
    }
}
