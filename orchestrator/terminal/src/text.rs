//! Rendered text that knows which bytes of the output drew it.

use std::ops::Range;

#[derive(Clone, Debug, Default)]
pub struct Text {
    text: String,
    runs: Vec<Run>,
}

/// From `at` up to the next run, the text came from consecutive bytes of the output. A space has no
/// origin, and counts as part of the run before it.
#[derive(Clone, Copy, Debug)]
struct Run {
    at: usize,
    origin: usize,
}

impl Text {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The offset in the output of the byte at `index`.
    pub fn origin(&self, index: usize) -> Option<usize> {
        let run = self.runs[..self.runs.partition_point(|run| run.at <= index)].last()?;
        Some(run.origin + (index - run.at))
    }

    /// With a space for each character that another part of the output drew.
    pub fn drawn_by(&self, part: &Range<usize>) -> String {
        let is_late_enough = |(run, next): (&Run, usize)| run.origin + (next - run.at) > part.start;
        let ends = self.runs.iter().skip(1).map(|run| run.at).chain([self.text.len()]);
        let first = self.runs.iter().zip(ends).position(is_late_enough);
        let Some(start) = first.map(|first| if part.start == 0 { 0 } else { self.runs[first].at })
        else {
            return String::new();
        };
        let kept = |(index, character): (usize, char)| {
            let is_drawn =
                || self.origin(start + index).is_some_and(|origin| part.contains(&origin));
            if character == '\n' || is_drawn() { character } else { ' ' }
        };
        let text: String = self.text[start..].char_indices().map(kept).collect();
        let text = if part.start == 0 { text.trim_end() } else { text.trim() };
        let lines: Vec<_> = text.lines().map(str::trim_end).collect();
        lines.join("\n")
    }

    pub(crate) fn push(&mut self, character: char, origin: Option<usize>) {
        let at = self.text.len();
        let expected = self.runs.last().map(|run| run.origin + (at - run.at));
        if let Some(origin) = origin.filter(|origin| Some(*origin) != expected) {
            self.runs.push(Run { at, origin });
        }
        self.text.push(character);
    }

    pub(crate) fn append(&mut self, other: &Self) {
        let shift = self.text.len();
        self.runs.extend(other.runs.iter().map(|run| Run { at: run.at + shift, ..*run }));
        self.text.push_str(&other.text);
    }

    pub(crate) fn trim_end(&mut self) {
        self.text.truncate(self.text.trim_end_matches([' ', '\n']).len());
    }

    /// Whether the output holds this very text.
    pub(crate) fn is_verbatim(&self) -> bool {
        self.runs.len() <= 1
    }

    pub(crate) fn memory(&self) -> usize {
        self.text.len() + self.runs.len() * size_of::<Run>()
    }
}
