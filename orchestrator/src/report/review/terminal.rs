//! A review on a terminal: the matrix, the first exposures, and what was not covered.

use std::path::Path;

use anstyle::Style;

use super::{Cell, LEGEND, Tone, cells, headings, headline};
use crate::report::explain::{BOLD, FAINT, GREEN, RED, YELLOW, paint};
use crate::report::folder::HTML;
use crate::report::text;
use crate::review::{Review, Secret, Use, Way};

/// With the names, five such columns fit 120 characters, and most matrices fit 80.
const WIDEST_CELL: usize = 19;
const LONGEST_NAME: usize = 24;
const MOST_EXPOSURES: usize = 8;
const LONGEST_LINE: usize = 240;

pub(in crate::report) fn lines(review: &Review, folder: Option<&Path>) -> Vec<String> {
    let (headline, tone) = headline(review);
    let command = text::brief(&review.command, 80);
    let mut lines = vec![format!("Review of {command}: {}", paint(style(tone), headline))];
    lines.extend(table(review, 0..Way::ALL.len()));
    if !review.probe.is_empty() {
        lines.extend(table(review, Way::ALL.len()..headings(review).len()));
    }
    lines.extend([paint(FAINT, LEGEND), String::new()]);

    let (shown, left_out) = chosen_exposures(review);
    for (secret, used) in shown {
        let what = text::brief(&format!("{}: {}", secret.name, used.text), LONGEST_LINE);
        lines.push(format!("{} {what}", paint(RED, "!")));
        let note = |note: &String| paint(FAINT, format!("    {}", text::brief(note, LONGEST_LINE)));
        lines.extend(used.origins().iter().map(note));
    }
    if let more @ 1.. = left_out {
        lines.push(format!("and {more} more in the report"));
    }
    if !review.also_seen.is_empty() {
        lines.push(text::brief(
            &format!("It also {}.", review.also_seen.join(", ")),
            2 * LONGEST_LINE,
        ));
    }
    lines.push(paint(BOLD, "Not covered"));
    for gap in &review.not_covered {
        let (mark, style) = if gap.prevents_a_pass { ('?', YELLOW) } else { ('-', Style::new()) };
        lines.push(paint(style, format!("{mark} {}", text::brief(&gap.text, LONGEST_LINE))));
    }
    lines.extend(
        folder.map(|it| format!("Report: {}", text::line(&it.join(HTML).to_string_lossy()))),
    );
    let repeated = match review.scenarios.as_slice() {
        [only] => Some(only.as_str()),
        several => several.first().and_then(|it| Path::new(it).parent()?.to_str()),
    };
    let repeated = repeated.and_then(|path| shlex::try_quote(path).ok());
    lines.extend(repeated.map(|path| format!("Repeat it: backlot run {}", text::line(&path))));
    lines
}

/// As many as fit, and how many do not. Each secret's last, which went furthest, is chosen first.
fn chosen_exposures(review: &Review) -> (Vec<(&Secret, &Use)>, usize) {
    let mut ranked = Vec::new();
    for secret in &review.secrets {
        let count = secret.exposures().count();
        for (index, used) in secret.exposures().enumerate() {
            ranked.push((count - index, ranked.len(), (secret, used)));
        }
    }
    let left_out = ranked.len().saturating_sub(MOST_EXPOSURES);
    ranked.sort_by_key(|&(rank, ..)| rank);
    ranked.truncate(MOST_EXPOSURES);
    ranked.sort_by_key(|&(_, position, _)| position);
    (ranked.into_iter().map(|(.., exposure)| exposure).collect(), left_out)
}

fn table(review: &Review, columns: std::ops::Range<usize>) -> Vec<String> {
    let headings = headings(review).drain(columns.clone()).collect::<Vec<_>>();
    let head = std::iter::once(String::new()).chain(headings).map(|it| (it, BOLD)).collect();
    let mut rows: Vec<Vec<(String, Style)>> = vec![head];
    for secret in &review.secrets {
        let shown = |cell: &Cell| (cell.text(WIDEST_CELL), style(cell.tone));
        let name = (text::brief(&secret.name, LONGEST_NAME), Style::new());
        let cells = cells(review, secret);
        rows.push(std::iter::once(name).chain(cells[columns.clone()].iter().map(shown)).collect());
    }
    let width =
        |column: usize| rows.iter().map(|row| row[column].0.chars().count()).max().unwrap_or(0);
    let line = |row: &Vec<(String, Style)>| {
        let padded = row.iter().enumerate().map(|(column, (text, style))| {
            let room = if column + 1 == row.len() { 0 } else { width(column) };
            paint(*style, format!("{text:room$}"))
        });
        padded.collect::<Vec<_>>().join("  ")
    };
    std::iter::once(String::new()).chain(rows.iter().map(line)).collect()
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Nothing => FAINT,
        Tone::Good => GREEN,
        Tone::Accepted | Tone::Unknown => YELLOW,
        Tone::Bad => RED,
    }
}
