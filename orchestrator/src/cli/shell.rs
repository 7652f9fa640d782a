//! `backlot shell`: a scenario's world, with a shell in place of its steps.

use std::path::PathBuf;

use toml::toml;

use super::exec::{Attached, exit_of};
use crate::exit::{Exit, Failure};
use crate::scenario::{self, Scenario, Selection};

/// The image decides which shells there are.
const BEST_SHELL: &str = "if command -v bash >/dev/null; then exec bash --norc; else exec sh; fi";

#[derive(clap::Args)]
pub struct Args {
    /// The scenario file
    file: PathBuf,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    attached: Attached,
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    let mut scenarios = scenario::load(std::slice::from_ref(&args.file))?;
    scenarios.retain(|scenario| args.selection.includes(scenario));
    let [scenario] = scenarios.as_slice() else {
        let names: String =
            scenarios.iter().map(|scenario| format!("\n  {}", scenario.name())).collect();
        return Err(Failure::usage(format!(
            "a shell needs one scenario, and {} are selected; choose with --filter{names}",
            scenarios.len()
        )));
    };
    let (verdict, signal) = args.attached.run(with_a_shell(scenario)?)?;
    Ok(exit_of(&verdict, signal))
}

/// Faults that wait for a step are left out; the others are armed as in a run.
fn with_a_shell(scenario: &Scenario) -> Result<Scenario, Failure> {
    let plan = scenario.draft()?;
    let mut file = scenario.to_toml()?;
    if let Some(faults) = file.get_mut("fault").and_then(toml::Value::as_table_mut) {
        let needs_steps = |name: &str| {
            plan.fault(name).is_some_and(|fault| {
                matches!(fault.arming, crate::model::Arming::Injected)
                    || matches!(fault.effect, crate::model::Effect::Signal(_))
            })
        };
        faults.retain(|name, _| !needs_steps(name));
    }
    // Without its steps, nobody captures a variable that a reply may hold, and it stays as written.
    let text = |file: &toml::Table| file.to_string().replace("${{ var.", "$${{ var.");
    file.remove("known");
    file.extend(toml! {
        allow = [{ kind = "unused" }]

        [[step]]
        name = "shell"
        run = BEST_SHELL
        exit = "any"
        env = { PS1 = "backlot:$PWD$ " }
    });
    Ok(Scenario::from_text(
        scenario.name(),
        &text(&file),
        scenario.path().parent().unwrap_or(".".as_ref()),
    )?)
}
