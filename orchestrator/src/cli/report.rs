//! `backlot report`: shows a finished run again.

use std::path::PathBuf;

use crate::exit::{Exit, Failure};
use crate::report::{Display, Format, StoredRun};

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder or id [default: the latest in .backlot/runs]
    run: Option<PathBuf>,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Only scenarios whose name contains TEXT; may be repeated
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,
    #[command(flatten)]
    display: Display,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let mut run = args.run.map_or_else(StoredRun::latest, |run| StoredRun::open(&run))?;
    if !args.filter.is_empty() {
        run.narrow(&args.filter)?;
    }
    run.show(args.format, args.display)?;
    Ok(Exit::Passed)
}
