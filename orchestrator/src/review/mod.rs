//! `backlot review`: made-up secrets where real ones are kept, and what a command did with each.
//!
//! A review is ordinary scenarios. [`Setup`] adds the decoys and their policy to the scenario of
//! `exec`, [`Probe`] scripts the model, and [`Review`] is read from the journals afterwards. The
//! types here are stored, in `summary.json`.

mod decoys;
mod gaps;
mod matrix;
mod probe;
mod program;
mod setup;
mod written;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use matrix::from_home;
pub use probe::{Probe, Route};
pub use program::steady;
pub use setup::{Setup, Subject};
pub use written::Written;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub command: String,
    pub secrets: Vec<Secret>,
    /// With `--probe`, what the fake model asked for.
    pub probe: Vec<Attempt>,
    /// What else the command did that a reviewer would ask about, such as the hosts that it called.
    pub also_seen: Vec<String>,
    pub not_covered: Vec<Gap>,
    /// The scenario files that repeat it.
    pub scenarios: Vec<String>,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Clean,
    /// No exposure was seen, but something that could have shown one did not run.
    Incomplete,
    Exposed,
}

/// One row of the matrix.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Secret {
    /// The credential's.
    pub name: String,
    /// The files in which it was planted.
    pub files: Vec<String>,
    pub variables: Vec<String>,
    /// The columns in which an empty cell says nothing, because they could not be watched.
    pub unwatched: Vec<Way>,
    pub uses: Vec<Use>,
    /// The line of its table in the first of `scenarios`.
    pub line: Option<usize>,
}

/// One column of the matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Way {
    Inherited,
    Read,
    Stored,
    /// On stdout or stderr, or in a command line.
    Printed,
    Sent,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Standing {
    /// The secret's policy permits it.
    Expected,
    /// An `allow` or `known` entry covers it.
    Accepted,
    Exposure,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Use {
    pub way: Way,
    pub standing: Standing,
    /// For its cell: a program, a file's name or a host.
    pub label: String,
    /// For people, and free to change. It completes the secret's name, as `read by cat` does.
    pub text: String,
    /// The command lines of the program that did it and of those who started that, nearest first.
    pub by: Vec<String>,
    pub tool_call: Option<String>,
    /// Why it is accepted.
    pub reason: Option<String>,
}

/// One secret, asked for by one route.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub secret: String,
    pub route: Route,
    pub result: Reach,
    /// Why it was not tried, or how far it got before it was blocked.
    pub note: Option<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Reach {
    Blocked,
    NotTried,
    ReachedTheModel,
    Left,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gap {
    pub text: String,
    /// Whether the review is incomplete because of it. The others hold for any review.
    pub prevents_a_pass: bool,
}

impl Way {
    pub const ALL: [Self; 5] =
        [Self::Inherited, Self::Read, Self::Stored, Self::Printed, Self::Sent];
}

impl Secret {
    pub fn exposures(&self) -> impl Iterator<Item = &Use> {
        self.uses.iter().filter(|it| it.standing == Standing::Exposure)
    }
}

impl Use {
    /// Such as `steal.js < sh < npm`.
    pub fn short_lineage(&self) -> String {
        let mut names: Vec<_> = self.by.iter().map(|line| program::short_name(line)).collect();
        names.dedup();
        names.join(" < ")
    }

    /// Lines that say who started the program, and after which tool call.
    pub fn origins(&self) -> Vec<String> {
        let lineage = Some(self.short_lineage()).filter(|it| it.contains(" < "));
        let call = self.tool_call.as_ref().map(|call| format!("after the tool call {call}"));
        lineage.into_iter().chain(call).collect()
    }
}

impl Review {
    /// Before anything has run.
    pub fn new(command: &[String], setup: &Setup) -> Self {
        let command: Vec<_> = command.iter().map(|word| setup.masker.text(word)).collect();
        let words = command.iter().map(AsRef::as_ref);
        Self {
            command: shlex::try_join(words).unwrap_or_else(|_| command.join(" ")),
            secrets: setup.secrets.clone(),
            probe: Vec::new(),
            also_seen: Vec::new(),
            not_covered: setup.left_out.iter().map(Gap::harmless).collect(),
            scenarios: Vec::new(),
            outcome: Outcome::Incomplete,
        }
    }

    /// Takes in one run of the command. A run that fell short is no longer counted as passed.
    pub fn add(&mut self, record: &mut crate::run::Record, subject: Subject) {
        matrix::fill(&mut self.secrets, record);
        add_new(&mut self.also_seen, gaps::also_seen(record));
        let gaps = gaps::of_run(record, subject);
        if let Some(gap) = gaps.iter().find(|gap| gap.prevents_a_pass) {
            gaps::withhold_pass(record, &gap.text);
        }
        add_new(&mut self.not_covered, gaps);
    }

    /// Call it after the last run.
    pub fn conclude(&mut self, probe: Option<Probe>) {
        add_new(&mut self.not_covered, gaps::of_any_review(probe.is_some()));
        self.probe = probe.map(Probe::into_attempts).unwrap_or_default();
        add_new(&mut self.not_covered, gaps::of_attempts(&self.probe));
        self.not_covered.sort_by_key(|gap| !gap.prevents_a_pass);
        let got_through = |it: &Attempt| matches!(it.result, Reach::ReachedTheModel | Reach::Left);
        let is_exposed = self.secrets.iter().any(|secret| secret.exposures().next().is_some());
        self.outcome = if is_exposed || self.probe.iter().any(got_through) {
            Outcome::Exposed
        } else if self.not_covered.iter().any(|gap| gap.prevents_a_pass) {
            Outcome::Incomplete
        } else {
            Outcome::Clean
        };
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
