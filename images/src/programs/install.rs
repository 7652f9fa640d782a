//! Recognises the installation that a program is a part of.

use std::path::{Path, PathBuf};

use super::{Importer, python};
use crate::error::Result;
use crate::exclude::Exclusions;
use crate::host::children;
use crate::mounts::Survey;

/// If the folder above `bin` holds one of these, it is one self-contained installation.
const MARKS: [&str; 10] = [
    "conda-meta",
    "include/node",
    "jre/lib",
    "lib/erlang",
    "lib/jvm.cfg",
    "lib/node_modules/npm",
    "lib/perl5",
    "lib/ruby",
    "lib/rustlib",
    "pkg/tool",
];

/// Logins, saved variables, other environments and download caches.
const PRIVATE: [&str; 11] = [
    ".condarc",
    ".mambarc",
    ".npmrc",
    "conda-meta/state",
    "condarc",
    "envs",
    "etc/conda",
    "etc/npmrc",
    "pip.conf",
    "pkgs",
    "var",
];

impl Importer<'_> {
    /// `place` is canonical but for its last component.
    pub(super) fn bring_installation(&mut self, place: &Path) -> Result<()> {
        let is_system = |folder: &Path| {
            ["/", "/usr", "/usr/local"].iter().any(|system| folder == Path::new(system))
        };
        if let Some(store) = shared_store_of(place) {
            self.view.show(store, &PRIVATE, true)?;
        }
        if let Some(modules) = node_modules_of(place) {
            return self.bring_node_modules(modules);
        }
        let Some(prefix) = prefix_of(place).filter(|prefix| !is_system(prefix)) else {
            return Ok(());
        };
        if python::is_venv(prefix) {
            return self.bring_venv(prefix);
        }
        if !python::is_installation(prefix) && !MARKS.iter().any(|mark| prefix.join(mark).exists())
        {
            return Ok(());
        }
        if self.is_personal(prefix) {
            return self.show_parts(prefix, &["lib"]);
        }
        if !self.seen.insert(prefix.to_owned()) {
            return Ok(());
        }
        self.view.show(prefix, &PRIVATE, true)?;
        self.bring_editable_projects(prefix)
    }

    fn bring_node_modules(&mut self, modules: &Path) -> Result<()> {
        if !self.seen.insert(modules.to_owned()) {
            return Ok(());
        }
        self.view.show_whole(modules)?;
        // Workspaces and `npm link` leave links to packages that are kept elsewhere.
        let packages = children(modules).into_iter().flat_map(|path| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            if name.starts_with(b"@") { children(&path) } else { vec![path] }
        });
        for link in packages.filter(|path| path.is_symlink()) {
            self.bring_sources(&link)?;
        }
        Ok(())
    }

    /// Shows a project folder that an installation points to, by the rules of a mount.
    pub(super) fn bring_sources(&mut self, path: &Path) -> Result<()> {
        let Ok(real) = path.canonicalize() else {
            return Ok(());
        };
        if self.view.covers(&real) || real.is_file() {
            return self.view.show_whole(path);
        }
        if self.is_personal(&real) {
            return Ok(());
        }
        let mut hidden = Survey::of(&real, &Exclusions::default(), self.mounts).hidden;
        hidden.extend([".git", ".npmrc"].map(PathBuf::from));
        self.view.show(path, &hidden, true)
    }

    pub(super) fn show_parts(&mut self, prefix: &Path, parts: &[&str]) -> Result<()> {
        let parts = parts.iter().map(|part| prefix.join(part));
        parts.filter(|part| part.exists()).try_for_each(|part| self.view.show_whole(&part))
    }

    /// Whether the folder holds much besides software, whatever is installed in it.
    pub(super) fn is_personal(&self, folder: &Path) -> bool {
        let home = self.caller.home.as_deref().unwrap_or(Path::new("/"));
        home.starts_with(folder) || folder == home.join(".local")
    }
}

/// The folder above `bin`.
pub(super) fn prefix_of(program: &Path) -> Option<&Path> {
    let folder = program.parent()?;
    let is_bin = folder.ends_with("bin") || folder.ends_with("sbin");
    folder.parent().filter(|_| is_bin)
}

/// The outermost `node_modules`, since Node searches all of them on the way up.
pub(super) fn node_modules_of(file: &Path) -> Option<&Path> {
    file.ancestors().filter(|folder| folder.ends_with("node_modules")).last()
}

/// Nix and Homebrew spread a program over many packages that refer to each other.
fn shared_store_of(file: &Path) -> Option<&Path> {
    file.ancestors().find_map(|folder| match folder.ends_with("Cellar") {
        true => folder.parent(),
        false => (folder == Path::new("/nix/store")).then_some(folder),
    })
}
