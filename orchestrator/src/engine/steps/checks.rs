//! The verbs that only look: `requests`, `processes`, `file` and `sql`.

use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

use super::body_diff::body_diff;
use super::capture::{Values, values};
use super::expect::unmet;
use super::{Pace, Steps};
use crate::model::{
    Captures, Check, Count, ProcessState, ProcessesCheck, RequestsCheck, SqlCheck, Step,
};
use crate::model::{ScopeId, Unmet};
use crate::process::command_of;
use crate::sandbox::{Cell, Errand, Result, split_at_nuls};

pub(super) const MOST_NAMED: usize = 10;

/// What one look came to: the captured values, or what did not hold.
pub(super) type Look = std::result::Result<Values, Vec<Unmet>>;

pub(super) fn subject(check: &Check) -> String {
    match check {
        Check::Requests(check) => check.fake.clone(),
        Check::Processes(check) => check.command.to_string(),
        Check::File(check) => check.path.display().to_string(),
        Check::Sql(check) => check.db.display().to_string(),
    }
}

impl Steps {
    pub(super) async fn check(
        &self,
        step: &Step,
        check: &Check,
        captures: &Captures,
        limit: Option<Duration>,
    ) -> Result<()> {
        let (began, mut pace) = (self.machinery.clock.now(), Pace::new());
        loop {
            let is_last_look = self.machinery.clock.now() - began >= limit.unwrap_or_default();
            let look = match check {
                Check::Requests(check) => {
                    self.requests(check, captures, is_last_look).map_err(|it| vec![it])
                }
                Check::Processes(check) => match self.processes(check).await? {
                    unmets if unmets.is_empty() => Ok(Values::new()),
                    unmets => Err(unmets),
                },
                Check::File(check) => self.file(check, captures).await?,
                Check::Sql(check) => self.sql(check, captures).await?,
            };
            match look {
                Ok(values) => {
                    self.set_vars(step.index, values);
                    return Ok(());
                }
                Err(unmets) if is_last_look => {
                    for unmet in unmets {
                        self.fail(step.index, &subject(check), unmet, None);
                    }
                    return Ok(());
                }
                Err(unmets) => *self.awaited.lock() = unmets.into_iter().next(),
            }
            let clock = &self.machinery.clock;
            let left = limit.map(|limit| limit.saturating_sub(clock.now() - began));
            clock.within(left, pace.pause(clock)).await;
        }
    }

    fn requests(
        &self,
        check: &RequestsCheck,
        captures: &Captures,
        with_diff: bool,
    ) -> std::result::Result<Values, Unmet> {
        let requests = self
            .machinery
            .world
            .check_requests(self.scope(), check, !captures.is_empty())
            .map_err(|mut unmet| {
                if let Some(bodies) = unmet.compared.take().filter(|_| with_diff) {
                    unmet.actual += &format!("\n{}", body_diff(&bodies, self.journal.masker()));
                }
                unmet
            })?;
        let first_request = || match requests.first() {
            Some(it) => {
                format!("{} {}\n{}\n{}", it.method, it.target(), it.header_lines(), it.text())
            }
            None => "no request".to_owned(),
        };
        values(
            captures,
            |capture| requests.iter().find_map(|it| capture.in_request(it)),
            first_request,
        )
    }

    async fn processes(&self, check: &ProcessesCheck) -> Result<Vec<Unmet>> {
        let Some(found) = self.matching_processes(check).await? else {
            let reason = if self.machinery.processes.are_traced() {
                "there were too many to remember"
            } else {
                "`trace = false` keeps none"
            };
            return Ok(vec![Unmet::new("processes", "a record of the processes", reason)]);
        };
        let mut unmets = Vec::new();
        let count = check.count.unwrap_or(Count { min: 1, max: None });
        if !count.accepts(found.len()) {
            let names: String =
                found.iter().take(MOST_NAMED).map(|(command, _)| format!("{command}\n")).collect();
            let key = if check.count.is_some() { "count" } else { "processes" };
            unmets.push(Unmet::new(key, count, found.len()).noting(names));
        }
        if let Some(matcher) = &check.env {
            let lines = |env: &Bytes| {
                split_at_nuls(env).into_iter().map(|line| line + "\n").collect::<String>()
            };
            unmets.extend(found.iter().find_map(|(_, env)| unmet("env", matcher, &lines(env))));
        }
        Ok(unmets)
    }

    /// The command line and environment of each, or `None` if they are not all known.
    async fn matching_processes(
        &self,
        check: &ProcessesCheck,
    ) -> Result<Option<Vec<(String, Bytes)>>> {
        let is_present = matches!(check.state, Some(ProcessState::Alive | ProcessState::Zombie));
        // Also for the history: the answer comes after all that the trace has seen so far.
        let mut census = self.machinery.sandbox.census().await?;
        // The root scope is the whole sandbox.
        census.retain(|it| {
            self.scope() == ScopeId::ROOT || it.step.is_some_and(|it| it.scope == self.scope())
        });
        census.retain(|process| process.zombie == (check.state == Some(ProcessState::Zombie)));
        Ok(self.machinery.processes.read(|table| {
            let Some(history) = table.history(self.scope()) else {
                let commands =
                    census.iter().map(command_of).filter(|command| check.command.is_match(command));
                return (is_present && check.env.is_none())
                    .then(|| commands.map(|command| (command, Bytes::new())).collect());
            };
            let lives = history.lives()?;
            if is_present {
                // A process is found by what it was started as, and by a title that it set since.
                let found = census.iter().filter_map(|process| {
                    let program = history.latest_program(process.pid);
                    let mut names = program
                        .map(|program| program.command.to_string())
                        .into_iter()
                        .chain([command_of(process)]);
                    Some((
                        names.find(|name| check.command.is_match(name))?,
                        program.map(|program| program.env.clone()).unwrap_or_default(),
                    ))
                });
                return Some(found.collect());
            }
            let lives = lives.iter().filter(|life| check.state.is_none() || life.exited);
            let programs = lives.filter_map(|life| {
                life.programs.iter().rfind(|program| check.command.is_match(&program.command))
            });
            Some(
                programs
                    .map(|program| (program.command.to_string(), program.env.clone()))
                    .collect(),
            )
        }))
    }

    async fn sql(&self, check: &SqlCheck, captures: &Captures) -> Result<Look> {
        let query = Errand::Query { db: check.db.clone(), sql: check.query.clone() };
        let rows = match self.machinery.sandbox.errand::<Vec<Cell>>(query).await? {
            Ok(rows) => rows,
            Err(problem) => return Ok(Err(vec![Unmet::new("sql", "the query to run", problem)])),
        };
        let same_row = |(actual, expected): (&Vec<Cell>, &Vec<Value>)| {
            actual.len() == expected.len() && actual.iter().zip(expected).all(same_cell)
        };
        let other_rows = check.rows.as_ref().filter(|expected| {
            rows.len() != expected.len() || !rows.iter().zip(*expected).all(same_row)
        });
        let actual: Value = rows
            .into_iter()
            .map(|row| row.into_iter().map(cell_to_json).collect::<Value>())
            .collect();
        let actual = actual.to_string();
        let values = match other_rows {
            Some(expected) => Err(Unmet::new("rows", Value::from(expected.clone()), actual)),
            None => values(captures, |capture| capture.in_text(&actual), || actual.clone()),
        };
        Ok(values.map_err(|unmet| vec![unmet]))
    }
}

/// SQLite has no booleans, and stores 2.0 as 2 where it can.
fn same_cell(cells: (&Cell, &Value)) -> bool {
    match cells {
        (Cell::Text(actual), Value::String(expected)) => actual == expected,
        (Cell::Integer(actual), Value::Bool(expected)) => *actual == i64::from(*expected),
        (Cell::Integer(actual), Value::Number(expected)) if expected.is_f64() => {
            expected.as_f64() == Some(*actual as f64)
        }
        (Cell::Integer(actual), Value::Number(expected)) => expected.as_i64() == Some(*actual),
        (Cell::Real(actual), Value::Number(expected)) => expected.as_f64() == Some(*actual),
        _ => false,
    }
}

pub fn cell_to_json(cell: Cell) -> Value {
    match cell {
        Cell::Null => Value::Null,
        Cell::Integer(number) => number.into(),
        Cell::Real(number) => number.into(),
        Cell::Text(text) => text.into(),
    }
}
