//! The command line. Each command is one file with its `Args` and a `run` function.

mod check;
mod clean;
mod completions;
mod diagnostics;
mod diff;
mod doctor;
mod exec;
mod image;
mod init;
mod interrupt;
mod list;
mod merge;
mod report;
mod run;
mod schema;
mod serve;
mod shell;
mod sweep;

use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};

use crate::exit::{Exit, Failure};
pub use interrupt::Interrupt;

/// Runs a program in a throwaway sandbox with a fake internet, and reports what it leaks.
#[derive(Parser)]
#[command(name = "backlot", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run scenarios
    Run(run::Args),
    /// Run any command in a sandbox, with no scenario file
    Exec(exec::Args),
    /// Run a command among made-up secrets, and report what it did with each
    Review(exec::review::Args),
    /// Run a command in a sandbox, and write a scenario from what it did
    Init(init::Args),
    /// Open a shell in a scenario's world
    Shell(shell::Args),
    /// Find the faults that a passing scenario or a command does not survive
    Sweep(Box<sweep::Args>),
    /// Take commands from a client on stdio, as JSON-RPC
    Serve(serve::Args),
    /// Validate scenario files without running them
    Check(check::Args),
    /// List scenarios
    List(list::Args),
    /// Print the JSON Schema of scenario files, for editors
    Schema(schema::Args),
    /// Show a finished run again, as text, HTML, JUnit, Markdown or SARIF
    Report(report::Args),
    /// Show what differs between two runs; exits with 1 if anything does
    Diff(diff::Args),
    /// Join the results of partitions into one run
    Merge(merge::Args),
    /// Remove the private files of finished runs
    Clean(clean::Args),
    /// Try what this machine can do, and print the fix for what it cannot
    Doctor(doctor::Args),
    /// List, pull and prune cached images
    Image(image::Args),
    /// Print a shell completion script, or write the man pages
    Completions(completions::Args),
}

/// A guess from before the command line is parsed. A wrong one costs only time.
pub fn boots_sandboxes() -> bool {
    const COMMANDS: [&str; 7] = ["run", "exec", "review", "init", "shell", "sweep", "serve"];
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().is_some_and(|first| COMMANDS.iter().any(|name| first == *name))
        && !arguments.any(|argument| argument.as_encoded_bytes().starts_with(b"--backend"))
        && std::env::var_os("BACKLOT_BACKEND").is_none()
}

pub fn main() -> ExitCode {
    let outcome: Result<Exit, Failure> = match Cli::try_parse() {
        Ok(cli) => diagnostics::start().and_then(|()| match cli.command {
            Command::Run(args) => run::run(args),
            Command::Exec(args) => exec::run(args),
            Command::Review(args) => exec::review::run(args),
            Command::Init(args) => init::run(args),
            Command::Shell(args) => shell::run(args),
            Command::Sweep(args) => sweep::run(*args),
            Command::Serve(args) => serve::run(args),
            Command::Check(args) => check::run(args),
            Command::List(args) => list::run(args),
            Command::Schema(args) => schema::run(args),
            Command::Report(args) => report::run(args),
            Command::Diff(args) => diff::run(args),
            Command::Merge(args) => merge::run(args),
            Command::Clean(args) => clean::run(args),
            Command::Doctor(args) => doctor::run(args),
            Command::Image(args) => image::run(args),
            Command::Completions(args) => completions::run(args),
        }),
        // Not by `error.exit()`, which would leave the keeper for someone else to reap.
        Err(error) => {
            let _ = error.print();
            Ok(if error.use_stderr() { Exit::Usage } else { Exit::Passed })
        }
    };
    outcome.unwrap_or_else(Failure::print).into()
}

/// Short enough to type, and exact in every JSON reader.
pub fn random_seed() -> u64 {
    fastrand::u32(..).into()
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = text
        .parse::<jiff::SignedDuration>()
        .ok()
        .and_then(|duration| Duration::try_from(duration).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or_else(|| {
        "expected a duration above zero with its unit, such as 90s, 5m or 250ms".into()
    })
}
