//! Results in words, with colours. The terminal, JUnit and GitHub all show this same text.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

use super::artifacts::Printed;
use super::summary::{ScenarioResult, Totals};
use super::text;
use crate::audit::credentials::{CredentialRow, Reached, Reader};
use crate::audit::{Disposition, Finding, FixedBug, Status, Verdict};
use crate::model::Location;

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const FAINT: Style = Style::new().dimmed();
pub(super) const RED: Style = AnsiColor::Red.on_default().bold();
pub(super) const GREEN: Style = AnsiColor::Green.on_default().bold();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default().bold();

const MOST_FINDINGS: usize = 20;
const MOST_LINES: usize = 40;
const TAIL_LINES: usize = 20;
const LONGEST_LINE: usize = 500;

pub(super) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// Such as `not run`.
pub(super) fn status_words(status: Status) -> String {
    text::word(status).replace('_', " ")
}

fn label(status: Status) -> (&'static str, Style) {
    match status {
        Status::Passed => ("PASS", GREEN),
        Status::Failed => ("FAIL", RED),
        Status::Known => ("KNOWN", YELLOW),
        Status::Fixed => ("FIXED", RED),
        Status::NotRun => ("NOT RUN", YELLOW),
        Status::Error => ("ERROR", RED),
    }
}

pub(super) fn heading(result: &ScenarioResult) -> String {
    let (word, style) = label(result.verdict.status);
    let took = text::duration(result.verdict.duration_ms);
    let title = text::line(&result.title());
    let lived = sandbox_time(result).map(|time| paint(FAINT, format!("  {time}")));
    format!(
        "{style}{word:<7}{style:#} {FAINT}{took:>6}{FAINT:#}  {title}{}",
        lived.unwrap_or_default()
    )
}

pub(super) fn sandbox_time(result: &ScenarioResult) -> Option<String> {
    let clock = result.verdict.clock.as_ref()?;
    Some(format!("({} in the sandbox)", text::duration(clock.sandbox_ms)))
}

/// Such as `1 failed, 11 passed`.
pub(super) fn totals(totals: Totals) -> String {
    if totals.all() == 0 {
        return "nothing to run".into();
    }
    let part =
        |(status, count)| paint(label(status).1, format!("{count} {}", status_words(status)));
    totals.by_status().map(part).collect::<Vec<_>>().join(", ")
}

/// The chief reason for the status, in one plain line. Empty for a pass.
pub(super) fn headline(result: &ScenarioResult) -> String {
    let verdict = &result.verdict;
    let having =
        |disposition| verdict.findings.iter().find(|finding| finding.disposition == disposition);
    let tell = |finding: &Finding| format!("{}: {}", finding.kind, finding.message);
    let why = (verdict.reason.clone())
        .or_else(|| having(Disposition::Failed).map(tell))
        .or_else(|| verdict.fixed.first().map(no_longer_shows))
        .or_else(|| having(Disposition::Known).map(tell));
    text::brief(why.unwrap_or_default().lines().next().unwrap_or_default(), 200)
}

pub(super) fn no_longer_shows(bug: &FixedBug) -> String {
    let issue = bug.issue.as_ref().map(|issue| format!(" ({issue})")).unwrap_or_default();
    format!("the known {} bug{issue} no longer shows; if it is fixed, remove this entry", bug.kind)
}

/// All that there is to say but the steps' output. `locate` is false for a file that nobody wrote.
pub(super) fn findings(result: &ScenarioResult, locate: bool) -> Vec<String> {
    let mut lines = verdict_lines(&result.verdict, locate);
    for file in &result.files_left_out {
        lines.push(format!(
            "{YELLOW}not copied{YELLOW:#}: {}: {}",
            text::line(&file.path),
            text::line(&file.reason)
        ));
    }
    lines
}

/// For a client to show, with no colours.
pub fn in_plain_words(verdict: &Verdict) -> String {
    text::plain(&verdict_lines(verdict, false).join("\n"))
}

fn verdict_lines(verdict: &Verdict, locate: bool) -> Vec<String> {
    let mut lines: Vec<String> = verdict.reason.iter().flat_map(|reason| bounded(reason)).collect();
    let (failed, accepted): (Vec<_>, Vec<_>) =
        verdict.findings.iter().partition(|finding| finding.disposition == Disposition::Failed);
    for finding in failed.iter().chain(&accepted).take(MOST_FINDINGS) {
        match finding.disposition {
            Disposition::Failed => lines.extend(failure(finding, locate)),
            Disposition::Allowed | Disposition::Known => lines.push(acceptance(finding)),
        }
    }
    if let Some(more @ 1..) = verdict.findings.len().checked_sub(MOST_FINDINGS) {
        lines.push(format!("and {} in the summary", text::counted(more, "more finding")));
    }
    for bug in &verdict.fixed {
        lines.push(format!("{RED}fixed{RED:#}: {}", text::line(&no_longer_shows(bug))));
        if !bug.location.file.is_empty() {
            lines.extend(indented(snippet(&bug.location)));
        }
    }
    for hindrance in verdict.clock.iter().flat_map(|clock| &clock.hindrances) {
        lines.push(format!("{YELLOW}clock{YELLOW:#}: {}", text::line(hindrance)));
    }
    lines
}

pub(super) fn failure(finding: &Finding, locate: bool) -> Vec<String> {
    let mut message = bounded(&finding.message).into_iter();
    let step = finding
        .step
        .as_ref()
        .filter(|_| locate)
        .map(|step| paint(FAINT, format!(" (step {})", text::line(step))));
    let first = format!(
        "{}: {}{}",
        paint(RED, finding.kind),
        paint(BOLD, message.next().unwrap_or_default()),
        step.unwrap_or_default()
    );
    let mut below: Vec<String> =
        finding.location.iter().filter(|_| locate).flat_map(snippet).collect();
    // An `actual` that stands alone is for pins, and the message already has it.
    if let (Some(expected), Some(actual)) = (&finding.expected, &finding.actual) {
        below.extend(labelled("expected:", expected));
        if finding.screen.as_ref() != Some(actual) {
            below.extend(labelled("actual:  ", actual));
        }
    }
    below.extend(finding.screen.iter().flat_map(|text| screen(text)));
    below.extend(message);
    [first].into_iter().chain(indented(below)).collect()
}

fn acceptance(finding: &Finding) -> String {
    let notes: String = [&finding.reason, &finding.issue]
        .into_iter()
        .flatten()
        .map(|note| format!(" ({note})"))
        .collect();
    let message = text::brief(finding.message.lines().next().unwrap_or_default(), LONGEST_LINE);
    let kind = paint(YELLOW, format!("{} {}", text::word(finding.disposition), finding.kind));
    format!("{kind}: {message}{}", text::line(&notes))
}

fn snippet(location: &Location) -> Vec<String> {
    let Location { file, line, column, end_column, text: source } = location;
    // Measured after escaping, so that the marks stay under what they mark.
    let width_before = |column: usize| {
        text::line(&source.chars().take(column.saturating_sub(1)).collect::<String>())
            .chars()
            .count()
    };
    let (start, end) = (width_before(*column), width_before(*end_column));
    let marks = paint(RED, "^".repeat(end.saturating_sub(start).max(1)));
    let blank = " ".repeat(line.to_string().len());
    vec![
        format!("{blank}{FAINT}-->{FAINT:#} {}:{line}:{column}", text::line(file)),
        format!("{FAINT}{line} |{FAINT:#} {}", text::line(source)),
        format!("{FAINT}{blank} |{FAINT:#} {}{marks}", " ".repeat(start)),
    ]
}

fn labelled(name: &str, value: &str) -> Vec<String> {
    match bounded(value).as_slice() {
        [] => vec![format!("{name} {}", paint(FAINT, "(nothing)"))],
        [only] => vec![format!("{name} {only}")],
        several => {
            [name.trim_end().to_owned()].into_iter().chain(several.iter().map(quoted)).collect()
        }
    }
}

fn screen(text: &str) -> Vec<String> {
    if text.is_empty() {
        return labelled("screen:  ", text);
    }
    ["screen:".to_owned()].into_iter().chain(text.lines().map(text::line).map(quoted)).collect()
}

fn bounded(text: &str) -> Vec<String> {
    let mut lines: Vec<String> =
        text.lines().take(MOST_LINES).map(|line| text::brief(line, LONGEST_LINE)).collect();
    if let more @ 1.. = text.lines().skip(MOST_LINES).count() {
        lines.push(format!("… {} in the summary", text::counted(more, "more line")));
    }
    lines
}

fn quoted(line: impl Display) -> String {
    format!("  {FAINT}|{FAINT:#} {line}")
}

pub(super) fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("  {line}"))
}

/// What a step printed: its last lines, unless `whole`.
pub(super) fn output(step: &str, printed: &Printed, whole: bool) -> Vec<String> {
    let count = printed.text.lines().count();
    let (shown, longest) =
        if whole { (count, usize::MAX) } else { (count.min(TAIL_LINES), LONGEST_LINE) };
    let part =
        if shown < count { format!(", last {shown} of {count} lines") } else { String::new() };
    let title = format!("{} of step {}{part}:", text::word(printed.stream), text::line(step));
    // The program's own colours would be spelled out otherwise, and hide its words.
    let lines = printed
        .text
        .lines()
        .skip(count - shown)
        .map(|line| quoted(text::brief(&text::plain(line), longest)));
    [paint(BOLD, title)].into_iter().chain(lines).collect()
}

pub(super) fn credential(row: &CredentialRow) -> Vec<String> {
    let variables = if row.variables.is_empty() {
        String::new()
    } else {
        format!(" in {}", row.variables.join(", "))
    };
    let mut lines = vec![paint(BOLD, text::line(&format!("credential {}{variables}", row.name)))];
    let line = |permitted, via: &str, what: &str| {
        let verdict = if permitted { paint(GREEN, "permitted") } else { paint(RED, "LEAKED   ") };
        format!("  {verdict}  {via:<11}  {}", text::brief(what, LONGEST_LINE))
    };
    for reached in places(row) {
        lines.push(line(reached.permitted, reached.via.as_str(), &describe_place(reached)));
        let within = reached.places.iter().map(|it| text::brief(&it.to_string(), LONGEST_LINE));
        lines.extend(within.map(|place| format!("{:28}in {place}", "")));
    }
    for Reader { program, path, permitted, .. } in &row.readers {
        lines.push(line(*permitted, "read", &format!("{path} by {program}")));
    }
    lines.extend(caveat(row).map(|caveat| format!("  {caveat}")));
    lines
}

/// What the list of a credential's places does not say by itself.
pub(super) fn caveat(row: &CredentialRow) -> Option<&'static str> {
    match (row.programs_traced, row.reads_watched) {
        (false, None) => Some("with `trace = false`, which programs had it is not known"),
        (false, _) => Some("with `trace = false`, which programs had it or read it is not known"),
        (true, Some(false)) => Some("reads could not be watched, so who read it is not known"),
        (true, Some(true)) => row.readers.is_empty().then_some("not read"),
        (true, None) => places(row).next().is_none().then_some("went nowhere"),
    }
}

pub(super) fn places(row: &CredentialRow) -> impl Iterator<Item = &Reached> {
    [&row.hosts, &row.programs, &row.files, &row.output].into_iter().flatten()
}

pub(super) fn describe_place(place: &Reached) -> String {
    let encoding = (place.encoding != crate::journal::credential::Encoding::Plain)
        .then(|| place.encoding.to_string());
    let notes: String =
        place.detail.iter().chain(&encoding).map(|note| format!(" ({note})")).collect();
    format!("{}{notes}", place.subject)
}

pub(super) fn rerun(result: &ScenarioResult) -> Option<String> {
    result.rerun.as_ref().map(|command| format!("{BOLD}rerun:{BOLD:#} {}", text::line(command)))
}

/// The findings and the rerun command, without colours.
pub(super) fn plainly(result: &ScenarioResult) -> String {
    let mut lines = findings(result, true);
    lines.extend(rerun(result));
    text::plain(&lines.join("\n"))
}
