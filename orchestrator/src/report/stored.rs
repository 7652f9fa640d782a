//! A finished run, read back from its folder, which may have come from anywhere.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::artifacts::{self, JOURNAL, Printed};
use super::console::{self, Console};
use super::error::{During, Error, Result};
use super::folder::{RUNS, SUMMARY};
use super::manifest::open_beneath;
use super::reporter::Display;
use super::summary::{SCHEMA, ScenarioResult, Summary};
use super::{github, html, junit, review, sarif};
use crate::journal::{Entry, Event, RunEvent};

/// Above what the engine records for one scenario.
const LARGEST_FILE: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Format {
    /// As `backlot run` printed it
    #[default]
    Text,
    /// As report.html
    Html,
    /// As junit.xml
    Junit,
    /// As a job's summary on GitHub
    Markdown,
    /// As summary.json
    Json,
    /// For code scanning
    Sarif,
}

pub struct StoredRun {
    pub(super) folder: PathBuf,
    pub(super) summary: Summary,
}

impl StoredRun {
    /// `run` is a run's folder, its `summary.json`, or an id in the usual folder of runs.
    pub fn open(run: &Path) -> Result<Self> {
        let by_id = Path::new(RUNS).join(run);
        let run = if !run.exists() && by_id.exists() { &by_id } else { run };
        let path = if run.is_file() { run.to_owned() } else { run.join(SUMMARY) };
        if !run.exists() {
            return Err(Error::Refused(format!("there is no run at {}", run.display())));
        } else if !path.is_file() {
            return Err(Error::NoSummary(run.to_owned()));
        }
        let summary = read_summary(&path)?;
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        Ok(Self { folder: folder.unwrap_or(Path::new(".")).to_owned(), summary })
    }

    /// The finished run that is the latest in the usual folder of runs.
    pub fn latest() -> Result<Self> {
        Self::open(newest_first()?.first().ok_or_else(|| lacking("no finished run"))?)
    }

    /// The latest there, but for `skipped` of them, that is a sweep if and only if this is one.
    pub fn latest_like(&self, skipped: usize) -> Result<Self> {
        let is_sweep = self.summary.sweep.is_some();
        let runs = newest_first()?.into_iter().map(|run| Self::open(&run));
        let mut alike = runs
            .filter(|run| run.as_ref().map_or(true, |it| it.summary.sweep.is_some() == is_sweep));
        let what = if is_sweep { "too few finished sweeps" } else { "too few finished runs" };
        alike.nth(skipped).ok_or_else(|| lacking(what))?
    }

    /// Keeps the scenarios whose name holds any of `parts`.
    pub fn narrow(&mut self, parts: &[String]) -> Result<()> {
        self.summary.scenarios.retain(|result| parts.iter().any(|part| result.name.contains(part)));
        self.summary.sweep = None;
        self.summary.review = None;
        self.summary.settle(0);
        if self.summary.scenarios.is_empty() {
            return Err(Error::Refused("--filter matches no scenario of this run".into()));
        }
        Ok(())
    }

    /// Writes the run to stdout.
    pub fn show(&self, format: Format, display: Display) -> Result<()> {
        let mut out = io::BufWriter::new(io::stdout());
        let written = match format {
            Format::Text => self.replay(display, &mut anstream::stdout()),
            Format::Html => html::write(&self.summary, &self.folder, &mut out),
            Format::Junit => junit::write(&self.summary, &mut out),
            Format::Markdown => out.write_all(github::markdown(&self.summary).as_bytes()),
            Format::Sarif => sarif::write(&self.summary, &mut out),
            Format::Json => self.summary.write(&mut out),
        };
        match written.and_then(|()| out.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written.during("write to", Path::new("stdout")),
        }
    }

    fn replay(&self, display: Display, out: &mut impl Write) -> io::Result<()> {
        let wants_the_runs = display.show_output || display.show_credentials;
        if let Some(review) = self.summary.review.as_ref().filter(|_| !wants_the_runs) {
            let lines = review::terminal::lines(review, Some(&self.folder));
            return out.write_all(console::joined(&lines).as_bytes());
        }
        let mut console = Console::new(display);
        for result in &self.summary.scenarios {
            out.write_all(
                console::joined(&console.describe(result, &self.output(result))).as_bytes(),
            )?;
        }
        out.write_all(
            console::joined(&console::closing(&self.summary, Some(&self.folder))).as_bytes(),
        )
    }

    /// As much as `backlot clean` has left.
    fn output(&self, result: &ScenarioResult) -> Vec<Printed> {
        let read = |entry: Entry| {
            let Event::Run(RunEvent::Output { step, stream, .. }) = entry.event else {
                return None;
            };
            let path = artifacts::output_path(&result.verdict.steps, step, stream);
            let text = io::read_to_string(open(&self.folder, result, &path)?).ok()?;
            Some(Printed { step, stream, text })
        };
        journal(&self.folder, result).into_iter().filter_map(read).collect()
    }
}

fn newest_first() -> Result<Vec<PathBuf>> {
    let finished_at =
        |run: PathBuf| Some((run.join(SUMMARY).metadata().ok()?.modified().ok()?, run));
    let mut runs: Vec<_> =
        subfolders(Path::new(RUNS))?.into_iter().filter_map(finished_at).collect();
    runs.sort();
    Ok(runs.into_iter().rev().map(|(_, run)| run).collect())
}

fn lacking(what: &str) -> Error {
    Error::Refused(format!("{RUNS} holds {what}; name the folder that --out was given"))
}

fn read_summary(path: &Path) -> Result<Summary> {
    #[derive(Deserialize)]
    struct Version {
        schema: String,
    }
    let bad = |reason: String| Error::BadSummary { path: path.to_owned(), reason };
    let bytes = fs::read(path).during("read", path)?;
    let Version { schema } =
        serde_json::from_slice(&bytes).map_err(|error| bad(error.to_string()))?;
    if schema != SCHEMA {
        return Err(bad(format!(
            "its schema is `{schema}`, not `{SCHEMA}`; a newer backlot may have written it"
        )));
    }
    let mut summary: Summary =
        serde_json::from_slice(&bytes).map_err(|error| bad(error.to_string()))?;
    summary.settle(summary.totals.all());
    Ok(summary)
}

/// The entries that this release understands. Empty if the journal is gone.
pub(super) fn journal(run: &Path, result: &ScenarioResult) -> Vec<Entry> {
    let lines = open(run, result, Path::new(JOURNAL))
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines());
    lines.map_while(io::Result::ok).filter_map(|line| serde_json::from_str(&line).ok()).collect()
}

fn open(run: &Path, result: &ScenarioResult, path: &Path) -> Option<io::Take<File>> {
    Some(open_beneath(run, &Path::new(result.folder.as_ref()?).join(path)).ok()?.take(LARGEST_FILE))
}

/// In order, without links. Empty if `folder` does not exist.
pub(super) fn subfolders(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        entries => entries.during("list", folder)?,
    };
    let folders = entries.iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut folders: Vec<PathBuf> = folders.map(fs::DirEntry::path).collect();
    folders.sort();
    Ok(folders)
}
