//! Follows one run from its start to its end.

use std::path::{Path, PathBuf};
use std::time::Instant;

use nix::sys::signal::Signal;

use super::console::{self, Console};
use super::error::{Error, Result};
use super::folder::RunFolder;
use super::summary::{Grid, ScenarioResult, Summary, Totals};
use super::{artifacts, explain, github, review};
use crate::review::{Outcome, Review};
use crate::run::Record;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "results")]
pub struct Options {
    /// Write results to DIR, replacing an earlier run there [default: .backlot/runs/ID; none for exec]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub display: Display,
}

/// What is printed about each scenario.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[group(id = "display")]
pub struct Display {
    /// Print all that each step printed, not only the last lines of a failed one
    #[arg(long)]
    pub show_output: bool,
    /// Print where each credential went, permitted or not
    #[arg(long)]
    pub show_credentials: bool,
    /// Print nothing about scenarios that pass
    #[arg(short, long, conflicts_with_all = ["show_output", "show_credentials"])]
    pub quiet: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Run,
    /// Prints only findings, on stderr, and writes results only with `--out`.
    Exec,
    /// Writes results and prints nothing.
    Sweep,
    /// Writes results, and prints the review on stderr at the end.
    Review,
}

#[derive(Clone, Debug, Default)]
pub struct RunInfo {
    pub id: String,
    pub seed: u64,
    /// How many records to expect. Those that never come count as `not_run`.
    pub total: usize,
    pub mode: Mode,
    /// The arguments that a rerun needs besides the file, its filter and the seed.
    pub rerun_flags: Vec<String>,
    pub partition: Option<(usize, usize)>,
}

/// Such as `20260131-093000-5f2a9c`, in UTC.
pub fn new_run_id() -> String {
    format!("{}-{:06x}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), fastrand::u32(..1 << 24))
}

pub struct Reporter {
    info: RunInfo,
    display: Display,
    began: Instant,
    summary: Summary,
    folder: Option<RunFolder>,
    console: Console,
}

impl Reporter {
    pub fn begin(options: &Options, info: RunInfo) -> Result<Self> {
        let writes = info.mode != Mode::Exec || options.out.is_some();
        let folder =
            writes.then(|| RunFolder::create(options.out.as_deref(), &info.id)).transpose()?;
        let mut console = Console::new(options.display);
        if info.mode == Mode::Run {
            console.begin(info.total, info.seed);
        }
        let summary =
            Summary { partition: info.partition, ..Summary::new(info.id.clone(), info.seed) };
        Ok(Self { info, display: options.display, began: Instant::now(), summary, folder, console })
    }

    /// Where the results go.
    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_ref().map(RunFolder::path)
    }

    pub fn started(&mut self, name: &str) {
        self.console.started(name);
    }

    /// Writes the scenario's files and prints its result, which is kept even if the writing fails.
    pub fn finished(&mut self, record: Record) -> Result<()> {
        self.add(record, self.info.mode)
    }

    /// As [`Self::finished`], for a result that a client has shown already.
    pub fn store(&mut self, record: Record) -> Result<()> {
        self.add(record, Mode::Sweep)
    }

    fn add(&mut self, mut record: Record, mode: Mode) -> Result<()> {
        let mut inner = std::mem::take(&mut record.inner).into_iter();
        let inner_written = inner.try_for_each(|inner| self.store(inner.record));
        let output = artifacts::take_output(&mut record.journal);
        let casts = artifacts::take_casts(&mut record.journal);
        let (mut folder, mut files_left_out) = (None, Vec::new());
        let has_files = !record.journal.is_empty();
        let written = self.folder.as_mut().filter(|_| has_files).map_or(Ok(()), |run| {
            let name = folder.insert(run.claim(&record.name, record.repetition)?);
            files_left_out = artifacts::write(run, Path::new(name), &record, &output, &casts)?;
            Ok(())
        });
        let rerun = self.rerun_command(&record);
        let Record { name, file, description, repetition, seed, verdict, what_ran, .. } = record;
        let result = ScenarioResult {
            name,
            file,
            description,
            repetition,
            seed,
            verdict,
            rerun,
            folder,
            files_left_out,
            what_ran,
        };
        match mode {
            Mode::Run => self.console.finished(&result, &output),
            Mode::Exec => {
                console::print_to_stderr(&console::findings_only(&result, &output, self.display))
            }
            Mode::Review => {
                let printed = output.iter().filter(|_| self.display.show_output);
                let printed = printed.flat_map(|it| explain::output(&result.name, it, true));
                let rows =
                    result.verdict.credentials.iter().filter(|_| self.display.show_credentials);
                let lines: Vec<_> = printed.chain(rows.flat_map(explain::credential)).collect();
                console::print_to_stderr(&lines);
            }
            Mode::Sweep => {}
        }
        self.summary.scenarios.push(result);
        written.and(inner_written)
    }

    fn rerun_command(&self, record: &Record) -> Option<String> {
        if matches!(self.info.mode, Mode::Exec | Mode::Review) || record.file.is_empty() {
            return None;
        }
        let file =
            format!("{}{}", if record.file.starts_with('-') { "./" } else { "" }, record.file);
        let mut words = vec!["backlot".to_owned(), "run".into(), file];
        if self.info.mode == Mode::Run && record.name.ends_with(']') {
            words.extend(["--filter".into(), record.name.trim_start_matches('-').into()]);
        }
        words.extend(["--seed".into(), record.seed.to_string()]);
        shlex::try_join(words.iter().chain(&self.info.rerun_flags).map(String::as_str)).ok()
    }

    /// Puts a file beside the summary, and returns its path.
    pub fn add_file(&mut self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let folder =
            self.folder.as_mut().ok_or_else(|| Error::Refused(format!("{name} needs --out")))?;
        folder.write(Path::new(name), content.as_ref())?;
        Ok(folder.path().join(name))
    }

    pub fn set_sweep(&mut self, grid: Grid) {
        self.summary.sweep = Some(grid);
    }

    pub fn set_review(&mut self, review: Review) {
        self.summary.review = Some(review);
    }

    pub fn end(mut self, interrupted_by: Option<i32>) -> Result<Totals> {
        let name_of = |number| {
            Signal::try_from(number)
                .map_or_else(|_| format!("signal {number}"), |signal| signal.to_string())
        };
        self.summary.interrupted = interrupted_by.map(name_of);
        self.summary.duration_ms =
            u64::try_from(self.began.elapsed().as_millis()).unwrap_or(u64::MAX);
        self.summary.settle(self.info.total);
        self.console.clear_progress();

        let written = self.folder.as_ref().map_or(Ok(()), |folder| folder.finish(&self.summary));
        github::announce(&self.summary, self.info.mode);
        if self.info.mode == Mode::Run {
            console::print(&console::closing(&self.summary, self.folder()));
        }
        let is_worth_showing = |it: &&Review| !self.display.quiet || it.outcome != Outcome::Clean;
        if let Some(review) = self.summary.review.as_ref().filter(is_worth_showing) {
            console::print_to_stderr(&review::terminal::lines(review, self.folder()));
        }
        written.map(|()| self.summary.totals)
    }
}
