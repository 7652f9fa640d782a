//! `backlot diff`: what differs between two runs.

use std::path::PathBuf;

use crate::exit::{Exit, Failure};
use crate::report::{self, StoredRun};

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder or id [default: the one before the latest in .backlot/runs]
    old: Option<PathBuf>,
    /// A run's folder or id [default: the latest in .backlot/runs]
    new: Option<PathBuf>,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let open = |run: Option<PathBuf>, newer| {
        run.map_or_else(|| StoredRun::recent(newer), |run| StoredRun::open(&run))
    };
    let differs = report::diff(&open(args.old, 1)?, &open(args.new, 0)?, args.json);
    Ok(if differs { Exit::Failed } else { Exit::Passed })
}
