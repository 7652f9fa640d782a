//! A made-up credential, and what has to be put in place for it.

use std::path::{Path, PathBuf};

use backlot_fakes::{FakeSpec, MintError, Minted};

use crate::model::{CredentialFormat, CredentialSpec, Glob};
use crate::scan::{Secret, Secrets};

/// It exists only in memory.
#[derive(Clone)]
pub struct Credential {
    pub name: String,
    pub minted: Minted,
    pub spec: CredentialSpec,
    /// Whether every process stops at the files that it opens. The engine sets it.
    pub are_reads_watched: bool,
    /// The files in which backlot itself put it, with their modes.
    pub(super) placed: Vec<(PathBuf, u32)>,
    /// The paths in whose names backlot itself put it.
    pub(super) placed_names: Vec<PathBuf>,
}

impl Credential {
    /// In the shape of the provider among `fakes` that issues it, or else of the first vendor that
    /// accepts it. A Vertex key blocks for a moment.
    pub fn mint<'a>(
        name: &str,
        spec: CredentialSpec,
        fakes: impl IntoIterator<Item = (&'a String, &'a FakeSpec)>,
    ) -> Result<Self, MintError> {
        let accepting = fakes.into_iter().filter(|(fake, it)| it.credential_of(fake) == Some(name));
        let kinds = accepting.filter_map(|(fake, spec)| Some((spec.kind_of(fake)?, spec)));
        let owners = kinds.filter(|(kind, _)| kind.has_own_credential());
        let minted = match owners.min_by_key(|(kind, _)| kind.is_vendor()) {
            Some((kind, spec)) => kind.mint(spec)?,
            None => Minted::generic()?,
        };
        let token = minted.reshaped(spec.prefix.as_deref(), spec.length)?;
        let mut minted = match spec.format {
            CredentialFormat::Token => token,
            CredentialFormat::BasicAuth => token.into_basic_auth(),
            CredentialFormat::SshKey => Minted::ssh_key()?,
        };
        if let Some(variables) = &spec.env {
            minted.variables.clone_from(variables);
        }
        let placed =
            minted.files.iter().map(|file| (file.path.clone().into(), file.mode)).collect();
        Ok(Self {
            name: name.to_owned(),
            minted,
            spec,
            are_reads_watched: false,
            placed,
            placed_names: Vec::new(),
        })
    }

    /// Notes the files that backlot writes for the user, where this may then be without leaking.
    pub fn note_files<'a>(&mut self, files: impl Iterator<Item = (&'a Path, u32, &'a [u8])>) {
        let secrets: Secrets = self.secrets().collect();
        for (path, mode, content) in files {
            if secrets.scan(content).holds(&self.name) {
                self.placed.push((path.to_owned(), mode));
            }
            if secrets.scan(path.as_os_str().as_encoded_bytes()).holds(&self.name) {
                self.placed_names.push(path.to_owned());
            }
        }
    }

    /// Whether it was put in a file, or may be stored in one.
    pub(super) fn has_files(&self) -> bool {
        !self.placed.is_empty() || !self.spec.files.is_empty()
    }

    pub(super) fn may_be_in(&self, path: &Path) -> bool {
        self.placed.iter().any(|(placed, _)| placed == path)
            || self.spec.files.iter().any(|glob| glob.is_match(path))
    }

    pub(super) fn file_globs(&self) -> impl Iterator<Item = String> {
        let placed = self.placed.iter().map(|(path, _)| Glob::escape(&path.to_string_lossy()));
        placed.chain(self.spec.files.iter().map(|glob| glob.as_str().to_owned()))
    }

    /// The variables that programs get for it. A later one wins.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let minted = &self.minted;
        let holders = minted.variables.iter().map(|name| (name.clone(), minted.value.clone()));
        minted.companions.iter().cloned().chain(holders)
    }

    pub fn secrets(&self) -> impl Iterator<Item = Secret> {
        self.minted.secrets.iter().map(|value| Secret::credential(&self.name, value.as_str()))
    }
}
