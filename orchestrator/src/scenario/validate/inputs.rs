//! The files that a scenario brings in exist, and its own files do not collide.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::Review;
use crate::scenario::FileContent;
use crate::scenario::load::not_found;
use crate::scenario::problem::Flaw;

impl Review<'_> {
    pub(super) fn inputs(&self) -> Result<(), Flaw> {
        let sandbox = &self.plan.sandbox;
        if let Some(path) = sandbox.image.host_path() {
            self.present(&["sandbox", "image"], path)?;
        }
        for (index, mount) in sandbox.mounts.iter().enumerate() {
            self.present(&["sandbox", "mounts", &index.to_string(), "from"], &mount.from)?;
        }
        for (index, program) in sandbox.programs.iter().enumerate() {
            // One that is required may be missing: the scenario is then `not_run`.
            if program.contains('/') && !self.plan.requires.programs.contains(program) {
                self.present(&["sandbox", "programs", &index.to_string()], program.as_ref())?;
            }
        }
        self.files()
    }

    fn files(&self) -> Result<(), Flaw> {
        let written = self.tree.get("files").into_iter().flat_map(|files| files.entries());
        let all: BTreeSet<_> = self.plan.files.iter().map(|file| file.path.as_path()).collect();
        let mut seen = BTreeSet::new();
        for (file, (key, node)) in self.plan.files.iter().zip(written) {
            if !seen.insert(&file.path) {
                return Err(
                    Flaw::new(format!("{} is given twice", file.path.display())).at(node.key)
                );
            }
            if let Some(parent) = file.path.ancestors().skip(1).find(|parent| all.contains(parent))
            {
                return Err(Flaw::new(format!(
                    "{} is a file, so nothing is in it",
                    parent.display()
                ))
                .at(node.key));
            }
            let path = ["files", key, "from"];
            if let FileContent::From(from) = &file.content
                && !self.present(&path, from)?.is_file()
            {
                let flaw = Flaw::new(format!("{} is not a regular file", from.display()));
                return Err(self.at(&path, flaw.help("a folder comes in through `sandbox.mounts`")));
            }
        }
        Ok(())
    }

    fn present(&self, key_path: &[&str], path: &Path) -> Result<fs::Metadata, Flaw> {
        fs::metadata(path).map_err(|error| self.at(key_path, not_found(path, &error)))
    }
}
