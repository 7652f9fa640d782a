//! `backlot diff`: what differs between two runs.

use std::path::PathBuf;

use crate::exit::{Exit, Failure};
use crate::report::{self, StoredRun};

#[derive(clap::Args)]
pub struct Args {
    /// A run's folder or id [default: the one of its kind, run or sweep, before the latest in .backlot/runs]
    old: Option<PathBuf>,
    /// A run's folder or id [default: the latest of the same kind in .backlot/runs]
    new: Option<PathBuf>,
    /// Print the differences as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    // Unless both are named, a sweep is compared with a sweep and a run with a run.
    let (old, new) = match (args.old, args.new) {
        (Some(old), Some(new)) => (StoredRun::open(&old)?, StoredRun::open(&new)?),
        (Some(old), None) => {
            let old = StoredRun::open(&old)?;
            let new = old.latest_like(0)?;
            (old, new)
        }
        (None, _) => {
            let new = StoredRun::latest()?;
            (new.latest_like(1)?, new)
        }
    };
    let differs = report::diff(&old, &new, args.json);
    Ok(if differs { Exit::Failed } else { Exit::Passed })
}
