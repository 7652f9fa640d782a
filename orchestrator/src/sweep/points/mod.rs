//! Finds the fault points in the journal of a clean run.
//!
//! A point is "the nth match of this target", with a target as narrow as can be. So it names the
//! same thing in another run, however that interleaves with whatever else goes on.

mod alike;
mod files;
mod names;
mod network;
mod processes;

use toml::{Table, Value};

use super::fault::Kind;
use crate::journal::Entry;
use crate::scenario::Plan;
pub use alike::rank;
pub use files::lasting_paths;
pub use names::Names;

#[derive(Clone, Debug)]
pub struct Point {
    pub label: String,
    /// What it is one of: the label without its number.
    pub series: String,
    /// The name of all the points that are like it.
    pub group: String,
    pub worth: Worth,
    /// For a place within a reply, the label of its request.
    pub within: Option<String>,
    /// How soon its turn comes in its group, from 0. `None` if others stand in for it.
    pub rank: Option<usize>,
    /// The keys of a fault that aim it here.
    aim: Table,
    /// For the kinds that need other keys than those of `aim`.
    own_aims: Vec<(Kind, Table)>,
    /// It is no event, but the moment after this step.
    pub after_step: Option<usize>,
    pub fitting: Vec<Kind>,
    /// The step that was under way.
    pub step: Option<usize>,
    /// Its place in the journal.
    pub seq: u64,
}

/// How likely a fault there is to show a defect that matters, most likely first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Worth {
    /// Or any request to an `http` or `forward` fake.
    ModelCall,
    /// Or a change to a file that is then renamed.
    Rename,
    File,
    Request,
    Process,
    Connection,
    /// Telemetry, side calls, logs, caches and temporary files.
    Minor,
}

impl Point {
    fn new(
        entry: &Entry,
        series: String,
        nth: u64,
        aim: Table,
        fitting: &[Kind],
        worth: Worth,
    ) -> Self {
        Self {
            label: format!("{series} #{nth}"),
            group: series.clone(),
            series,
            worth,
            within: None,
            rank: None,
            aim,
            own_aims: Vec::new(),
            after_step: None,
            fitting: fitting.to_vec(),
            step: entry.during,
            seq: entry.seq,
        }
    }

    fn add_kind(&mut self, kind: Kind, aim: Table) {
        self.fitting.push(kind);
        self.own_aims.push((kind, aim));
    }

    /// The table of a fault of this kind here.
    pub fn fault(&self, kind: Kind) -> Table {
        let own = self.own_aims.iter().find(|(own, _)| *own == kind);
        let aim = own.map_or(&self.aim, |(_, aim)| aim);
        // An aim with an action of its own stands alone.
        let action = if aim.contains_key("action") { Table::new() } else { kind.keys() };
        action.into_iter().chain(aim.clone()).collect()
    }
}

/// `again` is the journal of a second run, which shows the names that change.
pub fn find(plan: &Plan, journal: &[Entry], again: &[Entry], has_invariants: bool) -> Vec<Point> {
    let files = files::find(plan, journal, again, has_invariants);
    let mut points = [network::find(plan, journal), files, processes::find(plan, journal)].concat();
    points.retain(|point| is_open_to_faults(plan, point.step));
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
