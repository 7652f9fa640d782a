//! Each change to a file, and the moment after each step that made one.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::names::Names;
use super::{Point, number, table, text};
use crate::journal::{Entry, Event, StorageEvent};
use crate::model::{FileOp, PathGlob, Verb, WORKSPACE};
use crate::scenario::Plan;
use crate::storage::{covers, op_name};
use crate::sweep::fault::Kind::{self, *};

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

pub fn find(plan: &Plan, journal: &[Entry], again: &[Entry]) -> Vec<Point> {
    let (changes, again) = (changes(journal), changes(again));
    let names =
        Names::new(changes.iter().flat_map(Change::paths), again.iter().flat_map(Change::paths));
    // A power loss ends every step loudly, so only an invariant can tell whether it was survived.
    let has_invariants = plan.steps.iter().any(|step| step.always);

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
        if has_invariants && change.is_meant_to_last() {
            fitting.extend([PowerLoss, DataLoss]);
            last_of_step.insert(change.entry.during, change.entry);
        }
        points.push(Point::new(change.entry, format!("{op} {glob} #{nth}"), aim, &fitting));
    }
    points.extend(last_of_step.into_values().filter_map(|entry| after_step(plan, entry)));
    points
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
        FileOp::Write if change.bytes > 1 => vec![Enospc, Eio, ShortWrite, Kill],
        FileOp::Unlink | FileOp::Rmdir | FileOp::Chmod | FileOp::Truncate => vec![Eio, Kill],
        _ => vec![Enospc, Eio, Kill],
    }
}

/// A fault at an operation comes before it, so this is the only point that follows the last one.
fn after_step(plan: &Plan, last_change: &Entry) -> Option<Point> {
    let step = plan.steps.get(last_change.during?)?;
    let aim = table([("file", WORKSPACE.into())]);
    let point = Point::new(
        last_change,
        format!("the end of step {}", step.name),
        aim,
        &[PowerLoss, DataLoss],
    );
    let has_finished_its_work = !matches!(step.verb, Verb::Start { .. } | Verb::Send { .. });
    has_finished_its_work.then_some(Point { after_step: Some(step.index), ..point })
}
