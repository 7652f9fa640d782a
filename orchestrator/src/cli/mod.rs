//! The command line. Each command is one file with its `Args` and a `run` function.

mod exit;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

pub use exit::{Exit, Failure};

/// Runs a program in a throwaway sandbox with a fake internet, and reports what it leaks.
#[derive(Parser)]
#[command(name = "backlot", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

pub fn main() -> ExitCode {
    let outcome: Result<Exit, Failure> = match Cli::try_parse() {
        Ok(cli) => match cli.command {},
        Err(error) => error.exit(),
    };
    outcome.unwrap_or_else(Failure::print).into()
}

/// The runtime for a command that needs one.
pub fn runtime() -> Result<tokio::runtime::Runtime, Failure> {
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .build()
        .map_err(|error| Failure::engine(format!("cannot start threads: {error}")))
}
