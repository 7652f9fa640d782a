//! Chooses, among points that are alike, those that stand in for the rest.

use std::collections::HashMap;

use super::{Point, Worth};

/// How far through a group the chosen points lie, in quarters, in the order of their turns. The last
/// call of a conversation brings its answer, and the last write completes a file.
const IN_A_SERIES: [usize; 5] = [4, 0, 2, 1, 3];
/// A stream that is cut after its last content has lost the least.
const IN_A_STREAM: [usize; 5] = [2, 0, 4, 1, 3];
const CHOSEN_IF_MINOR: usize = 2;

/// Gives a rank to the first, the last and a few of each group, or to every point.
pub fn rank(points: &mut [Point], takes_all: bool) {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for point in points.iter_mut() {
        groups.entry(point.group.clone()).or_default().push(point);
    }
    groups.into_values().for_each(|mut group| rank_group(&mut group, takes_all));

    let ranks: HashMap<_, _> = points.iter().map(|it| (it.label.clone(), it.rank)).collect();
    for point in points {
        if let Some(&of_request) = point.within.as_ref().and_then(|request| ranks.get(request)) {
            point.rank = point.rank.zip(of_request).map(|(own, of_request)| own + of_request);
        }
    }
}

fn rank_group(group: &mut [&mut Point], takes_all: bool) {
    let Some(first) = group.first() else {
        return;
    };
    let quarters = if first.within.is_some() { IN_A_STREAM } else { IN_A_SERIES };
    let most = if first.worth == Worth::Minor { CHOSEN_IF_MINOR } else { quarters.len() };
    let last = group.len() - 1;
    let chosen = quarters.into_iter().take(most).map(|quarter| last * quarter / 4);
    let others = (0..group.len()).filter(|_| takes_all);
    let mut next = 0;
    for index in chosen.chain(others) {
        if group[index].rank.is_none() {
            group[index].rank = Some(next);
            next += 1;
        }
    }
}
