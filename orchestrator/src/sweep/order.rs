//! The order of the trials, such that any start of it is a good use of a budget.
//!
//! Each class of points in each subject has a queue, which goes round the kinds of fault and, within
//! a kind, round the groups of points. The queues advance together, the worthier ones faster.

use std::collections::HashMap;

use sha2::{Digest, Sha256};

use super::points::Worth;
use super::subject::Trial;

/// For each run that a queue with this stride gets, model calls get this many.
fn stride(worth: Worth) -> usize {
    match worth {
        Worth::ModelCall => 1,
        Worth::Rename => 2,
        Worth::File | Worth::Request => 4,
        Worth::Process => 6,
        Worth::Connection => 8,
        Worth::Minor => 16,
    }
}

/// The indices of the trials that are to be tried at all. The seed decides among equals.
pub fn by_worth(trials: &[Trial], seed: u64) -> Vec<usize> {
    let mut order: Vec<_> =
        (0..trials.len()).filter(|&it| trials[it].point.rank.is_some()).collect();
    order.sort_by_cached_key(|&index| {
        let lot = Sha256::digest(format!("{seed} {}", trials[index].name())).to_vec();
        (trials[index].point.rank, lot)
    });
    let queue = |trial: &Trial| (std::ptr::from_ref(trial.subject), trial.point.worth);
    sort_by_turn(
        &mut order,
        trials,
        |it| (queue(it), it.kind),
        |it, round| (round, it.kind.urgency()),
    );
    sort_by_turn(&mut order, trials, queue, |it, turn| {
        (turn * stride(it.point.worth), it.point.worth)
    });
    order
}

/// Counts the trials of each line from 1, in their present order, and sorts by what `key` makes of that.
fn sort_by_turn<Line: Eq + std::hash::Hash, Key: Ord>(
    order: &mut Vec<usize>,
    trials: &[Trial],
    line: impl Fn(&Trial) -> Line,
    key: impl Fn(&Trial, usize) -> Key,
) {
    let mut turns = HashMap::new();
    let keyed = order.iter().map(|&index| {
        let turn = turns.entry(line(&trials[index])).and_modify(|turn| *turn += 1).or_insert(1);
        (key(&trials[index], *turn), index)
    });
    let mut keyed: Vec<_> = keyed.collect();
    keyed.sort_by(|left, right| left.0.cmp(&right.0));
    *order = keyed.into_iter().map(|(_, index)| index).collect();
}
