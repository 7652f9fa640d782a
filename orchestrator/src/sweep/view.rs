//! The grid, and what a sweep prints.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use indexmap::IndexMap;

use super::fault::Kind;
use super::judge::headline;
use super::outcome::{Outcome, Tried};
use super::reproducer::Cause;
use super::subject::Trial;
use crate::report::text::line;
use crate::report::{Grid, GridCell, GridRow, NotTried, roughly};

const BAD: Style = AnsiColor::Red.on_default().bold();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
const HEADING: Style = Style::new().bold();
/// A larger grid is printed without the rows in which all is well.
const MOST_ROWS: usize = 60;
const MOST_GROUPS_NAMED: usize = 5;

pub type Cell<'a> = (&'a Trial<'a>, &'a Tried);

fn is_tried((_, tried): &Cell) -> bool {
    !matches!(tried.outcome, Outcome::NotTried)
}

/// Those in which something was tried. Trials of one point are neighbours.
fn rows<'a, 'b>(cells: &'b [Cell<'a>]) -> impl Iterator<Item = &'b [Cell<'a>]> + Clone {
    let rows = cells.chunk_by(|(a, _), (b, _)| std::ptr::eq(a.point, b.point));
    rows.filter(|row| row.iter().any(is_tried))
}

fn cell<'a>(row: &[Cell<'a>], kind: Kind) -> Option<Cell<'a>> {
    row.iter().copied().find(|(trial, _)| trial.kind == kind)
}

fn is_well(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Recovered | Outcome::FailedLoudly)
}

fn qualified(trial: &Trial, text: &str, has_several_subjects: bool) -> String {
    match has_several_subjects {
        true => format!("{}: {text}", trial.subject.scenario.name()),
        false => text.to_owned(),
    }
}

/// For `summary.json` and the HTML report. The partitions of a sweep have the same `columns`.
pub fn grid(
    cells: &[Cell],
    mut columns: BTreeSet<Kind>,
    causes: &[Cause],
    has_several_subjects: bool,
) -> Grid {
    columns.extend(cells.iter().map(|(trial, _)| trial.kind));
    let to_cell = |(trial, tried): Cell| {
        let defect = tried.outcome.defect();
        let cause =
            defect.and_then(|defect| causes.iter().find(|cause| cause.explains(trial, defect)));
        GridCell {
            outcome: tried.outcome.word().to_owned(),
            defect: cause.is_some(),
            scenario: cause.map(|cause| cause.first.name()),
            waited_ms: tried.waited.map(|time| time.as_millis() as u64),
            cause: defect.map(|defect| trial.cause_of(defect)),
        }
    };
    let points = rows(cells).map(|row| {
        let trial @ Trial { subject, point, .. } = row[0].0;
        GridRow {
            point: qualified(trial, &point.label, has_several_subjects),
            cells: columns.iter().map(|&kind| cell(row, kind).map(to_cell)).collect(),
            place: Some((
                subject.number,
                if subject.is_recovery() { u32::MAX.into() } else { point.seq },
            )),
        }
    });
    let mut left_out = IndexMap::<_, usize>::new();
    for (trial, _) in cells.iter().filter(|cell| !is_tried(cell)) {
        *left_out.entry(qualified(trial, &trial.point.group, has_several_subjects)).or_default() +=
            1;
    }
    left_out.sort_by(|_, left, _, right| right.cmp(left));
    Grid {
        points: points.collect(),
        faults: columns.iter().map(|kind| kind.name()).collect(),
        left_out: left_out.into_iter().map(|(points, runs)| NotTried { points, runs }).collect(),
    }
}

/// One table for each scenario and family of faults, since each family has columns of its own.
pub fn tables(cells: &[Cell]) -> String {
    let mut text = String::new();
    for cells in cells.chunk_by(|(a, _), (b, _)| a.subject.number == b.subject.number) {
        let is_large = rows(cells).count() > MOST_ROWS;
        let is_notable = |cell @ (_, tried): &Cell| {
            is_tried(cell) && (!is_well(&tried.outcome) || tried.waited.is_some())
        };
        let mut families = BTreeMap::<_, Vec<_>>::new();
        for row in rows(cells).filter(|row| !is_large || row.iter().any(is_notable)) {
            let trial = row[0].0;
            families
                .entry((trial.subject.is_recovery(), trial.kind.family()))
                .or_default()
                .push(row);
        }
        let subject = cells[0].0.subject;
        let name = line(subject.scenario.name());
        let _ = write!(text, "{HEADING}{name}{HEADING:#} ({})", subject.patience.in_words());
        text +=
            if is_large { "; the report has the rows in which all is well\n\n" } else { "\n\n" };
        families.values().for_each(|rows| table(&mut text, rows));
    }
    text
}

fn table(text: &mut String, rows: &[&[Cell]]) {
    let tried = rows.iter().copied().flatten().filter(|cell| is_tried(cell));
    let columns: BTreeSet<_> = tried.map(|(trial, _)| trial.kind).collect();
    let headings = columns.iter().map(|kind| (kind.name(), HEADING));
    let mut lines = vec![[(String::new(), Style::new())].into_iter().chain(headings).collect()];
    lines.extend(rows.iter().map(|row| {
        let words = columns.iter().map(|&kind| cell(row, kind).map(word).unwrap_or_default());
        [(line(&row[0].0.point.label), Style::new())].into_iter().chain(words).collect::<Vec<_>>()
    }));
    let width = |column: usize| lines.iter().map(|it| it[column].0.chars().count()).max();
    let widths: Vec<_> = (0..=columns.len()).filter_map(width).collect();
    for words in &lines {
        let mut row = String::new();
        for ((word, style), width) in words.iter().zip(&widths) {
            let _ = write!(row, "  {style}{word}{style:#}{:1$}", "", width - word.chars().count());
        }
        let _ = writeln!(text, "{}", row.trim_end());
    }
    text.push('\n');
}

fn word((_, tried): Cell) -> (String, Style) {
    let word = tried.outcome.word();
    match (&tried.outcome, tried.waited) {
        (Outcome::NotTried, _) => ("-".to_owned(), Style::new()),
        (Outcome::Defect(_), _) => (word.to_uppercase(), BAD),
        (_, Some(time)) => (format!("{word} {}", roughly(time.as_millis() as u64)), Style::new()),
        (outcome, None) => {
            (word.to_owned(), if is_well(outcome) { Style::new() } else { DOUBTFUL })
        }
    }
}

/// Each reason for which runs were not judged, with the first of those runs.
pub fn not_judged(cells: &[Cell]) -> String {
    let mut runs = IndexMap::<_, Vec<_>>::new();
    for (trial, tried) in cells {
        if let Outcome::NotJudged(reason) = &tried.outcome {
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

/// `command` shows it again.
pub fn defect(cause: &Cause, command: String) -> String {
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
    lines.push(command);
    lines.iter().for_each(|it| _ = writeln!(text, "  {}", line(it)));
    text + "\n"
}

pub fn totals(cells: &[Cell], grid: &Grid, causes: usize, seed: u64) -> String {
    let count =
        |test: fn(&Outcome) -> bool| cells.iter().filter(|(_, it)| test(&it.outcome)).count();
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
        let alike = cells.iter().filter(|(trial, _)| trial.point.rank.is_none()).count();
        let reasons = [
            (alike, "are like others, and `--all` tries them".to_owned()),
            (left_out - alike, format!("were beyond the budget, with --seed {seed}")),
        ];
        let reasons = reasons.iter().filter(|(count, _)| *count > 0);
        let reasons: Vec<_> = reasons.map(|(count, why)| format!("{count} {why}")).collect();
        let (all, reasons) = (cells.len(), reasons.join("; "));
        let _ = write!(text, "\n{DOUBTFUL}not tried: {left_out} of {all} ({reasons}){DOUBTFUL:#}");
        let (named, others) = grid.left_out.split_at(grid.left_out.len().min(MOST_GROUPS_NAMED));
        named.iter().for_each(|it| _ = write!(text, "\n{:8} at {}", it.runs, line(&it.points)));
        if !others.is_empty() {
            let runs: usize = others.iter().map(|it| it.runs).sum();
            let _ = write!(
                text,
                "\n{runs:8} at {} other groups of points, which the report lists",
                others.len()
            );
        }
    }
    let style = if causes > 0 { BAD } else { Style::new() };
    text + &format!("\n{style}distinct defects: {causes}{style:#}\n")
}
