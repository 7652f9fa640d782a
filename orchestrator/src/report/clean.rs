//! Removes the private files of finished runs.

use std::path::{Path, PathBuf};

use indicatif::HumanBytes;

use super::error::{Error, Result};
use super::folder::{RUNS, is_private};
use super::manifest::{MANIFEST, Manifest, size_beneath};
use super::stored::{StoredRun, subfolders};
use super::{console, text};

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Cleaning {
    /// Also clean runs that failed, were interrupted or were killed
    #[arg(long)]
    pub failed: bool,
    /// Say what would be removed, and remove nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
}

/// Each of `places` is a run or a folder of runs. One run that cannot be cleaned stops no other.
pub fn clean(places: &[PathBuf], cleaning: Cleaning) -> Result<()> {
    let mut runs = Vec::new();
    for place in places {
        let found = runs_at(place)?;
        if found.is_empty() {
            return Err(Error::Refused(format!(
                "{} holds no run: there is no {MANIFEST}",
                place.display()
            )));
        }
        runs.extend(found);
    }
    if places.is_empty() {
        runs = runs_at(Path::new(RUNS))?;
    }
    let (mut said_something, mut first_error) = (false, None);
    for run in &runs {
        match clean_run(run, cleaning) {
            Ok(None) => {}
            Ok(Some(outcome)) => {
                console::print(&[text::line(&format!("{}: {outcome}", run.display()))]);
                said_something = true;
            }
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    if !said_something && first_error.is_none() {
        console::print(&["There are no private files to remove.".into()]);
    }
    first_error.map_or(Ok(()), Err)
}

fn runs_at(place: &Path) -> Result<Vec<PathBuf>> {
    let is_run = |folder: &Path| size_beneath(folder, Path::new(MANIFEST)).is_some();
    if is_run(place) {
        return Ok(vec![place.to_owned()]);
    }
    if !place.is_dir() {
        return Ok(Vec::new());
    }
    Ok(subfolders(place)?.into_iter().filter(|folder| is_run(folder)).collect())
}

/// Returns what to tell the user, if the run has private files.
fn clean_run(run: &Path, cleaning: Cleaning) -> Result<Option<String>> {
    let (manifest, mut files) = match Manifest::lock(run, false) {
        Err(Error::Busy(_)) => return Ok(Some("kept, as it is still running".into())),
        // Another program's file of the same name.
        Err(Error::InTheWay(_)) => return Ok(None),
        locked => locked?,
    };
    files.retain(|file| is_private(file));
    let sizes: Vec<u64> = files.iter().filter_map(|file| size_beneath(run, file)).collect();
    if sizes.is_empty() {
        return Ok(None);
    }
    if let Some(reason) = reason_to_keep(run).filter(|_| !cleaning.failed) {
        return Ok(Some(format!("kept, as {reason}; --failed cleans it too")));
    }
    if !cleaning.dry_run {
        manifest.remove(&files)?;
    }
    let verb = if cleaning.dry_run { "would remove" } else { "removed" };
    Ok(Some(format!(
        "{verb} {} ({})",
        text::counted(sizes.len(), "private file"),
        HumanBytes(sizes.iter().sum())
    )))
}

fn reason_to_keep(run: &Path) -> Option<&'static str> {
    match StoredRun::open(run) {
        Err(Error::NoSummary(_)) => Some("it never finished"),
        Err(_) => Some("its summary cannot be read"),
        Ok(run) if run.summary.failures().next().is_some() => Some("it failed"),
        Ok(run) => run.summary.interrupted.map(|_| "it was interrupted"),
    }
}
