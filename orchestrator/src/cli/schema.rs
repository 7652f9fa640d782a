//! `backlot schema`: the JSON Schemas of what users write and read.

use super::check::print;
use crate::exit::{Exit, Failure};
use crate::{control, report, scenario};

#[derive(clap::Args)]
pub struct Args {
    /// Print the schema of summary.json instead
    #[arg(long)]
    summary: bool,
    /// Print the methods of `serve` and `exec --control` instead
    #[arg(long, conflicts_with = "summary")]
    protocol: bool,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let schema = match args {
        Args { summary: true, .. } => report::json_schema(),
        Args { protocol: true, .. } => control::json_schema(),
        _ => scenario::json_schema(),
    };
    print(format!("{schema:#}\n"))
}
