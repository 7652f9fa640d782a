//! `backlot schema`: the JSON Schema of scenario files.

use super::check::print;
use super::{Exit, Failure};
use crate::scenario;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<Exit, Failure> {
    print(format!("{:#}\n", scenario::json_schema()))
}
