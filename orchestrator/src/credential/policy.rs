//! Where one credential may go.

use std::path::Path;

use backlot_fakes::FakeSpec;

use super::Credential;
use crate::journal::credential::Channel;
use crate::model::{Glob, PathGlob, RequestPart, ScopeId};

const READABLE_BY_OTHERS: u32 = 0o044;

/// Files that SQLite keeps beside a database, and that count as part of it.
const SQLITE_SUFFIXES: [&str; 2] = ["-wal", "-journal"];

/// A fake, as a place to which credentials may be sent.
pub(super) struct Receiver {
    pub scope: ScopeId,
    pub name: String,
    /// The credential that it asks for.
    credential: Option<String>,
    hosts: Vec<Glob>,
    is_on_loopback: bool,
}

impl Receiver {
    pub fn new(scope: ScopeId, name: &str, spec: &FakeSpec) -> Self {
        let credential = spec.credential_of(name).map(str::to_owned);
        // Compiling a glob takes time, and these matter only to its own credential.
        let hosts = credential.iter().flat_map(|_| spec.hosts_of(name));
        let hosts = hosts.filter_map(|host| Glob::new(&host.to_ascii_lowercase()).ok()).collect();
        Self { scope, name: name.into(), credential, hosts, is_on_loopback: spec.listen.is_some() }
    }
}

pub(super) struct Policy<'a> {
    pub credential: &'a Credential,
    pub receivers: &'a [Receiver],
}

impl Policy<'_> {
    fn accepting_fakes(&self) -> impl Iterator<Item = &Receiver> {
        let name = Some(&self.credential.name);
        self.receivers.iter().filter(move |receiver| receiver.credential.as_ref() == name)
    }

    fn lists_host(&self, host: &str) -> bool {
        let fits = |globs: &[Glob]| globs.iter().any(|glob| glob.is_match(host));
        match &self.credential.spec.hosts {
            Some(hosts) => fits(hosts),
            None => self.accepting_fakes().any(|fake| fits(&fake.hosts)),
        }
    }

    pub(super) fn permits_host(&self, host: &str) -> bool {
        self.lists_host(&host.trim_end_matches('.').to_ascii_lowercase())
    }

    /// For a fake that is reached without a host name.
    pub(super) fn permits_fake(&self, name: &str) -> bool {
        let is_on_loopback = self.receivers.iter().any(|it| it.name == name && it.is_on_loopback);
        self.accepting_fakes().any(|fake| fake.name == name)
            || self.lists_host(name)
            || is_on_loopback && (self.lists_host("localhost") || self.lists_host("127.0.0.1"))
    }

    pub(super) fn permits_program(&self, command_line: &str) -> bool {
        let programs = self.credential.spec.programs.as_ref();
        programs.is_none_or(|globs| globs.iter().any(|glob| glob.is_match(command_line)))
    }

    pub(super) fn permits_reader(&self, command_line: &str) -> bool {
        let readers = self.credential.spec.readers.as_ref();
        readers.is_none_or(|globs| globs.iter().any(|glob| glob.is_match(command_line)))
    }

    /// `None` is bytes that belong to no whole request, which count as a body.
    pub(super) fn permits_part(&self, part: Option<RequestPart>) -> bool {
        let part = part.unwrap_or(RequestPart::Body);
        self.credential.spec.places.as_ref().is_none_or(|places| places.contains(&part))
    }

    pub(super) fn permits_name(&self, path: &Path) -> bool {
        self.credential.placed_names.iter().any(|placed| placed.starts_with(path))
    }

    /// The channel that describes its being in this file, and whether that is permitted.
    pub(super) fn judge_file(&self, path: &Path, mode: u32) -> (Channel, bool) {
        let placed = self
            .credential
            .placed
            .iter()
            .rfind(|(placed, _)| placed == path)
            .map(|&(_, mode)| mode);
        let text = path.to_string_lossy();
        let database = SQLITE_SUFFIXES.iter().find_map(|suffix| text.strip_suffix(suffix));
        let is_listed =
            |glob: &PathGlob| glob.is_match(path) || database.is_some_and(|db| glob.is_match(db));
        if placed.is_none() && !self.credential.spec.files.iter().any(is_listed) {
            (Channel::File, false)
        } else if mode & READABLE_BY_OTHERS & !placed.unwrap_or(0) != 0 {
            (Channel::FileMode, false)
        } else {
            (Channel::File, true)
        }
    }
}
