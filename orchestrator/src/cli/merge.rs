//! `backlot merge`: joins the results of partitions into one run.

use std::path::PathBuf;

use crate::exit::{Exit, Failure};
use crate::{report, sweep};

#[derive(clap::Args)]
pub struct Args {
    /// The result folders of `run --partition` or `sweep --partition`, one for each partition
    #[arg(required = true, value_name = "DIR")]
    runs: Vec<PathBuf>,
    /// The folder for the joined results [default: .backlot/runs/ID]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Exit with 0 even if some scenarios could not run
    #[arg(long)]
    allow_not_run: bool,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    Ok(report::merge(&args.runs, args.out.as_deref(), sweep::moved)?.exit(args.allow_not_run))
}
