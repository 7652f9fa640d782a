//! `backlot schema`: the JSON Schemas of what users write and read.

use super::check::print;
use crate::exit::{Exit, Failure};
use crate::{report, scenario};

#[derive(clap::Args)]
pub struct Args {
    /// Print the schema of summary.json instead
    #[arg(long)]
    summary: bool,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let schema = match args.summary {
        true => report::json_schema(),
        false => scenario::json_schema(),
    };
    print(format!("{schema:#}\n"))
}
