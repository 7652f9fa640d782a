//! What a person watching sees: a line for each scenario, and on a terminal a progress line.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::artifacts::Printed;
use super::explain::{self, BOLD, YELLOW, paint};
use super::folder::HTML;
use super::reporter::Display;
use super::summary::{ScenarioResult, Summary, Totals, is_failure};
use super::text;
use crate::audit::{Disposition, Finding, Status};
use crate::model::FindingKind;

const MOST_RECAPPED: usize = 30;

/// A reader that has gone, such as `head`, is no reason to lose the results.
pub(super) fn print(lines: &[String]) {
    let _ = anstream::stdout().write_all(joined(lines).as_bytes());
}

pub(super) fn print_to_stderr(lines: &[String]) {
    let _ = anstream::stderr().write_all(joined(lines).as_bytes());
}

pub(super) fn joined(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

pub(super) struct Console {
    display: Display,
    progress: Option<ProgressBar>,
    running: Vec<String>,
    totals: Totals,
    /// Under `--repeat`, the same findings are explained once.
    explained: HashSet<(String, Status, Vec<FindingKind>)>,
    /// The last thing printed was a failure's explanation.
    needs_gap: bool,
}

impl Console {
    pub fn new(display: Display) -> Self {
        Self {
            display,
            progress: None,
            running: Vec::new(),
            totals: Totals::default(),
            explained: HashSet::new(),
            needs_gap: false,
        }
    }

    pub fn begin(&mut self, total: usize, seed: u64) {
        if !self.display.quiet {
            print(&[format!("Running {} with seed {seed}", text::counted(total, "scenario"))]);
        }
        let in_ci = std::env::var_os("CI").is_some_and(|value| !value.is_empty());
        if io::stderr().is_terminal() && !in_ci {
            let style = ProgressStyle::with_template("{pos}/{len} [{bar:20}] {elapsed} {wide_msg}");
            let style =
                style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
            let progress = ProgressBar::new(total as u64).with_style(style);
            progress.enable_steady_tick(Duration::from_millis(200));
            self.progress = Some(progress);
        }
    }

    pub fn started(&mut self, name: &str) {
        if self.progress.is_some() {
            self.running.push(name.to_owned());
            self.show_progress();
        }
    }

    pub fn finished(&mut self, result: &ScenarioResult, output: &[Printed]) {
        self.totals.count(result.verdict.status);
        let lines = self.describe(result, output);
        let Some(progress) = &self.progress else {
            return print(&lines);
        };
        if let Some(position) = self.running.iter().position(|name| *name == result.name) {
            self.running.remove(position);
        }
        progress.inc(1);
        self.show_progress();
        if !lines.is_empty() {
            progress.suspend(|| print(&lines));
        }
    }

    fn show_progress(&self) {
        if let Some(progress) = &self.progress {
            let oldest: Vec<String> =
                self.running.iter().take(8).map(|name| text::line(name)).collect();
            progress.set_message(format!(
                "{}  {}",
                text::plain(&explain::totals(self.totals)),
                oldest.join(", ")
            ));
        }
    }

    pub fn describe(&mut self, result: &ScenarioResult, output: &[Printed]) -> Vec<String> {
        let verdict = &result.verdict;
        if self.display.quiet && matches!(verdict.status, Status::Passed | Status::Known) {
            return Vec::new();
        }
        let kinds = || verdict.findings.iter().map(|finding| finding.kind).collect();
        let is_new = result.repetition.is_none()
            || self.explained.insert((result.name.clone(), verdict.status, kinds()));
        let mut below = Vec::new();
        if is_new {
            below.extend(explain::findings(result, true));
        } else if is_failure(verdict.status) {
            below.push(explain::headline(result));
        }
        for printed in output {
            let Some(step) = verdict.steps.get(printed.step) else {
                continue;
            };
            if self.display.show_output || (is_new && sheds_light(result, &step.name, printed)) {
                below.extend(explain::output(&step.name, printed, self.display.show_output));
            }
        }
        if self.display.show_credentials {
            below.extend(verdict.credentials.iter().flat_map(explain::credential));
        }
        let is_explained_failure = is_new && is_failure(verdict.status);
        below.extend(explain::rerun(result).filter(|_| is_explained_failure));
        let gap = std::mem::replace(&mut self.needs_gap, is_explained_failure).then(String::new);
        gap.into_iter().chain([explain::heading(result)]).chain(explain::indented(below)).collect()
    }

    pub fn clear_progress(&mut self) {
        if let Some(progress) = self.progress.take() {
            progress.finish_and_clear();
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.clear_progress();
    }
}

/// Whether a step's output may explain the failure, and is not already quoted in it.
fn sheds_light(result: &ScenarioResult, step: &str, printed: &Printed) -> bool {
    let verdict = &result.verdict;
    let failed =
        || verdict.findings.iter().filter(|finding| finding.disposition == Disposition::Failed);
    let is_quoted = failed().any(|finding| {
        finding.actual.as_deref().is_some_and(|actual| actual.trim() == printed.text.trim())
    });
    // A program that moves the cursor is better seen on its screen than in its last lines.
    let is_drawn = failed().filter_map(|finding| finding.screen.as_deref()).any(|screen| {
        printed.text.contains('\x1b') || screen.lines().eq(printed.text.trim_end().lines())
    });
    let verb_of = |name: &str| {
        verdict.steps.iter().find(|step| step.name == name).map(|step| step.verb.as_str())
    };
    let mut failed_steps = failed()
        .filter(|finding| matches!(finding.kind, FindingKind::Step | FindingKind::Timeout))
        .filter_map(|finding| finding.step.as_deref());
    // What goes wrong in one step is often told by a server that another started.
    !is_quoted
        && !is_drawn
        && failed_steps.any(|failed| failed == step || verb_of(step) == Some("start"))
}

/// For `backlot exec`, whose stdout and stderr belong to the command.
pub(super) fn findings_only(
    result: &ScenarioResult,
    output: &[Printed],
    display: Display,
) -> Vec<String> {
    let mut lines = explain::findings(result, false);
    let services = result.verdict.steps.iter().enumerate().filter(|(_, it)| it.verb == "start");
    for (index, service) in services {
        let is_its_failure = |finding: &Finding| {
            finding.disposition == Disposition::Failed
                && finding.step.as_ref() == Some(&service.name)
        };
        if result.verdict.findings.iter().any(is_its_failure) {
            lines.push(format!("the service `{}` failed", text::line(&service.name)));
            let printed = output.iter().filter(|printed| printed.step == index);
            let shown = printed.flat_map(|it| explain::output(&service.name, it, false));
            lines.extend(explain::indented(shown.collect()));
        }
    }
    if display.show_credentials {
        lines.extend(result.verdict.credentials.iter().flat_map(explain::credential));
    }
    let prefixed = |line: String| {
        if line.starts_with(' ') { line } else { format!("backlot: {line}") }
    };
    lines.into_iter().map(prefixed).collect()
}

/// The end of the log, which is what a reader of a red job sees first.
pub(super) fn closing(summary: &Summary, folder: Option<&Path>) -> Vec<String> {
    let mut lines = vec![String::new()];
    if summary.scenarios.len() > 1 {
        let mut names = HashSet::new();
        let failures: Vec<_> =
            summary.failures().filter(|result| names.insert(&result.name)).collect();

        for result in failures.iter().take(MOST_RECAPPED) {
            lines.push(format!("{}: {}", explain::heading(result), explain::headline(result)));
        }
        if let Some(more @ 1..) = failures.len().checked_sub(MOST_RECAPPED) {
            lines.push(format!("and {more} more"));
        }
    }
    for flaky in &summary.flaky {
        let name = text::line(&flaky.name);
        lines.push(format!(
            "{} {name} failed {} of {} runs",
            paint(YELLOW, "FLAKY  "),
            flaky.failures,
            flaky.runs
        ));
    }
    lines.extend(
        summary
            .interrupted
            .iter()
            .map(|signal| paint(YELLOW, format!("Interrupted by {}", text::line(signal)))),
    );
    let all = paint(BOLD, text::counted(summary.totals.all(), "scenario"));
    lines.push(format!(
        "{all} in {}: {}",
        text::duration(summary.duration_ms),
        explain::totals(summary.totals)
    ));
    let page = folder.map(|folder| folder.join(HTML)).filter(|page| page.is_file());
    lines.extend(page.map(|page| format!("Report: {}", text::line(&page.to_string_lossy()))));
    lines
}
