//! A made-up credential, and what has to be put in place for it.

use std::path::{Path, PathBuf};

use backlot_fakes::{FakeSpec, MintError, Minted};

use crate::model::CredentialSpec;
use crate::scan::{Secret, Secrets};

/// It exists only in memory.
#[derive(Clone)]
pub struct Credential {
    pub name: String,
    pub minted: Minted,
    pub spec: CredentialSpec,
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
        let mut minted = match owners.min_by_key(|(kind, _)| kind.is_vendor()) {
            Some((kind, spec)) => kind.mint(spec)?,
            None => Minted::generic()?,
        };
        if let Some(variables) = &spec.env {
            minted.variables.clone_from(variables);
        }
        let placed =
            minted.files.iter().map(|file| (file.path.clone().into(), file.mode)).collect();
        Ok(Self { name: name.to_owned(), minted, spec, placed, placed_names: Vec::new() })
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
