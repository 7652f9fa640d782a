//! What is wrong with a scenario, and how that is shown.

use std::fmt;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::Source;
use super::tree::Span;
use crate::model::Location;

/// Past this many, a list of problems only says how many more there are.
const MOST_SHOWN: usize = 20;
const LONGEST_MESSAGE: usize = 2000;

/// A mistake at a span of the tree, before that has been traced to a file and line.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Flaw {
    pub message: String,
    pub help: Option<String>,
    pub span: Option<Span>,
    /// The table has no such key, so the key may belong elsewhere.
    pub is_unknown_key: bool,
}

impl Flaw {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), help: None, span: None, is_unknown_key: false }
    }

    pub fn help(mut self, help: impl fmt::Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    /// The innermost span is given first, and stays.
    pub fn at(mut self, span: Span) -> Self {
        self.span.get_or_insert(span);
        self
    }

    /// `name` is not one of the `known` things of its sort, such as the fakes.
    pub fn unknown<'k>(sort: &str, name: &str, known: impl IntoIterator<Item = &'k str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let help = match closest(name, known.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if known.is_empty() => "this scenario has none".to_owned(),
            None => format!("use {}", one_of(known)),
        };
        Self::new(format!("unknown {sort} `{name}`")).help(help)
    }

    pub fn trace(self, sources: &[Arc<Source>]) -> Problem {
        Problem {
            message: self.message,
            help: self.help,
            location: (self.span.and_then(|span| span.locate(sources))).map(Box::new),
        }
    }
}

/// The known word that `word` is most likely a slip for.
pub(super) fn closest<'k>(word: &str, known: impl Iterator<Item = &'k str>) -> Option<&'k str> {
    let word: String = word.chars().take(100).flat_map(char::to_lowercase).collect();
    let distance = |known: &str| strsim::damerau_levenshtein(&word, &known.to_lowercase());
    known
        .filter(|known| known.len() <= 100)
        .map(|known| (distance(known), known))
        .filter(|(distance, _)| *distance <= word.len().max(3) / 3)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, known)| known)
}

/// "`a`, `b` or `c`"
pub(super) fn one_of<'w>(words: impl IntoIterator<Item = &'w str>) -> String {
    let words: Vec<_> = words.into_iter().map(|word| format!("`{word}`")).collect();
    match words.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => words.concat(),
    }
}

/// Displayed as a diagnostic with its own heading and snippet; in colour with `{:#}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub message: String,
    pub help: Option<String>,
    pub location: Option<Box<Location>>,
}

impl Problem {
    pub(super) fn new(message: String) -> Self {
        Self { message, help: None, location: None }
    }

    pub(super) fn help(mut self, help: impl fmt::Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    pub(super) fn at(mut self, location: Location) -> Self {
        self.location = Some(Box::new(location));
        self
    }
}

impl std::error::Error for Problem {}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut group = Group::with_title(Level::ERROR.primary_title(printable(&self.message)));
        if let Some(location) = &self.location {
            let text = printable(&location.text);
            let offset = |column: usize| {
                let found = text.char_indices().nth(column.saturating_sub(1));
                found.map_or(text.len(), |(offset, _)| offset)
            };
            let marked = offset(location.column)..offset(location.end_column);
            group = group.element(
                Snippet::source(text)
                    .path(printable(&location.file))
                    .line_start(location.line)
                    .annotation(AnnotationKind::Primary.span(marked)),
            );
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(printable(help)));
        }
        let renderer = match f.alternate() {
            true => Renderer::styled(),
            false => Renderer::plain(),
        };
        f.write_str(&renderer.render(&[group]))
    }
}

/// One character for each, so that columns stay true.
fn printable(text: &str) -> String {
    let shown = |c: char| match c {
        '\t' | '\n' => ' ',
        c if c.is_control() => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().take(LONGEST_MESSAGE).map(shown).collect()
}

/// The first problem of each file that has one. Displayed as [`Problem`] is.
#[derive(Clone, Debug)]
pub struct Problems(pub Vec<Problem>);

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}

impl std::error::Error for Problems {}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, problem) in self.0.iter().take(MOST_SHOWN).enumerate() {
            if index > 0 {
                f.write_str("\n\n")?;
            }
            problem.fmt(f)?;
        }
        match self.0.len().saturating_sub(MOST_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\n\nand {more} more"),
        }
    }
}
