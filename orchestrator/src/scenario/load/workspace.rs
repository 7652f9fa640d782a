//! Moves the start of relative paths in the sandbox from `/workspace` to another folder.

use std::path::Path;

use crate::model::Glob;
use crate::scenario::tree::{Node, Origin, Value};

const PATHS: [&[&str]; 5] = [
    &["evidence", "*"],
    &["sandbox", "mounts", "*", "to"],
    &["step", "*", "cwd"],
    &["step", "*", "db"],
    &["step", "*", "ready", "file"],
];
const GLOBS: [&[&str]; 4] = [
    &["sandbox", "watch", "*"],
    &["credential", "*", "files", "*"],
    &["fault", "*", "file"],
    &["fault", "*", "after", "file"],
];

/// `tree` has been substituted, and its services are listed as steps.
pub fn start_paths_at(folder: &Path, tree: &mut Node) {
    let folder = folder.to_string_lossy();
    let escaped = Glob::escape(&folder);
    for step in tree.select_mut(&["step", "*"]) {
        let launches = step.get("run").or(step.get("start")).is_some();
        let cwd = step.with(Value::Text(".".to_owned()));
        if let Some(keys) = step.table_mut().filter(|_| launches) {
            keys.entry("cwd".to_owned()).or_insert(cwd);
        }
    }
    for (places, start) in [(&PATHS[..], &*folder), (&GLOBS[..], &*escaped)] {
        for place in places {
            tree.select_mut(place).into_iter().for_each(|node| prefix(start, node));
        }
    }
    for check in tree.select_mut(&["step", "*", "file"]) {
        // A `file` check has its own rules for `$HOME/` and other variables.
        if check.word().is_some_and(|text| !text.starts_with('$') && is_relative(&text)) {
            prefix(&escaped, check);
            // Only in substituted text is a backslash no part of the name.
            if escaped != folder && check.origin == Origin::Written {
                check.origin = Origin::Substituted;
            }
        }
    }
    for files in tree.select_mut(&["files"]).into_iter().filter_map(Node::table_mut) {
        let moved = files.drain(..).map(|(path, file)| (joined(&folder, &path), file));
        *files = moved.collect();
    }
}

fn prefix(start: &str, node: &mut Node) {
    if let Value::Text(text) = &mut node.value {
        *text = joined(start, text);
    }
}

fn joined(start: &str, path: &str) -> String {
    if is_relative(path) { format!("{start}/{path}") } else { path.to_owned() }
}

/// An empty path stays as it is, to be refused.
fn is_relative(path: &str) -> bool {
    !path.is_empty() && !path.starts_with('/') && !Path::new(path).starts_with("~")
}
