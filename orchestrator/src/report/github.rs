//! GitHub Actions: annotations on the scenario's lines, and the job's summary page.

use std::collections::HashSet;
use std::env;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::reporter::Mode;
use super::summary::{ScenarioResult, Summary};
use super::{console, explain, text};
use crate::audit::{Disposition, Status};
use crate::model::Location;

/// GitHub shows no more errors than this for one step.
const MOST_ANNOTATIONS: usize = 10;
/// GitHub drops a step's summary of more than 1 MiB, which other commands may share.
const MOST_SUMMARY_BYTES: usize = 256 << 10;

/// Does nothing outside GitHub Actions.
pub(super) fn announce(summary: &Summary, mode: Mode) {
    let has_nothing_to_say = mode == Mode::Exec && summary.failures().next().is_none();
    if env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") || has_nothing_to_say {
        return;
    }
    let mut names = HashSet::new();
    let failures = summary.failures().filter(|result| names.insert(&result.name));
    let commands: Vec<String> =
        failures.take(MOST_ANNOTATIONS).map(|result| annotation(result, mode)).collect();
    match mode {
        Mode::Exec | Mode::Review => console::print_to_stderr(&commands),
        Mode::Run | Mode::Sweep => console::print(&commands),
    }
    if let Some(path) = env::var_os("GITHUB_STEP_SUMMARY") {
        let file = File::options().append(true).create(true).open(&path);
        if let Err(error) = file.and_then(|mut file| file.write_all(markdown(summary).as_bytes())) {
            console::print_to_stderr(&[format!(
                "warning: cannot write to $GITHUB_STEP_SUMMARY: {error}"
            )]);
        }
    }
}

fn annotation(result: &ScenarioResult, mode: Mode) -> String {
    let mut properties = vec![("title", format!("backlot: {}", result.title()))];
    match first_place(result).filter(|_| mode == Mode::Run) {
        Some(place) => properties.extend([
            ("file", from_workspace(&place.file)),
            ("line", place.line.to_string()),
            ("col", place.column.to_string()),
            ("endColumn", place.end_column.to_string()),
        ]),
        None if mode == Mode::Run => properties.push(("file", from_workspace(&result.file))),
        None => {}
    }
    let property = |(name, value): &(&str, String)| {
        format!("{name}={}", escape(&text::line(value)).replace(':', "%3A").replace(',', "%2C"))
    };
    let properties: Vec<String> = properties.iter().map(property).collect();
    format!("::error {}::{}", properties.join(","), escape(&explain::plainly(result)))
}

fn first_place(result: &ScenarioResult) -> Option<&Location> {
    let failed =
        result.verdict.findings.iter().filter(|finding| finding.disposition == Disposition::Failed);
    let fixed = result.verdict.fixed.iter().map(|bug| &bug.location);
    let mut places = failed.filter_map(|finding| finding.location.as_ref()).chain(fixed);
    places.find(|place| !place.file.starts_with("preset:"))
}

/// GitHub reads paths from the root of the checkout, wherever the step ran.
fn from_workspace(file: &str) -> String {
    let inside = || -> Option<PathBuf> {
        let workspace = Path::new(&env::var_os("GITHUB_WORKSPACE")?).canonicalize().ok()?;
        Some(Path::new(file).canonicalize().ok()?.strip_prefix(workspace).ok()?.to_owned())
    };
    inside().map_or_else(|| file.to_owned(), |path| path.to_string_lossy().into_owned())
}

fn escape(message: &str) -> String {
    message.replace('%', "%25").replace('\n', "%0A")
}

/// Names and findings appear only in code fences, where Markdown and HTML mean nothing.
pub(super) fn markdown(summary: &Summary) -> String {
    if let Some(review) = &summary.review {
        return super::review::markdown::page(review);
    }
    let totals = text::plain(&explain::totals(summary.totals));
    let mut page = format!("### backlot: {totals}\n\n");
    page += &fenced(text::plain(&console::closing(summary, None).join("\n")).trim_start());
    let mut names = HashSet::new();
    let notable = summary.worst_first().filter(|result| result.verdict.status != Status::Passed);
    let mut notable = notable.filter(|result| names.insert(&result.name));
    while let Some(result) = notable.next() {
        let section = fenced(&format!(
            "{}\n{}",
            text::plain(&explain::heading(result)),
            explain::plainly(result)
        ));
        if page.len() + section.len() > MOST_SUMMARY_BYTES {
            return page + &format!("{} more are in report.html.\n\n", notable.count() + 1);
        }
        page += &section;
    }
    page
}

pub(super) fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}\n\n")
}
