//! Python's ways to install: venvs, editable projects and the user's site.

use std::path::{Path, PathBuf};

use super::install::prefix_of;
use super::{Importer, script};
use crate::error::Result;
use crate::host::children;

/// A venv may share its folder with a project, so only these parts of it are shown.
const VENV_PARTS: [&str; 6] = ["bin", "include", "lib", "lib64", "pyvenv.cfg", "share"];

const SETTINGS_BYTES: u64 = 1 << 20;

pub(super) fn is_venv(prefix: &Path) -> bool {
    prefix.join("pyvenv.cfg").is_file()
}

/// Whether the standard library is here, as with pyenv, uv or a build from source.
pub(super) fn is_installation(prefix: &Path) -> bool {
    libraries(prefix).any(|library| library.join("os.py").exists())
}

/// `lib/python3.12` and the like.
fn libraries(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    children(&prefix.join("lib")).into_iter().filter(|path| {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        name.starts_with(b"python") || name.starts_with(b"pypy")
    })
}

/// A venv that has been used outside has bytecode for the packages that matter, so a few will do.
fn lacks_bytecode(venv: &Path) -> bool {
    let installed = libraries(venv).flat_map(|library| children(&library.join("site-packages")));
    let packages: Vec<_> = installed.filter(|path| path.join("__init__.py").exists()).collect();
    let compiled = packages.iter().filter(|package| package.join("__pycache__").exists()).count();
    packages.len() >= 4 && compiled * 4 < packages.len()
}

impl Importer<'_> {
    pub(super) fn bring_venv(&mut self, venv: &Path) -> Result<()> {
        if !self.seen.insert(venv.to_owned()) {
            return Ok(());
        }
        self.show_parts(venv, &VENV_PARTS)?;
        self.plan.uncompiled_venvs.extend(lacks_bytecode(venv).then(|| venv.to_owned()));

        // With `--copies`, only the settings lead to the standard library.
        let settings = script::head(&venv.join("pyvenv.cfg"), SETTINGS_BYTES).unwrap_or_default();
        let pairs = settings.lines().filter_map(|line| line.split_once('='));
        let homes = pairs.filter(|(key, _)| key.trim() == "home");
        let bases = homes.map(|(_, home)| Path::new(home.trim()).join("python3"));
        for python in bases.chain([venv.join("bin/python")]) {
            if python.is_absolute() && python.is_file() && !self.image_has(&python) {
                self.bring(&python)?;
            }
        }
        self.bring_editable_projects(venv)
    }

    /// `pip install --user` puts a script in `~/.local/bin` and its packages beside that.
    pub(super) fn bring_user_site(&mut self, script: &Path) -> Result<()> {
        let is_user_base = |prefix: &&Path| !is_venv(prefix) && self.is_personal(prefix);
        let Some(base) = prefix_of(script).filter(is_user_base) else {
            return Ok(());
        };
        if !self.seen.insert(base.to_owned()) {
            return Ok(());
        }
        libraries(base).try_for_each(|library| self.view.show_whole(&library))?;
        let value = base.to_string_lossy().into_owned();
        self.plan.env.push(("PYTHONUSERBASE".to_owned(), value));
        self.bring_editable_projects(base)
    }

    pub(super) fn bring_editable_projects(&mut self, prefix: &Path) -> Result<()> {
        let installed =
            libraries(prefix).flat_map(|library| children(&library.join("site-packages")));
        let mut projects = installed.flat_map(|file| editable_paths(&file));
        projects.try_for_each(|project| self.bring_sources(&project))
    }
}

/// The places outside `site-packages` that one of its files adds to the import path.
fn editable_paths(file: &Path) -> Vec<PathBuf> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_finder = name.starts_with("__editable__") && name.ends_with("_finder.py");
    if !is_finder && !name.ends_with(".pth") {
        return Vec::new();
    }
    let text = script::head(file, SETTINGS_BYTES).unwrap_or_default();
    let candidates: Vec<&str> = if is_finder {
        let mappings = text.lines().filter(|line| line.starts_with("MAPPING"));
        mappings.flat_map(|line| line.split('\'')).collect()
    } else {
        text.lines().collect()
    };
    let absolute = candidates.into_iter().filter(|text| text.starts_with('/'));
    // setuptools maps a single module to its path without the ending.
    absolute.flat_map(|path| [path.into(), format!("{path}.py").into()]).collect()
}
