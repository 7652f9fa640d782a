//! Finds the fault points in the journal of a clean run.
//!
//! A point is "the nth match of this target", with a target as narrow as can be. So it names the
//! same thing in another run, however that interleaves with whatever else goes on.

mod files;
mod names;
mod network;
mod processes;

use toml::{Table, Value};

use super::fault::Kind;
use crate::journal::Entry;
use crate::scenario::Plan;
pub use names::Names;

#[derive(Clone, Debug)]
pub struct Point {
    pub label: String,
    /// The keys of a fault that aim it here.
    pub aim: Table,
    /// It is no event, but the moment after this step.
    pub after_step: Option<usize>,
    pub fitting: Vec<Kind>,
    /// Its place in the clean run.
    seq: u64,
}

impl Point {
    fn new(entry: &Entry, label: String, aim: Table, fitting: &[Kind]) -> Self {
        Self { label, aim, after_step: None, fitting: fitting.to_vec(), seq: entry.seq }
    }
}

/// `again` is the journal of a second clean run, which shows the names that change.
pub fn find(plan: &Plan, journal: &[Entry], again: &[Entry]) -> Vec<Point> {
    let mut points =
        [network::find(journal), files::find(plan, journal, again), processes::find(plan, journal)]
            .concat();
    let during = |point: &Point| journal.get(point.seq as usize).and_then(|entry| entry.during);
    points.retain(|point| is_open_to_faults(plan, during(point)));
    points.sort_by_key(|point| point.seq);
    points
}

/// The invariants are not, nor is the tidying up after the last step.
pub fn is_open_to_faults(plan: &Plan, step: Option<usize>) -> bool {
    step.and_then(|index| plan.steps.get(index)).is_some_and(|step| !step.always)
}

fn table<const N: usize>(entries: [(&str, Value); N]) -> Table {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// Text from the sandbox, which must not be taken for a substitution.
fn text(text: &str) -> Value {
    crate::scenario::literal(text).into()
}

fn number(number: u64) -> Value {
    number.cast_signed().into()
}
