//! Where one credential may go.

use std::path::{Path, PathBuf};

use backlot_fakes::{FakeSpec, Minted};

use crate::journal::credential::Channel;
use crate::scenario::{FileContent, Glob, PathGlob, Plan};

const READABLE_BY_OTHERS: u32 = 0o044;

/// Files that SQLite keeps beside a database, and that count as part of it.
const SQLITE_SUFFIXES: [&str; 2] = ["-wal", "-journal"];

pub(super) struct Policy {
    hosts: Vec<Glob>,
    /// The fakes that may receive it when they are reached without a host name.
    fakes: Vec<String>,
    programs: Option<Vec<Glob>>,
    files: Vec<PathGlob>,
    /// The files in which the scenario itself put it, with their modes.
    placed: Vec<(PathBuf, u32)>,
    /// The paths in whose names the scenario itself put it.
    placed_names: Vec<PathBuf>,
}

impl Policy {
    /// `holds` tells whether some text holds this credential.
    pub(super) fn new(
        plan: &Plan,
        name: &str,
        minted: &Minted,
        holds: impl Fn(&[u8]) -> bool,
    ) -> Self {
        let spec = plan.credentials.get(name).cloned().unwrap_or_default();
        let accepts = |fake: &str, spec: &FakeSpec| spec.credential_of(fake) == Some(name);
        let hosts: Vec<Glob> = spec.hosts.unwrap_or_else(|| {
            let own = plan.fakes.iter().filter(|(fake, spec)| accepts(fake, spec));
            let hosts = own.flat_map(|(fake, spec)| spec.hosts_of(fake));
            hosts.filter_map(|host| Glob::new(&host.to_ascii_lowercase()).ok()).collect()
        });
        let is_listed = |fake: &str, spec: &FakeSpec| {
            let loopback = spec.listen.iter().flat_map(|_| ["localhost", "127.0.0.1"]);
            loopback.chain([fake]).any(|alias| hosts.iter().any(|glob| glob.is_match(alias)))
        };
        let fakes =
            plan.fakes.iter().filter(|(fake, spec)| accepts(fake, spec) || is_listed(fake, spec));

        let own_files = minted.files.iter().map(|file| (PathBuf::from(&file.path), file.mode));
        let written = plan.files.iter().filter_map(|file| match &file.content {
            FileContent::Text(text) if holds(text.as_bytes()) => {
                Some((file.path.clone(), file.mode.unwrap_or(0o644)))
            }
            _ => None,
        });
        let paths = plan.files.iter().map(|file| &file.path);
        Self {
            fakes: fakes.map(|(fake, _)| fake.clone()).collect(),
            hosts,
            programs: spec.programs,
            files: spec.files,
            placed: own_files.chain(written).collect(),
            placed_names: paths
                .filter(|path| holds(path.as_os_str().as_encoded_bytes()))
                .cloned()
                .collect(),
        }
    }

    pub(super) fn permits_host(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        self.hosts.iter().any(|glob| glob.is_match(&host))
    }

    pub(super) fn permits_fake(&self, name: &str) -> bool {
        self.fakes.iter().any(|fake| fake == name)
    }

    pub(super) fn permits_program(&self, command_line: &str) -> bool {
        self.programs
            .as_ref()
            .is_none_or(|globs| globs.iter().any(|glob| glob.is_match(command_line)))
    }

    pub(super) fn permits_name(&self, path: &Path) -> bool {
        self.placed_names.iter().any(|placed| placed.starts_with(path))
    }

    /// The channel that describes its being in this file, and whether that is permitted.
    pub(super) fn judge_file(&self, path: &Path, mode: u32) -> (Channel, bool) {
        let placed = self.placed.iter().rfind(|(placed, _)| placed == path).map(|&(_, mode)| mode);
        let text = path.to_string_lossy();
        let database = SQLITE_SUFFIXES.iter().find_map(|suffix| text.strip_suffix(suffix));
        let is_listed =
            |glob: &PathGlob| glob.is_match(path) || database.is_some_and(|db| glob.is_match(db));
        if placed.is_none() && !self.files.iter().any(is_listed) {
            (Channel::File, false)
        } else if mode & READABLE_BY_OTHERS & !placed.unwrap_or(0) != 0 {
            (Channel::FileMode, false)
        } else {
            (Channel::File, true)
        }
    }
}
