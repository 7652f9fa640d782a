//! `summary.json`.
//!
//! This is a stored format. A key that is added later needs a default, and none may change its
//! meaning: every release opens the run under `tests/e2e/results/stored/`.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::audit::{Status, Verdict};
use crate::exit::Exit;
use crate::provenance::WhatRan;
use crate::review::Review;

pub(super) const SCHEMA: &str = "backlot.run.v1";

/// The results of one run of backlot. Readers ignore keys that they do not know.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    #[schemars(extend("const" = SCHEMA))]
    pub schema: String,
    pub id: String,
    pub seed: u64,
    /// In RFC 3339 form.
    #[schemars(with = "String")]
    pub started: jiff::Timestamp,
    pub duration_ms: u64,
    /// The signal that stopped the run, such as `SIGINT`.
    pub interrupted: Option<String>,
    /// The two numbers of `--partition M/N`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<(usize, usize)>,
    pub totals: Totals,
    /// The scenarios whose repetitions did not all end alike.
    pub flaky: Vec<Flaky>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep: Option<Grid>,
    /// What `backlot review` found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<Review>,
    /// By name, then by repetition.
    pub scenarios: Vec<ScenarioResult>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ScenarioResult {
    pub name: String,
    /// From the folder in which backlot was started.
    pub file: String,
    pub description: Option<String>,
    /// From 1, with `--repeat`.
    pub repetition: Option<u32>,
    pub seed: u64,
    #[serde(flatten)]
    pub verdict: Verdict,
    /// A shell command that runs it again with the same seed.
    pub rerun: Option<String>,
    /// The folder beside the summary that holds its `evidence/` and `private/`.
    pub folder: Option<String>,
    /// Files that were asked for and could not be copied out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files_left_out: Vec<LeftOut>,
    pub what_ran: WhatRan,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeftOut {
    pub path: String,
    pub reason: String,
}

/// How many scenarios ended with each status. `not_run` includes those that a stopped run never
/// reached, whether or not they are listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    pub passed: usize,
    pub failed: usize,
    pub known: usize,
    pub fixed: usize,
    pub not_run: usize,
    pub error: usize,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Flaky {
    pub name: String,
    /// The repetitions that ran.
    pub runs: usize,
    /// Those of them that were `failed`, `fixed` or `error`.
    pub failures: usize,
}

/// What `backlot sweep` tried: each fault at each point.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Grid {
    pub faults: Vec<String>,
    /// Those at which something was tried.
    pub points: Vec<GridRow>,
    /// The largest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<NotTried>,
}

/// The faulted runs that a sweep left out of one group of points that are alike.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NotTried {
    pub points: String,
    pub runs: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GridRow {
    pub point: String,
    /// One for each of `faults`; null where it does not fit or belongs to another partition.
    pub cells: Vec<Option<GridCell>>,
    /// The rows of all partitions sort by this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<(usize, u64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GridCell {
    pub outcome: String,
    pub defect: bool,
    /// The name of the scenario that tried it.
    pub scenario: Option<String>,
    /// How much longer than without the fault the program waited, from 2 s on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waited_ms: Option<u64>,
    /// Equal for the defects that count as one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

impl GridCell {
    /// The outcome, and the wait if there was one.
    pub fn in_words(&self) -> String {
        match self.waited_ms {
            Some(ms) => format!("{} {}", self.outcome, roughly(ms)),
            None => self.outcome.clone(),
        }
    }
}

/// To the nearest second, or from two minutes on to the nearest minute.
pub fn roughly(ms: u64) -> String {
    match ms.saturating_add(500) / 1000 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds => format!("{}m", (seconds + 30) / 60),
    }
}

/// The JSON Schema of `summary.json`.
pub fn json_schema() -> serde_json::Value {
    schemars::schema_for!(Summary).to_value()
}

/// The order in which a reader needs them.
pub(super) const WORST_FIRST: [Status; 6] =
    [Status::Error, Status::Failed, Status::Fixed, Status::NotRun, Status::Known, Status::Passed];

pub(super) fn is_failure(status: Status) -> bool {
    matches!(status, Status::Failed | Status::Fixed | Status::Error)
}

impl Summary {
    pub(super) fn new(id: String, seed: u64) -> Self {
        Self {
            schema: SCHEMA.into(),
            id,
            seed,
            started: jiff::Timestamp::now(),
            duration_ms: 0,
            interrupted: None,
            partition: None,
            totals: Totals::default(),
            flaky: Vec::new(),
            sweep: None,
            review: None,
            scenarios: Vec::new(),
        }
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *out, self)?;
        writeln!(out)
    }

    /// Orders and counts the scenarios, of which `selected` were meant to run.
    pub(super) fn settle(&mut self, selected: usize) {
        self.scenarios.sort_by(|left, right| left.key().cmp(&right.key()));
        self.totals =
            Totals { not_run: selected.saturating_sub(self.scenarios.len()), ..Totals::default() };
        for scenario in &self.scenarios {
            self.totals.count(scenario.verdict.status);
        }
        self.flaky = self
            .scenarios
            .chunk_by(|left, right| left.name == right.name)
            .filter_map(Flaky::among)
            .collect();
    }

    pub(super) fn worst_first(&self) -> impl Iterator<Item = &ScenarioResult> {
        let having = |status| {
            self.scenarios.iter().filter(move |scenario| scenario.verdict.status == status)
        };
        WORST_FIRST.into_iter().flat_map(having)
    }

    pub(super) fn failures(&self) -> impl Iterator<Item = &ScenarioResult> {
        self.worst_first().take_while(|scenario| is_failure(scenario.verdict.status))
    }

    /// How many were selected and are not listed.
    pub(super) fn never_reached(&self) -> usize {
        self.totals.all().saturating_sub(self.scenarios.len())
    }
}

impl ScenarioResult {
    pub(super) fn key(&self) -> (&str, Option<u32>) {
        (&self.name, self.repetition)
    }

    /// Tells it from every other result of the run.
    pub(super) fn title(&self) -> String {
        match self.repetition {
            Some(number) => format!("{} (repetition {number})", self.name),
            None => self.name.clone(),
        }
    }
}

impl Flaky {
    fn among(repetitions: &[ScenarioResult]) -> Option<Self> {
        let statuses = repetitions.iter().map(|result| result.verdict.status);
        let ran = statuses.filter(|status| *status != Status::NotRun);
        let (runs, failures) =
            (ran.clone().count(), ran.filter(|status| is_failure(*status)).count());
        let name = &repetitions.first()?.name;
        (0 < failures && failures < runs).then(|| Self { name: name.clone(), runs, failures })
    }
}

impl Totals {
    pub fn exit(&self, allow_not_run: bool) -> Exit {
        if self.error > 0 {
            Exit::Engine
        } else if self.failed > 0 || self.fixed > 0 {
            Exit::Failed
        } else if self.not_run > 0 && !allow_not_run {
            Exit::NotRun
        } else {
            Exit::Passed
        }
    }

    pub fn all(&self) -> usize {
        self.by_status().map(|(_, count)| count).fold(0, usize::saturating_add)
    }

    /// Worst first, without those that no scenario has.
    pub(super) fn by_status(mut self) -> impl Iterator<Item = (Status, usize)> {
        WORST_FIRST
            .into_iter()
            .map(move |status| (status, *self.slot(status)))
            .filter(|(_, count)| *count > 0)
    }

    pub(super) fn count(&mut self, status: Status) {
        *self.slot(status) += 1;
    }

    fn slot(&mut self, status: Status) -> &mut usize {
        match status {
            Status::Passed => &mut self.passed,
            Status::Failed => &mut self.failed,
            Status::Known => &mut self.known,
            Status::Fixed => &mut self.fixed,
            Status::NotRun => &mut self.not_run,
            Status::Error => &mut self.error,
        }
    }
}
