//! Makes each name resolve to the very program that was declared.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::install::prefix_of;
use super::{Importer, python};
use crate::{Entry, Program};

/// First on `PATH`, for programs whose name an earlier folder also has.
const PINNED: &str = "/.backlot/programs";

impl Importer<'_> {
    pub(super) fn settle_path(&mut self) {
        let mut programs = self.plan.programs.clone();
        for helper in std::mem::take(&mut self.helpers) {
            if programs.iter().all(|program| program.name != helper.name) {
                programs.push(helper);
            }
        }

        let mut path: Vec<PathBuf> = Vec::new();
        for folder in programs.iter().filter_map(|program| program.path.parent()) {
            if !path.iter().chain(&self.plan.path).any(|other| other == folder) {
                path.push(folder.to_owned());
            }
        }
        path.append(&mut self.plan.path);

        let is_there = |path: &PathBuf| self.image_has(path) || self.view.leads_somewhere(path);
        programs.retain(|program| {
            let mut candidates = path.iter().map(|folder| folder.join(&program.name));
            candidates.find(is_there).as_ref() != Some(&program.path)
        });
        if !programs.is_empty() {
            path.insert(0, PINNED.into());
        }
        self.plan.entries.extend(programs.iter().map(pin));
        self.plan.path = path;
    }
}

fn pin(program: &Program) -> Entry {
    let path = Path::new(PINNED).join(&program.name);
    if !prefix_of(&program.path).is_some_and(python::is_venv) {
        let target = program.path.clone();
        return Entry::Symlink { path, target };
    }
    // Python finds its venv by the path that it was started through, so a link would leave it.
    let pieces: Vec<_> = program.path.as_os_str().as_bytes().split(|&byte| byte == b'\'').collect();
    let quoted = pieces.join(&br"'\''"[..]);
    Entry::text(path, 0o755, [b"#!/bin/sh\nexec '", &*quoted, b"' \"$@\"\n"].concat())
}
