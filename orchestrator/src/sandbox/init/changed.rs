//! Finds the files of one folder that match and have changed, following no link.

use std::fs;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::errand::Answer;
use super::files::{MOST_EXPORTED, changed_at, state};
use crate::model::PathGlob;

/// A glob that matches a folder matches all that is in it. A file that does not fit into what is
/// left of `limit` is answered without its content.
pub(super) fn export(
    folder: &Path,
    globs: &[String],
    since: SystemTime,
    mut limit: u64,
    answer: &Answer,
) -> io::Result<()> {
    let globs = globs.iter().map(|glob| PathGlob::new(glob).map_err(io::Error::other));
    let globs = globs.collect::<io::Result<Vec<_>>>()?;
    let (mut pending, mut exported) = (vec![(folder.to_owned(), false)], 0);
    while let Some((path, is_in_a_match)) = pending.pop() {
        let matches = is_in_a_match || globs.iter().any(|glob| glob.is_match(&path));
        if !matches && !globs.iter().any(|glob| may_match_below(glob, &path)) {
            continue;
        }
        // What came from the host may be closed to the sandbox, which then cannot have changed it.
        let Ok(metadata) = fs::symlink_metadata(&path) else {
            continue;
        };
        if metadata.is_dir() {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            pending.extend(entries.map(|entry| (entry.path(), matches)));
        } else if matches && metadata.is_file() && changed_at(&metadata) >= since {
            exported += 1;
            if exported > MOST_EXPORTED {
                return Err(io::Error::other(format!("over {MOST_EXPORTED} changed files match")));
            }
            let file = state(&path, &metadata, limit)?;
            limit -= file.content.as_ref().map_or(0, |content| content.len() as u64);
            answer.item(file)?;
        }
    }
    Ok(())
}

/// Spares a walk through `node_modules` for the sake of `*.xml`.
fn may_match_below(glob: &PathGlob, folder: &Path) -> bool {
    let (prefix, text) = (glob.literal_prefix(), glob.as_str());
    let is_deep_enough =
        text.contains("**") || folder.components().count() < text.split('/').count();
    prefix.starts_with(folder) || folder.starts_with(prefix) && is_deep_enough
}
