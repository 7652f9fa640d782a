//! The verbs that only look: `requests`, `processes`, `file` and `sql`.

use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;
use tokio::time::Instant;

use super::expect::unmet;
use super::{Pace, Steps, Unmet};
use crate::run::process::command_of;
use crate::sandbox::{Cell, Errand, FileState, Result, split_at_nuls};
use crate::scenario::{
    Check, Count, FileCheck, ProcessState, ProcessesCheck, RequestsCheck, SqlCheck, Step,
};

const LARGEST_FILE: u64 = 32 << 20;
const MOST_NAMED: usize = 10;

pub(super) fn subject(check: &Check) -> String {
    match check {
        Check::Requests(check) => check.fake.clone(),
        Check::Processes(check) => check.command.to_string(),
        Check::File(check) => check.path.display().to_string(),
        Check::Sql(check) => check.db.display().to_string(),
    }
}

impl Steps<'_> {
    pub(super) async fn check(
        &self,
        step: &Step,
        check: &Check,
        limit: Option<Duration>,
    ) -> Result<()> {
        let (began, mut pace) = (Instant::now(), Pace::new());
        loop {
            let is_last_look = began.elapsed() >= limit.unwrap_or_default();
            let unmet = match check {
                Check::Requests(check) => self.requests(check).into_iter().collect(),
                Check::Processes(check) => self.processes(check).await?,
                Check::File(check) => self.file(check).await?,
                Check::Sql(check) => self.sql(check).await?.into_iter().collect(),
            };
            if unmet.is_empty() || is_last_look {
                unmet
                    .into_iter()
                    .for_each(|unmet| self.fail(step.index, &subject(check), unmet, None));
                return Ok(());
            }
            pace.pause().await;
        }
    }

    fn requests(&self, check: &RequestsCheck) -> Option<Unmet> {
        self.world.check_requests(check).err().map(|failed| {
            Unmet::new(failed.key, failed.expected, failed.actual).noting(failed.notes)
        })
    }

    async fn processes(&self, check: &ProcessesCheck) -> Result<Vec<Unmet>> {
        let Some(found) = self.matching_processes(check).await? else {
            let reason = if self.stage.plan().sandbox.trace {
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
        let mut census = self.stage.sandbox.census().await?;
        census.retain(|process| process.zombie == (check.state == Some(ProcessState::Zombie)));
        Ok(self.stage.processes.read(|table| {
            let Some(history) = &table.history else {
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
                life.programs.iter().rfind(|program| check.command.is_match(&*program.command))
            });
            Some(
                programs
                    .map(|program| (program.command.to_string(), program.env.clone()))
                    .collect(),
            )
        }))
    }

    async fn file(&self, check: &FileCheck) -> Result<Vec<Unmet>> {
        let read_limit = if check.content.is_some() { LARGEST_FILE } else { 0 };
        let found = self
            .stage
            .sandbox
            .errand::<FileState>(Errand::Inspect { path: check.path.clone(), read_limit })
            .await?;
        let file = match (found.map(|mut found| found.pop()), check.exists) {
            (Ok(Some(file)), true) => file,
            (Ok(None), false) => return Ok(Vec::new()),
            (Ok(Some(_)), false) => {
                return Ok(vec![Unmet::new("exists", "nothing at this path", "something there")]);
            }
            (Ok(None), true) => {
                return Ok(vec![Unmet::new("exists", "a file", "nothing at this path")]);
            }
            (Err(problem), _) => {
                return Ok(vec![Unmet::new("file", "a path that can be read", problem)]);
            }
        };
        let mode = |key, expected: Option<u32>, actual: Option<u32>| {
            let expected = expected.filter(|&expected| Some(expected) != actual)?;
            let actual = actual.map_or_else(
                || "a file that no step created".into(),
                |actual| format!("{actual:04o}"),
            );
            Some(Unmet::new(key, format!("{expected:04o}"), actual))
        };
        let content = check.content.as_ref().and_then(|matcher| match &file.content {
            Some(content) => unmet("content", matcher, &String::from_utf8_lossy(content)),
            None if file.is_regular => Some(Unmet::new(
                "content",
                format!("at most {} MiB", LARGEST_FILE >> 20),
                format!("{} bytes", file.size),
            )),
            None => Some(Unmet::new(
                "content",
                "a regular file",
                "a folder, a special file or a broken link",
            )),
        });
        let created_mode = mode(
            "created_mode",
            check.created_mode,
            self.watchers.storage.created_mode(&check.path),
        );
        Ok([mode("mode", check.mode, Some(file.mode)), created_mode, content]
            .into_iter()
            .flatten()
            .collect())
    }

    async fn sql(&self, check: &SqlCheck) -> Result<Option<Unmet>> {
        let rows = match self
            .stage
            .sandbox
            .errand::<Vec<Cell>>(Errand::Query { db: check.db.clone(), sql: check.query.clone() })
            .await?
        {
            Ok(rows) => rows,
            Err(problem) => return Ok(Some(Unmet::new("sql", "the query to run", problem))),
        };
        let same_row = |(actual, expected): (&Vec<Cell>, &Vec<Value>)| {
            actual.len() == expected.len() && actual.iter().zip(expected).all(same_cell)
        };
        if rows.len() == check.rows.len() && rows.iter().zip(&check.rows).all(same_row) {
            return Ok(None);
        }
        let actual: Value =
            rows.into_iter().map(|row| row.into_iter().map(to_json).collect::<Value>()).collect();
        Ok(Some(Unmet::new("rows", Value::from(check.rows.clone()), actual)))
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

fn to_json(cell: Cell) -> Value {
    match cell {
        Cell::Null => Value::Null,
        Cell::Integer(number) => number.into(),
        Cell::Real(number) => number.into(),
        Cell::Text(text) => text.into(),
    }
}
