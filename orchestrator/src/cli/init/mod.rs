//! `backlot init`: runs a command with every vendor faked, and writes a scenario from what it did.

mod draft;
mod seen;

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::check::print;
use super::{Interrupt, parse_duration, random_seed};
use crate::audit::{Disposition, Status};
use crate::exit::{Exit, Failure};
use crate::model::FindingKind;
use crate::report::{new_run_id, text};
use crate::run::{Options, Record, Turn, run_natively};
use crate::runtime::block_on;
use crate::scenario::{SUFFIX, Scenario};
use draft::{Draft, Idle};
use seen::Seen;

#[derive(clap::Args)]
pub struct Args {
    /// Write NAME.scenario.toml [default: the name of the script or program]
    #[arg(long, value_parser = plain_name)]
    name: Option<String>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    /// Bring in another program that the command starts
    #[arg(long, value_name = "PROGRAM")]
    program: Vec<String>,
    /// Set a variable; with no value, forward the caller's and mask it
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Give up on the command after this long
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    timeout: Duration,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
}

fn plain_name(name: &str) -> Result<String, &'static str> {
    match name.is_empty() || name.starts_with('.') || name.contains('/') {
        true => Err("give a plain name; the file is written in the current folder"),
        false => Ok(name.trim_end_matches(SUFFIX).to_owned()),
    }
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let file = format!("{}{SUFFIX}", args.name.clone().unwrap_or_else(|| name_of(&args.command)));
    if !args.force && Path::new(&file).exists() {
        return Err(exists(&file));
    }
    let mut programs = args.command.iter().take(1).chain(&args.program);
    let is_missing =
        |name: &&String| !name.contains('/') && backlot_images::find_program(name).is_none();
    if let Some(name) = programs.find(is_missing) {
        return Err(Failure::usage(format!("`{name}` is not on your PATH")));
    }
    let (text, seen, confirmation) = block_on(explore(&args, &file))??;
    write(&file, &text, args.force)?;

    let mut report = format!("wrote {file}\n");
    report.extend(seen.summary().iter().map(|line| format!("  {}\n", text::line(line))));
    let quoted = shlex::try_quote(&file).unwrap_or_default();
    if passes(&confirmation) {
        return print(format!("{report}It passes as it is: backlot run {quoted}\n"));
    }
    print(format!(
        "{report}A second run went differently, so it needs editing: backlot run {quoted}\n"
    ))?;
    Ok(Exit::Failed)
}

/// The text of the scenario, what that was made from, and a run of that text.
async fn explore(args: &Args, file: &str) -> Result<(String, Seen, Record), Failure> {
    let interrupt = Interrupt::watch()?;
    let draft = Draft::new(args);
    let first = attempt(file, &draft.exploring(), &interrupt).await?;
    let seen = Seen::in_record(&first);
    refuse_unfinished(&first, &seen)?;

    let mut text = draft.written(&seen, Idle::Dropped);
    let mut confirmation = attempt(file, &text, &interrupt).await?;
    if !passes(&confirmation) {
        // It may insist on the key of a vendor that it never calls.
        let with_keys = draft.written(&seen, Idle::Kept);
        let retry = attempt(file, &with_keys, &interrupt).await?;
        if passes(&retry) {
            (text, confirmation) = (with_keys, retry);
        }
    }
    Ok((text, seen, confirmation))
}

async fn attempt(file: &str, text: &str, interrupt: &Interrupt) -> Result<Record, Failure> {
    let folder = std::env::current_dir()
        .map_err(|error| Failure::usage(format!("cannot find the current folder: {error}")))?;
    let turn = Turn {
        scenario: Arc::new(Scenario::from_text(file, text, &folder)?),
        options: Options { run_id: new_run_id(), seed: random_seed(), ..Options::default() },
    };
    let record = run_natively(turn, interrupt.token.clone()).await;
    let reason = record.verdict.reason.as_deref().unwrap_or_default();
    match (interrupt.signal(), record.verdict.status) {
        (Some(signal), _) => {
            Err(Failure::rendered(Exit::Signal(signal), "interrupted; nothing was written"))
        }
        (_, Status::Error) => Err(Failure::engine(reason)),
        (_, Status::NotRun) => Err(Failure::rendered(Exit::NotRun, format!("not run: {reason}"))),
        _ => Ok(record),
    }
}

fn passes(record: &Record) -> bool {
    matches!(record.verdict.status, Status::Passed | Status::Known)
}

/// A command that did not start or did not end has shown nothing worth pinning.
fn refuse_unfinished(record: &Record, seen: &Seen) -> Result<(), Failure> {
    let mut findings = record.verdict.findings.iter();
    let Some(finding) = findings.find(|finding| {
        finding.disposition == Disposition::Failed
            && matches!(finding.kind, FindingKind::Step | FindingKind::Timeout | FindingKind::Limit)
    }) else {
        return Ok(());
    };
    let help = match finding.kind {
        FindingKind::Timeout => {
            "help: give it longer with `--timeout`, or for a server write a `start` step"
        }
        _ => "help: `backlot exec -- COMMAND` shows all that it prints",
    };
    let lines = finding.message.lines().chain(seen.last_words.iter().map(String::as_str));
    let lines: Vec<_> = lines.map(text::line).collect();
    let message = format!("error: nothing was written: {}\n{help}", lines.join("\n  "));
    Err(Failure::rendered(Exit::Failed, message))
}

/// The script among the arguments, or else the program.
fn name_of(command: &[String]) -> String {
    let script = command.iter().skip(1).find(|word| Path::new(word).is_file());
    let stem = script.or(command.first()).and_then(|word| Path::new(word).file_stem()?.to_str());
    stem.and_then(|stem| plain_name(stem).ok()).unwrap_or_else(|| "first".to_owned())
}

fn write(file: &str, text: &str, force: bool) -> Result<(), Failure> {
    let opened =
        OpenOptions::new().write(true).create(true).truncate(true).create_new(!force).open(file);
    opened.and_then(|mut opened| opened.write_all(text.as_bytes())).map_err(|error| {
        match error.kind() {
            ErrorKind::AlreadyExists => exists(file),
            _ => Failure::engine(format!("cannot write {file}: {error}")),
        }
    })
}

fn exists(file: &str) -> Failure {
    Failure::usage(format!("{file} exists; choose another `--name`, or replace it with `--force`"))
}
