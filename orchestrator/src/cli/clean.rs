//! `backlot clean`: removes the private files of finished runs.

use std::path::PathBuf;

use crate::exit::{Exit, Failure};
use crate::report::{self, Cleaning};

#[derive(clap::Args)]
pub struct Args {
    /// Runs, or folders of runs [default: .backlot/runs]
    #[arg(value_name = "DIR")]
    places: Vec<PathBuf>,
    #[command(flatten)]
    cleaning: Cleaning,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    report::clean(&args.places, args.cleaning)?;
    Ok(Exit::Passed)
}
