//! Each change to a file, and the moment after each step that made one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::names::Names;
use super::{Point, Worth, number, table, text};
use crate::journal::{Entry, Event, StorageEvent};
use crate::model::{FileOp, PathGlob, Verb, WORKSPACE};
use crate::scenario::Plan;
use crate::storage::{covers, op_name};
use crate::sweep::fault::Kind::{self, *};

/// With more files than this of one type below one folder, they count as alike.
const MOST_FILES_APART: usize = 8;
/// Words in a path that mark what a program can do without.
const DISPENSABLE: [&str; 7] = ["cache", "caches", "pycache", "log", "logs", "telemetry", "shm"];

struct Change<'a> {
    entry: &'a Entry,
    op: FileOp,
    path: &'a str,
    to: Option<&'a str>,
    bytes: u64,
}

impl<'a> Change<'a> {
    fn paths(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        std::iter::once(self.path).chain(self.to)
    }

    /// A new name lasts, whereas the old one is often temporary.
    fn subject(&self) -> &'a str {
        self.to.unwrap_or(self.path)
    }

    /// Nobody expects `/tmp` to outlast a power loss.
    fn is_meant_to_last(&self) -> bool {
        !Path::new(self.subject()).starts_with("/tmp")
    }

    fn worth(&self, renamed: &HashMap<&str, &str>) -> Worth {
        let last_name = renamed.get(self.subject()).copied().unwrap_or(self.subject());
        let mut words = last_name.split(|letter: char| !letter.is_alphanumeric());
        if last_name.starts_with("/tmp/") || words.any(|word| DISPENSABLE.contains(&word)) {
            Worth::Minor
        } else if renamed.contains_key(self.path) {
            Worth::Rename
        } else {
            Worth::File
        }
    }
}

fn changes(journal: &[Entry]) -> Vec<Change<'_>> {
    let changes = journal.iter().filter_map(|entry| match &entry.event {
        Event::Storage(StorageEvent::FileChange { op, path, to, bytes }) => {
            Some(Change { entry, op: *op, path, to: to.as_deref(), bytes: bytes.unwrap_or(0) })
        }
        _ => None,
    });
    changes.collect()
}

pub fn find(plan: &Plan, journal: &[Entry], again: &[Entry], has_invariants: bool) -> Vec<Point> {
    let (changes, again) = (changes(journal), changes(again));
    let names =
        Names::new(changes.iter().flat_map(Change::paths), again.iter().flat_map(Change::paths));
    let renames = changes.iter().filter(|change| change.op == FileOp::Rename);
    let renamed: HashMap<_, _> = renames.map(|change| (change.path, change.subject())).collect();
    let mut globs_by_family = HashMap::<_, HashSet<_>>::new();
    for glob in changes.iter().map(|change| names.glob(change.subject())) {
        globs_by_family.entry(family(&glob)).or_default().insert(glob);
    }

    let mut counted = HashMap::new();
    let mut points = Vec::new();
    let mut last_of_step = BTreeMap::new();
    for change in &changes {
        let glob = names.glob(change.subject());
        let matches = counted
            .entry((glob.clone(), change.op))
            .or_insert_with(|| matches(&changes, &glob, change.op));
        let Ok(before) = matches.binary_search(&change.entry.seq) else {
            continue;
        };
        let (op, nth) = (op_name(change.op), before as u64 + 1);
        let aim = table([("file", text(&glob)), ("op", op.into()), ("nth", number(nth))]);
        let mut fitting = fitting(change);
        // A power loss ends every step loudly, so only an invariant can tell whether it was survived.
        if has_invariants && change.is_meant_to_last() {
            fitting.extend([PowerLoss, DataLoss]);
            last_of_step.insert(change.entry.during, change.entry);
        }
        let (series, worth) = (format!("{op} {glob}"), change.worth(&renamed));
        let mut point = Point::new(change.entry, series, nth, aim, &fitting, worth);
        let family = family(&glob);
        if globs_by_family.get(&family).is_some_and(|globs| globs.len() > MOST_FILES_APART) {
            point.group = format!("{op} {family}");
        }
        points.push(point);
    }
    points.extend(last_of_step.into_values().filter_map(|entry| after_step(plan, entry)));
    points
}

/// The files outside `/tmp` that both runs wrote or renamed into place.
pub fn lasting_paths(journal: &[Entry], again: &[Entry]) -> Vec<String> {
    let [first, second] = [journal, again].map(|journal| {
        let is_content =
            |it: &Change| matches!(it.op, FileOp::Write | FileOp::Rename | FileOp::Link);
        let changes = changes(journal).into_iter().filter(is_content);
        let lasting = changes.filter(Change::is_meant_to_last).map(|change| change.subject());
        // A database may be changed only through its log.
        lasting.map(|path| path.strip_suffix("-wal").unwrap_or(path)).collect::<IndexSet<_>>()
    });
    first.intersection(&second).map(|path| (*path).to_owned()).collect()
}

/// A glob for the files of this one's type below its first three folders.
fn family(glob: &str) -> String {
    let path = Path::new(glob);
    let folders = path.parent().into_iter().flat_map(Path::components).take(3);
    let extension = path.extension().map(|it| format!(".{}", it.display())).unwrap_or_default();
    folders.collect::<PathBuf>().join(format!("**/*{extension}")).display().to_string()
}

/// The `seq` of each change that a fault with this glob and op would count.
fn matches(changes: &[Change], glob: &str, op: FileOp) -> Vec<u64> {
    let Ok(glob) = PathGlob::new(glob) else {
        return Vec::new();
    };
    let counts = |change: &&Change| {
        change.op == op && change.paths().any(|path| covers(&glob, Path::new(path)))
    };
    changes.iter().filter(counts).map(|change| change.entry.seq).collect()
}

fn fitting(change: &Change) -> Vec<Kind> {
    match change.op {
        FileOp::Write if change.bytes > 1 => {
            vec![Enospc, Eio, ShortWrite, PartialWrite, DiskFull, Kill]
        }
        FileOp::Unlink | FileOp::Rmdir | FileOp::Chmod | FileOp::Truncate => vec![Eio, Kill],
        _ => vec![Enospc, Eio, Kill],
    }
}

/// A fault at an operation comes before it, so this is the only point that follows the last one.
fn after_step(plan: &Plan, last_change: &Entry) -> Option<Point> {
    let step = plan.steps.get(last_change.during?)?;
    let aim = table([("file", WORKSPACE.into())]);
    let label = format!("the end of step {}", step.name);
    let point =
        Point::new(last_change, label.clone(), 1, aim, &[PowerLoss, DataLoss], Worth::Rename);
    let has_finished_its_work = !matches!(step.verb, Verb::Start { .. } | Verb::Send { .. });
    has_finished_its_work.then_some(Point { label, after_step: Some(step.index), ..point })
}
