//! Joins the runs of several partitions into one.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::error::{During, Error, Result};
use super::folder::{EVIDENCE, PRIVATE, RunFolder};
use super::manifest::open_beneath;
use super::reporter::{Mode, new_run_id};
use super::stored::StoredRun;
use super::summary::{Summary, Totals};
use super::{console, github, merge_sweeps};

/// Writes the joined run, as `backlot run` would have, and prints how it ended. `moved` gives the
/// text of a scenario that a sweep wrote, for another folder.
pub fn merge(runs: &[PathBuf], out: Option<&Path>, moved: merge_sweeps::Move) -> Result<Totals> {
    let mut runs = runs.iter().map(|run| StoredRun::open(run)).collect::<Result<Vec<_>>>()?;
    let first = runs.first().ok_or_else(|| Error::Refused("name the runs to merge".into()))?;
    let mut merged = Summary::new(new_run_id(), first.summary.seed);
    refuse_misfits(&runs, out)?;
    merged.sweep = merge_sweeps::join(&mut runs)?;
    refuse_repeats(&runs)?;
    refuse_gaps(&runs)?;

    let mut folder = RunFolder::create(out, &merged.id)?;
    let mut selected = 0_usize;
    for StoredRun { folder: source, summary } in runs {
        selected = selected.saturating_add(summary.totals.all());
        merged.started = merged.started.min(summary.started);
        merged.duration_ms = merged.duration_ms.max(summary.duration_ms);
        merged.interrupted = merged.interrupted.or(summary.interrupted);
        for mut result in summary.scenarios {
            if let Some(old) = result.folder.take() {
                let new = result.folder.insert(folder.claim(&result.name, result.repetition)?);
                copy_scenario(&source, Path::new(&old), &mut folder, Path::new(new))?;
            }
            if let Some(grid) = &merged.sweep {
                merge_sweeps::copy_written(grid, &mut result, &source, &mut folder, moved)?;
            }
            merged.scenarios.push(result);
        }
    }
    merged.settle(selected);
    folder.finish(&merged)?;
    github::announce(&merged, Mode::Run);
    console::print(&console::closing(&merged, Some(folder.path())));
    // `--allow-not-run` excuses what a machine lacks, not a job that was cancelled.
    let has_failed = merged.failures().next().is_some();
    match merged.interrupted {
        Some(signal) if !has_failed => Err(Error::Interrupted(signal)),
        _ => Ok(merged.totals),
    }
}

fn refuse_misfits(runs: &[StoredRun], out: Option<&Path>) -> Result<()> {
    let out = out.and_then(|out| out.canonicalize().ok());
    for run in runs {
        let name = run.folder.display();
        if run.summary.review.is_some() {
            return Err(Error::Refused(format!("{name} is a review, which cannot be merged")));
        }
        if out.is_some() && run.folder.canonicalize().ok() == out {
            return Err(Error::Refused(format!(
                "--out would replace {name}, which is to be merged; choose another folder"
            )));
        }
    }
    Ok(())
}

fn refuse_repeats(runs: &[StoredRun]) -> Result<()> {
    let mut seen = HashMap::new();
    for run in runs {
        for result in &run.summary.scenarios {
            if let Some(other) = seen.insert(result.key(), run.folder.display()) {
                let (title, this) = (result.title(), run.folder.display());
                return Err(Error::Refused(format!(
                    "`{title}` is in both {other} and {this}; name each partition once"
                )));
            }
        }
    }
    Ok(())
}

/// A job that died uploads nothing, and the others must not pass without it.
fn refuse_gaps(runs: &[StoredRun]) -> Result<()> {
    let partitions: Vec<(usize, usize)> =
        runs.iter().filter_map(|run| run.summary.partition).collect();
    for &(_, of) in &partitions {
        if let Some(missing) = (1..=of).find(|number| !partitions.contains(&(*number, of))) {
            return Err(Error::Refused(format!(
                "partition {missing}/{of} is missing; a merge needs the results of all {of}"
            )));
        }
    }
    Ok(())
}

/// Copies the regular files that are still there.
fn copy_scenario(source: &Path, old: &Path, target: &mut RunFolder, new: &Path) -> Result<()> {
    let mut pending = vec![PathBuf::from(EVIDENCE), PathBuf::from(PRIVATE)];
    while let Some(relative) = pending.pop() {
        let path = source.join(old).join(&relative);
        let Ok(found) = path.symlink_metadata() else {
            continue;
        };
        if found.is_dir() {
            for entry in fs::read_dir(&path).during("list", &path)? {
                pending.push(relative.join(entry.during("list", &path)?.file_name()));
            }
        } else if found.is_file() {
            let mut file = open_beneath(source, &old.join(&relative)).during("read", &path)?;
            target.write_with(&new.join(&relative), |out| io::copy(&mut file, out).map(drop))?;
        }
    }
    Ok(())
}
