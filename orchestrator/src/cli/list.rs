//! `backlot list`: the scenarios that `run` would run.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::check::{load_some, print};
use crate::exit::{Exit, Failure};
use crate::scenario::{Scenario, Selection};

#[derive(clap::Args)]
pub struct Args {
    /// Scenario files, or folders to search for `*.scenario.toml`
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    /// Print a JSON list with each one's name, file, description and tags
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let mut scenarios = load_some(&args.paths)?;
    scenarios.retain(|scenario| args.selection.includes(scenario));
    if scenarios.is_empty() {
        let text = "error: no scenario is selected by this `--filter` and `--tag`";
        return Err(Failure::rendered(Exit::NotRun, text));
    }
    match args.json {
        true => print(format!("{:#}\n", scenarios.iter().map(entry).collect::<Value>())),
        false => print(scenarios.iter().map(line).collect::<String>()),
    }
}

fn entry(scenario: &Scenario) -> Value {
    json!({
        "name": scenario.name(),
        "file": scenario.path(),
        "description": scenario.description(),
        "tags": scenario.tags(),
    })
}

/// The name, then a tab and the description if there is one.
fn line(scenario: &Scenario) -> String {
    let fields = [scenario.name()].into_iter().chain(scenario.description());
    let fields = fields.map(|text| text.trim().replace(char::is_control, " "));
    fields.collect::<Vec<_>>().join("\t") + "\n"
}
