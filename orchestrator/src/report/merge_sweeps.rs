//! What `merge` does for the partitions of a sweep, which all have the clean runs and may each
//! have found the same defect.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{self, Path};

use indexmap::{IndexMap, IndexSet};

use super::error::{During, Error, Result};
use super::folder::RunFolder;
use super::manifest::open_beneath;
use super::stored::StoredRun;
use super::summary::{Grid, GridRow, NotTried, ScenarioResult, WORST_FIRST};

/// From a scenario's text, its old folder and its new one, to its new text.
pub type Move = fn(&str, &Path, &Path) -> String;

/// The one grid, or `None` if these are no sweeps. Each result stays in only one of the runs.
pub(super) fn join(runs: &mut [StoredRun]) -> Result<Option<Grid>> {
    if runs.iter().all(|run| run.summary.sweep.is_none()) {
        return Ok(None);
    }
    refuse_misfits(runs)?;
    let grids: Vec<_> = runs.iter_mut().filter_map(|run| run.summary.sweep.take()).collect();
    let mut grid = join_grids(grids);

    let (mut kept_by_cause, mut repeats) = (HashMap::new(), HashSet::new());
    for cell in grid.points.iter_mut().flat_map(|row| &mut row.cells).flatten() {
        if let (Some(cause), Some(scenario)) = (&cell.cause, &mut cell.scenario) {
            let kept = kept_by_cause.entry(cause.clone()).or_insert_with(|| scenario.clone());
            if kept != scenario {
                repeats.insert(std::mem::replace(scenario, kept.clone()));
            }
        }
    }
    // A clean run that failed in one partition must not hide behind those that passed.
    let mut worst = HashMap::new();
    for (index, run) in runs.iter().enumerate() {
        for result in &run.summary.scenarios {
            let rank = (WORST_FIRST.iter().position(|it| *it == result.verdict.status), index);
            let best = worst.entry(result.name.clone()).or_insert(rank);
            *best = rank.min(*best);
        }
    }
    for (index, StoredRun { summary, .. }) in runs.iter_mut().enumerate() {
        let is_worst = |name: &String| worst.get(name).is_some_and(|(_, run)| *run == index);
        summary.scenarios.retain(|it| is_worst(&it.name) && !repeats.contains(&it.name));
        summary.settle(0);
    }
    Ok(Some(grid))
}

fn refuse_misfits(runs: &[StoredRun]) -> Result<()> {
    let mut seen = HashSet::new();
    for StoredRun { folder, summary } in runs {
        let problem = match (&summary.sweep, summary.partition) {
            (None, _) => "is a run, which cannot be merged with a sweep".to_owned(),
            (_, None) => "is a whole sweep; only those with --partition can be merged".to_owned(),
            (_, Some((number, of))) if !seen.insert(number) => {
                format!("is partition {number}/{of} again; name each partition once")
            }
            _ => continue,
        };
        return Err(Error::Refused(format!("{} {problem}", folder.display())));
    }
    Ok(())
}

fn join_grids(grids: Vec<Grid>) -> Grid {
    let faults: IndexSet<_> = grids.iter().flat_map(|grid| grid.faults.clone()).collect();
    let (mut rows, mut left_out) = (IndexMap::new(), IndexMap::<_, usize>::new());
    for grid in grids {
        for GridRow { point, cells, place } in grid.points {
            let empty = GridRow { point: point.clone(), cells: vec![None; faults.len()], place };
            let row = rows.entry(point).or_insert(empty);
            for (fault, cell) in grid.faults.iter().zip(cells).filter(|(_, cell)| cell.is_some()) {
                if let Some(column) = faults.get_index_of(fault) {
                    row.cells[column] = cell;
                }
            }
        }
        for NotTried { points, runs } in grid.left_out {
            let sum = left_out.entry(points).or_default();
            *sum = sum.saturating_add(runs);
        }
    }
    rows.sort_by(|_, left, _, right| left.place.cmp(&right.place));
    left_out.sort_by(|_, left, _, right| right.cmp(left));
    Grid {
        faults: faults.into_iter().collect(),
        points: rows.into_values().collect(),
        left_out: left_out.into_iter().map(|(points, runs)| NotTried { points, runs }).collect(),
    }
}

/// If the result is that of a defect, its scenario moves along, under a number that is still free.
pub(super) fn copy_written(
    grid: &Grid,
    result: &mut ScenarioResult,
    source: &Path,
    target: &mut RunFolder,
    moved: Move,
) -> Result<()> {
    let mut cells = grid.points.iter().flat_map(|row| &row.cells).flatten();
    let is_defect = cells.any(|cell| cell.scenario.as_ref() == Some(&result.name));
    let old = Path::new(&result.file);
    let name = old.file_name().and_then(|name| name.to_str()).filter(|_| is_defect);
    let (Some(name), Some(old_folder)) = (name, old.parent()) else {
        return Ok(());
    };
    let text = open_beneath(source, Path::new(name)).and_then(io::read_to_string);
    let text = text.during("read", &source.join(name))?;
    // Its paths start where it was written, which need not be where the results now lie.
    let real = |folder: &Path| {
        folder
            .canonicalize()
            .or_else(|_| path::absolute(Path::new(".").join(folder)))
            .during("find", folder)
    };
    let text = moved(&text, &real(old_folder)?, &real(target.path())?);
    let is_taken = |number: &u32| {
        let mut names = target.path().read_dir().into_iter().flatten().flatten();
        names.any(|it| it.file_name().to_string_lossy().starts_with(&format!("{number}-")))
    };
    let number = (1..u32::MAX).find(|number| !is_taken(number)).unwrap_or_default();
    let name = format!("{number}-{}", name.split_once('-').map_or(name, |(_, rest)| rest));
    target.write(Path::new(&name), text.as_bytes())?;
    result.file = target.path().join(name).display().to_string();
    let seed = result.seed.to_string();
    result.rerun = shlex::try_join(["backlot", "run", &result.file, "--seed", &seed]).ok();
    Ok(())
}
