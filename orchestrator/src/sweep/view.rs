//! The grid, and what a sweep prints.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use anstyle::{AnsiColor, Style};
use indexmap::IndexMap;

use super::fault::Kind;
use super::judge::headline;
use super::outcome::Outcome;
use super::reproducer::Cause;
use super::subject::Trial;
use crate::report::text::line;
use crate::report::{Grid, GridCell, GridRow};

const BAD: Style = AnsiColor::Red.on_default().bold();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
const HEADING: Style = Style::new().bold();
/// A larger grid is printed without the rows in which all is well.
const MOST_ROWS: usize = 60;

type Cell<'a> = (&'a Trial<'a>, &'a Outcome);

/// Trials of one point are neighbours.
fn rows<'a, 'b>(cells: &'b [Cell<'a>]) -> impl Iterator<Item = &'b [Cell<'a>]> + Clone {
    cells.chunk_by(|(a, _), (b, _)| std::ptr::eq(a.point, b.point))
}

fn columns<'a: 'b, 'b>(cells: impl IntoIterator<Item = &'b Cell<'a>>) -> BTreeSet<Kind> {
    cells.into_iter().map(|(trial, _)| trial.kind).collect()
}

fn cell<'a>(row: &[Cell<'a>], kind: Kind) -> Option<Cell<'a>> {
    row.iter().copied().find(|(trial, _)| trial.kind == kind)
}

fn is_well(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Recovered | Outcome::FailedLoudly)
}

/// For `summary.json` and the HTML report.
pub fn grid(cells: &[Cell], causes: &[Cause], has_several_subjects: bool) -> Grid {
    let columns = columns(cells);
    let to_cell = |(trial, outcome): Cell| {
        let cause = outcome
            .defect()
            .and_then(|defect| causes.iter().find(|cause| cause.explains(trial, defect)));
        GridCell {
            outcome: outcome.word().to_owned(),
            defect: cause.is_some(),
            scenario: cause.map(|cause| cause.first.name()),
        }
    };
    let points = rows(cells).filter_map(|row| {
        let Trial { subject, point, .. } = row.first()?.0;
        let point = if has_several_subjects {
            format!("{}: {}", subject.scenario.name(), point.label)
        } else {
            point.label.clone()
        };
        Some(GridRow {
            point,
            cells: columns.iter().map(|&kind| cell(row, kind).map(to_cell)).collect(),
        })
    });
    Grid { points: points.collect(), faults: columns.iter().map(|kind| kind.name()).collect() }
}

/// One table for each subject and family of faults, since each family has columns of its own.
pub fn tables(cells: &[Cell]) -> String {
    let mut text = String::new();
    for cells in cells.chunk_by(|(a, _), (b, _)| std::ptr::eq(a.subject, b.subject)) {
        let is_large = rows(cells).count() > MOST_ROWS;
        let is_notable =
            |(_, outcome): &Cell| !is_well(outcome) && !matches!(outcome, Outcome::NotTried);
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for row in rows(cells).filter(|row| !is_large || row.iter().any(is_notable)) {
            families.entry(row[0].0.kind.family()).or_default().push(row);
        }
        let subject = cells[0].0.subject;
        let _ = write!(
            text,
            "{HEADING}{}{HEADING:#} (more than {:?} counts as a hang)",
            line(subject.scenario.name()),
            subject.patience
        );
        text +=
            if is_large { "; the report has the rows that are left out here\n\n" } else { "\n\n" };
        families.values().for_each(|rows| table(&mut text, rows));
    }
    text
}

fn table(text: &mut String, rows: &[&[Cell]]) {
    let label = |row: &[Cell]| line(&row[0].0.point.label);
    let width = rows.iter().map(|row| label(row).chars().count()).max().unwrap_or(0);
    let columns = columns(rows.iter().copied().flatten());
    let mut add_row = |label: String, word: &dyn Fn(Kind) -> (String, Style)| {
        let mut row = format!("  {label:width$}");
        for (word, style) in columns.iter().map(|&kind| word(kind)) {
            let _ = write!(
                row,
                "  {style}{word}{style:#}{:1$}",
                "",
                11usize.saturating_sub(word.len())
            );
        }
        let _ = writeln!(text, "{}", row.trim_end());
    };
    add_row(String::new(), &|kind| (kind.name(), HEADING));
    for row in rows {
        add_row(label(row), &|kind| match cell(row, kind) {
            None => (String::new(), Style::new()),
            Some((_, outcome @ Outcome::Defect(_))) => (outcome.word().to_uppercase(), BAD),
            Some((_, outcome)) => {
                (outcome.word().to_owned(), if is_well(outcome) { Style::new() } else { DOUBTFUL })
            }
        });
    }
    text.push('\n');
}

/// Each reason for which runs were not judged, with the first of those runs.
pub fn not_judged(cells: &[Cell]) -> String {
    let mut runs = IndexMap::<_, Vec<_>>::new();
    for (trial, outcome) in cells {
        if let Outcome::NotJudged(reason) = outcome {
            runs.entry((trial.subject.scenario.name(), reason)).or_default().push(trial);
        }
    }
    let mut text = String::new();
    for ((_, reason), trials) in runs {
        let _ = writeln!(text, "{DOUBTFUL}NOT JUDGED{DOUBTFUL:#} {}", line(&trials[0].name()));
        let _ = writeln!(text, "  {}", line(reason));
        if trials.len() > 1 {
            let _ = writeln!(text, "  the same in {} of the other runs", trials.len() - 1);
        }
        text.push('\n');
    }
    text
}

pub fn defect(cause: &Cause, file: &Path) -> String {
    let finding = &cause.defect.finding;
    let mut text = format!(
        "{BAD}DEFECT{BAD:#} {} {}\n",
        line(cause.first.subject.scenario.name()),
        line(&cause.headline())
    );
    let mut lines = vec![headline(finding)];
    if !cause.others.is_empty() {
        lines.push(format!("the same in {} of the other runs", cause.others.len()));
    }
    let file = file.to_string_lossy();
    lines.push(format!("backlot run {}", shlex::try_quote(&file).unwrap_or_default()));
    lines.iter().for_each(|it| _ = writeln!(text, "  {}", line(it)));
    text + "\n"
}

pub fn totals(cells: &[Cell], causes: usize, seed: u64) -> String {
    let count =
        |test: fn(&Outcome) -> bool| cells.iter().filter(|(_, outcome)| test(outcome)).count();
    let left_out = count(|it| matches!(it, Outcome::NotTried));
    let parts = [
        (count(|it| matches!(it, Outcome::Recovered)), "recovered"),
        (count(|it| matches!(it, Outcome::FailedLoudly)), "failed loudly"),
        (count(|it| matches!(it, Outcome::Defect(_))), "showed a defect"),
        (count(|it| matches!(it, Outcome::Unconfirmed)), "showed one that the rerun did not"),
        (count(|it| matches!(it, Outcome::NotJudged(_))), "not judged"),
        (count(|it| matches!(it, Outcome::OutOfScript)), "ran out of replies"),
        (count(|it| matches!(it, Outcome::Missed)), "missed their point"),
        (count(|it| matches!(it, Outcome::Error(_))), "could not be run"),
    ];
    let parts: Vec<_> = parts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"))
        .collect();
    let mut text = format!("faulted runs: {}", cells.len() - left_out);
    if !parts.is_empty() {
        let _ = write!(text, " ({})", parts.join(", "));
    }
    if left_out > 0 {
        let _ = write!(
            text,
            "\n{DOUBTFUL}not tried: {left_out} of {}, sampled with --seed {seed}{DOUBTFUL:#}",
            cells.len()
        );
    }
    let style = if causes > 0 { BAD } else { Style::new() };
    text + &format!("\n{style}distinct defects: {causes}{style:#}\n")
}
