//! Finds scenario files, and names them.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use super::not_found;
use crate::scenario::Problem;

pub const SUFFIX: &str = ".scenario.toml";

/// The files among `paths` and the scenario files below its folders: each once, in a stable order.
pub fn discover(paths: &[PathBuf], problems: &mut Vec<Problem>) -> Vec<PathBuf> {
    let here = std::env::current_dir().unwrap_or_default();
    let mut files = Vec::new();
    for path in paths {
        match fs::metadata(path) {
            Ok(found) if found.is_dir() => search(path, &mut files, problems),
            Ok(_) => files.push(path.clone()),
            Err(error) => problems.push(not_found(path, &error).trace(&[])),
        }
    }
    let mut seen = HashSet::new();
    let files = files.iter().map(|file| shortest(file, &here));
    files.filter(|file| seen.insert(file.clone())).collect()
}

fn search(folder: &Path, files: &mut Vec<PathBuf>, problems: &mut Vec<Problem>) {
    let mut entries = match fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(entries) => entries,
        // Passing over it could pass over scenarios.
        Err(error) => {
            let problem = Problem::new(format!("cannot search {}: {error}", folder.display()));
            return problems.push(problem.help("name the folders that hold the scenarios"));
        }
    };
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    for entry in entries {
        let (name, path) = (entry.file_name(), entry.path());
        let name = name.to_string_lossy();
        // Hidden files include editors' locks and macOS's `._NAME` companions.
        if name.starts_with('.') {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            if !is_generated(&path) {
                search(&path, files, problems);
            }
        } else if name.ends_with(SUFFIX) {
            match fs::metadata(&path) {
                Ok(found) if !found.is_file() => {
                    problems
                        .push(Problem::new(format!("{} is not a regular file", path.display())));
                }
                _ => files.push(path),
            }
        }
    }
}

/// Packages, virtual environments, build caches, and backlot's own results.
fn is_generated(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).exists();
    folder.ends_with("node_modules")
        || has("pyvenv.cfg")
        || has("CACHEDIR.TAG")
        || (has("summary.json") && has("report.html"))
}

/// One spelling for a file however it was named: from the caller's folder if it is below that.
pub fn shortest(file: &Path, here: &Path) -> PathBuf {
    let is_plain = |part| matches!(part, Component::Normal(_) | Component::CurDir);
    if file.components().all(is_plain) {
        return file.components().filter(|part| *part != Component::CurDir).collect();
    }
    let absolute = in_real_folder(file);
    absolute.strip_prefix(here).unwrap_or(&absolute).to_owned()
}

/// Links are resolved in the folder but not in the name: a linked file's paths start at the link.
pub fn in_real_folder(file: &Path) -> PathBuf {
    let absolute = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
    let folder = absolute.parent().and_then(|folder| folder.canonicalize().ok());
    match (folder, absolute.file_name()) {
        (Some(folder), Some(name)) => folder.join(name),
        _ => absolute,
    }
}
