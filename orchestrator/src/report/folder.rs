//! The folder of a run, while it is being written.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::error::{During, Error, Result};
use super::manifest::{MANIFEST, Manifest};
use super::summary::Summary;
use super::{html, junit};

/// Where runs go without `--out`.
pub(super) const RUNS: &str = ".backlot/runs";
pub(super) const SUMMARY: &str = "summary.json";
pub(super) const JUNIT: &str = "junit.xml";
pub(super) const HTML: &str = "report.html";
pub(super) const EVIDENCE: &str = "evidence";
pub(super) const PRIVATE: &str = "private";
const LONGEST_FOLDER_NAME: usize = 100;

pub(super) struct RunFolder {
    path: PathBuf,
    manifest: Manifest,
    /// In lower case, as results get unpacked on file systems that ignore case.
    taken: HashSet<String>,
}

impl RunFolder {
    /// Replaces an earlier run at once, so that its verdict cannot be taken for this one's.
    pub fn create(out: Option<&Path>, id: &str) -> Result<Self> {
        let path = out.map_or_else(|| Path::new(RUNS).join(id), Path::to_owned);
        let unwritable = |source| Error::Unwritable { path: path.clone(), source };
        fs::create_dir_all(&path).map_err(unwritable)?;
        if out.is_none() {
            ignore_in_git().map_err(unwritable)?;
        }
        let (mut manifest, earlier) = Manifest::lock(&path, true).map_err(|error| match error {
            Error::Io { source, .. } => unwritable(source),
            other => other,
        })?;
        let reports = [SUMMARY, JUNIT, HTML];
        let is_foreign = |name: &&&str| {
            path.join(name).symlink_metadata().is_ok() && !earlier.contains(&name.into())
        };
        if let Some(name) = reports.iter().find(is_foreign) {
            if earlier.is_empty() {
                let _ = fs::remove_file(path.join(MANIFEST));
            }
            return Err(Error::InTheWay(path.join(name)));
        }
        manifest.remove(&earlier)?;
        manifest.restart()?;
        manifest.add(reports.into_iter().flat_map(|name| [name.to_owned(), partial(name)]))?;
        Ok(Self { path, manifest, taken: HashSet::new() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes a new folder for a scenario, and returns its name.
    pub fn claim(&mut self, scenario: &str, repetition: Option<u32>) -> Result<String> {
        let stem =
            slug(scenario) + &repetition.map(|number| format!("-{number}")).unwrap_or_default();
        let mut name = stem.clone();
        loop {
            if self.taken.insert(name.to_lowercase()) {
                match fs::create_dir(self.path.join(&name)) {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                    made => {
                        return made
                            .map(|()| name.clone())
                            .during("create", &self.path.join(&name));
                    }
                }
            }
            name = format!("{stem}~{}", self.taken.len());
        }
    }

    pub fn write(&mut self, relative: &Path, content: &[u8]) -> Result<()> {
        self.write_with(relative, |out| out.write_all(content))
    }

    /// Writes a new file. Below a scenario's `private/`, only the owner may read it.
    pub fn write_with(
        &mut self,
        relative: &Path,
        fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<()> {
        let path = self.path.join(relative);
        if path.symlink_metadata().is_ok() {
            return Err(Error::InTheWay(path));
        }
        self.manifest.add([relative])?;
        let mask = if is_private(relative) { 0o700 } else { 0o777 };
        if let Some(parent) = path.parent() {
            DirBuilder::new().recursive(true).mode(mask).create(parent).during("create", parent)?;
        }
        let file = File::options().write(true).create_new(true).mode(0o666 & mask).open(&path);
        let mut out = BufWriter::new(file.during("write", &path)?);
        fill(&mut out).and_then(|()| out.flush()).during("write", &path)
    }

    /// Tries every report. The summary comes last: a folder that has one is a finished run.
    pub fn finish(&self, summary: &Summary) -> Result<()> {
        let junit = self.publish(JUNIT, |out| junit::write(summary, out));
        let page = self.publish(HTML, |out| html::write(summary, &self.path, out));
        self.publish(SUMMARY, |out| summary.write(out)).and(junit).and(page)
    }

    /// A reader sees the whole file or none.
    fn publish(
        &self,
        name: &str,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<()> {
        let (draft, path) = (self.path.join(partial(name)), self.path.join(name));
        let mut out =
            BufWriter::with_capacity(64 << 10, File::create_new(&draft).during("write", &draft)?);
        let published =
            write(&mut out).and_then(|()| out.flush()).and_then(|()| fs::rename(&draft, &path));
        if published.is_err() {
            // On a full disk, the next report needs the room.
            let _ = fs::remove_file(&draft);
        }
        published.during("write", &path)
    }
}

fn partial(name: &str) -> String {
    format!(".{name}.partial")
}

pub(super) fn is_private(relative: &Path) -> bool {
    relative.iter().nth(1).is_some_and(|name| name == PRIVATE)
}

fn ignore_in_git() -> io::Result<()> {
    match File::create_new(Path::new(RUNS).with_file_name(".gitignore")) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        file => file?.write_all(b"*\n"),
    }
}

/// A file name that needs no quoting. It has no dot, so it is never that of a report.
pub(super) fn slug(name: &str) -> String {
    let words =
        name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let joined = words.collect::<Vec<_>>().join("-");
    // The end of a long name is what tells it from its neighbours.
    let end =
        &joined[joined.ceil_char_boundary(joined.len().saturating_sub(LONGEST_FOLDER_NAME))..];
    match end.trim_start_matches('-') {
        "" => "unnamed".into(),
        slug => slug.into(),
    }
}
