//! `backlot completions`: shell completion scripts, and the man pages.

use std::fs;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use super::check::print;
use crate::exit::{Exit, Failure};

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Args {
    /// Print the completion script for this shell
    shell: Option<Shell>,
    /// Write the man pages, one for each command, into this folder
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    if let Some(folder) = &args.man {
        write_man_pages(folder)?;
    }
    // Into memory first, because the generator panics when a write fails.
    let mut script = Vec::new();
    if let Some(shell) = args.shell {
        clap_complete::generate(shell, &mut Cli::command(), "backlot", &mut script);
    }
    print(script)
}

fn write_man_pages(folder: &Path) -> Result<(), Failure> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .map_err(|error| Failure::engine(format!("cannot write to {}: {error}", folder.display())))
}
