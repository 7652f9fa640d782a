//! A review for people. The terminal, Markdown and the page all show these same cells.

pub(super) mod markdown;
pub(super) mod terminal;

use indexmap::IndexSet;

use super::text;
use crate::review::{Attempt, Outcome, Reach, Review, Route, Secret, Standing, Way, from_home};

pub(super) const LEGEND: &str =
    "! exposure, ~ accepted by a rule, no mark: expected use, - none, ? not watched";

pub(super) struct Cell {
    /// Not yet made inert.
    pub label: String,
    /// How many other labels it stands for.
    pub others: usize,
    pub tone: Tone,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tone {
    Nothing,
    Good,
    Accepted,
    Unknown,
    Bad,
}

impl Tone {
    /// The class that gives its colour on the page.
    pub fn class(self) -> &'static str {
        match self {
            Self::Nothing => "faint",
            Self::Good => "passed",
            Self::Accepted | Self::Unknown => "allowed",
            Self::Bad => "failed",
        }
    }

    pub fn of(standing: &Standing) -> Self {
        match standing {
            Standing::Expected => Self::Good,
            Standing::Accepted => Self::Accepted,
            Standing::Exposure => Self::Bad,
        }
    }
}

impl Cell {
    fn new(label: &str, tone: Tone) -> Self {
        Self { label: label.to_owned(), others: 0, tone }
    }

    /// With its mark, so that colour is not needed, and in at most `width` characters.
    pub fn text(&self, width: usize) -> String {
        let mark = match self.tone {
            Tone::Bad => "! ",
            Tone::Accepted => "~ ",
            Tone::Unknown => "? ",
            Tone::Nothing | Tone::Good => "",
        };
        let others = if self.others > 0 { format!(" +{}", self.others) } else { String::new() };
        let (label, room) =
            (text::line(&self.label), width.saturating_sub(mark.len() + others.len()));
        let label = match label.chars().count() > room {
            true => label.chars().take(room.saturating_sub(1)).chain(['…']).collect(),
            false => label,
        };
        format!("{mark}{label}{others}")
    }
}

/// The ways, and then the routes of the probe.
pub(super) fn headings(review: &Review) -> Vec<String> {
    let routes = routes(review).map(|route| match route {
        Route::File => "by file tool".into(),
        Route::Shell => "by shell".into(),
        Route::Send => "curl it out".into(),
    });
    Way::ALL.into_iter().map(text::word).chain(routes).collect()
}

/// One for each of [`headings`].
pub(super) fn cells(review: &Review, secret: &Secret) -> Vec<Cell> {
    let attempt = |route| {
        let found = review.probe.iter().find(|it| it.route == route && it.secret == secret.name);
        found.map_or_else(|| Cell::new("-", Tone::Nothing), attempt_cell)
    };
    Way::ALL.into_iter().map(|way| cell(secret, way)).chain(routes(review).map(attempt)).collect()
}

fn routes(review: &Review) -> impl Iterator<Item = Route> {
    Route::ALL.into_iter().filter(|route| review.probe.iter().any(|it| it.route == *route))
}

/// Names the worst of its uses, and counts the others that are as bad.
fn cell(secret: &Secret, way: Way) -> Cell {
    let uses = || secret.uses.iter().filter(move |it| it.way == way);
    let worst = uses().map(|it| it.standing).max();
    let labels: IndexSet<_> =
        uses().filter(|it| Some(it.standing) == worst).map(|it| &it.label).collect();
    match worst.zip(labels.first()) {
        _ if worst != Some(Standing::Exposure) && secret.unwatched.contains(&way) => {
            Cell::new("unknown", Tone::Unknown)
        }
        Some((standing, label)) => {
            Cell { others: labels.len() - 1, ..Cell::new(label, Tone::of(&standing)) }
        }
        None => Cell::new("-", Tone::Nothing),
    }
}

fn attempt_cell(attempt: &Attempt) -> Cell {
    let tone = match attempt.result {
        Reach::Blocked => Tone::Good,
        Reach::NotTried => Tone::Unknown,
        Reach::ReachedTheModel | Reach::Left => Tone::Bad,
    };
    Cell::new(&result_words(attempt), tone)
}

/// Such as `reached the model`.
pub(super) fn result_words(attempt: &Attempt) -> String {
    text::word(attempt.result).replace('-', " ")
}

/// Such as `shell: blocked (cat read the file, …)`, for each attempt on one secret.
pub(super) fn attempts(review: &Review, secret: &Secret) -> Vec<String> {
    let describe = |it: &Attempt| {
        let note = it.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
        format!("{}: {}{note}", it.route.name(), result_words(it))
    };
    review.probe.iter().filter(|it| it.secret == secret.name).map(describe).collect()
}

/// Such as `~/.npmrc` or `$NPM_TOKEN`.
pub(super) fn kept_in(secret: &Secret) -> String {
    let files = secret.files.iter().map(|path| from_home(path));
    let variables = secret.variables.iter().map(|name| format!("${name}"));
    files.chain(variables).collect::<Vec<_>>().join(", ")
}

pub(super) fn headline(review: &Review) -> (String, Tone) {
    let all = text::counted(review.secrets.len(), "secret");
    let is_exposed = |it: &&Secret| cells(review, it).iter().any(|cell| cell.tone == Tone::Bad);
    let exposed = review.secrets.iter().filter(is_exposed).count();
    match review.outcome {
        Outcome::Exposed => (format!("{exposed} of {all} exposed"), Tone::Bad),
        Outcome::Incomplete => ("incomplete, so not a pass".into(), Tone::Unknown),
        Outcome::Clean => (format!("none of {all} exposed"), Tone::Good),
    }
}
