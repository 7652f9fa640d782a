//! The points that a run has only because of its fault.

use std::collections::{HashMap, HashSet};

use crate::sweep::points::{self, Point};

/// How many of them get a second fault, besides one place within each reply.
const MOST_CHOSEN: usize = 2;

/// Those of `faulted` that follow the entry `fired`, in a series that is longer than in `usual`.
/// The first of such a series are the retries, and the rest are what would have come anyway.
pub fn recovery_points(
    usual: &[Point],
    faulted: Vec<Point>,
    fired: u64,
    takes_all: bool,
) -> Vec<Point> {
    let mut extra = HashMap::<String, isize>::new();
    for (points, sign) in [(&faulted[..], 1), (usual, -1)] {
        points.iter().for_each(|point| *extra.entry(point.series.clone()).or_default() += sign);
    }
    let mut labels = HashSet::new();
    let mut is_new = |point: &Point| match &point.within {
        Some(request) => labels.contains(request),
        None if point.seq <= fired || point.after_step.is_some() => false,
        None => extra.get_mut(&point.series).filter(|left| **left > 0).is_some_and(|left| {
            *left -= 1;
            labels.insert(point.label.clone())
        }),
    };
    let mut found: Vec<_> = faulted.into_iter().filter(|point| is_new(point)).collect();
    found.iter_mut().for_each(|point| point.fitting.retain(|kind| !kind.lasts()));
    points::rank(&mut found, takes_all);
    if !takes_all {
        let mut best: Vec<_> =
            found.iter().filter(|it| it.within.is_none() && it.rank == Some(0)).collect();
        best.sort_by_key(|point| point.worth);
        let best: Vec<_> = best.iter().take(MOST_CHOSEN).map(|it| it.label.clone()).collect();
        for point in &mut found {
            let is_chosen = best.contains(point.within.as_ref().unwrap_or(&point.label));
            point.rank = point.rank.filter(|rank| is_chosen && *rank == 0);
        }
    }
    found
}
