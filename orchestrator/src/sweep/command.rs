//! What stands in for a scenario's checks when there is only a command.

use super::clean::Clean;
use super::script::Script;
use crate::journal::run::Stream;
use crate::journal::{Event, RunEvent};
use crate::report::text::line;
use crate::run::Record;
use crate::scenario::literal;

const LONGEST_EXPECTATION: usize = 200;
const LAST_LINES: usize = 10;

/// Has the last step expect the line with which both clean runs ended their output, so that a run
/// which exits 0 without getting there shows. Returns what to tell the user.
pub fn expect_usual_output(script: &mut Script, clean: &Clean) -> String {
    let [first, second] = [&clean.first, &clean.second].map(|run| {
        let step = run.verdict.steps.len().checked_sub(1);
        let printed = outputs(run)
            .filter(|(from, stream, _)| Some(*from) == step && *stream == Stream::Stdout);
        printed
            .flat_map(|(.., text)| text.lines())
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .last()
    });
    // The journal has the credentials masked, and the check would see them as they are.
    let is_masked = |text: &str| text.contains("[credential:") || text.contains("[env:");
    let is_usable = |text: &&str| Some(*text) == second && !is_masked(text);
    let (Some(text), Some(step)) = (first.filter(is_usable), script.steps().last_mut()) else {
        return "its output does not end the same way twice, so a wrong result cannot be seen; give `--expect TEXT`".into();
    };
    let start = text.char_indices().rev().take(LONGEST_EXPECTATION).last().map_or(0, |(at, _)| at);
    step.keys.insert("stdout".into(), literal(&text[start..]).into());
    format!("a run that exits 0 must print `{}`, as it does without faults", &text[start..])
}

/// The end of what a run that failed has printed.
pub fn last_words(run: &Record) -> String {
    let lines: Vec<_> = outputs(run).flat_map(|(.., text)| text.lines()).collect();
    let last = &lines[lines.len().saturating_sub(LAST_LINES)..];
    last.iter().map(|text| format!("  | {}\n", line(text))).collect()
}

fn outputs(run: &Record) -> impl Iterator<Item = (usize, Stream, &str)> {
    run.journal.iter().filter_map(|entry| match &entry.event {
        Event::Run(RunEvent::Output { step, stream, text, .. }) => {
            Some((*step, *stream, text.as_str()))
        }
        _ => None,
    })
}
