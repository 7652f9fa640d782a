//! Whether this machine has the programs that scenarios bring in.

use std::collections::HashMap;

use backlot_images::find_program;

use super::{Problem, Problems, Scenario};

/// Apart from loading, so that a missing program stops only the runs that select its scenario.
pub fn check_programs(scenarios: &[Scenario]) -> Result<(), Problems> {
    let mut found = HashMap::new();
    let mut is_missing =
        |name: &String| !*found.entry(name.clone()).or_insert_with(|| find_program(name).is_some());
    let mut problems = Vec::new();
    for scenario in scenarios {
        let Some((index, name)) =
            scenario.programs.iter().enumerate().find(|(_, name)| is_missing(name))
        else {
            continue;
        };
        let requires = scenario.draft()?.requires;
        let is_unset = |name| std::env::var_os(name).is_none_or(|value| value.is_empty());
        // Such a scenario is `not_run`, which is what its author asked for.
        if requires.programs.iter().any(&mut is_missing) || requires.env.iter().any(is_unset) {
            continue;
        }
        let complaint = match name.contains('/') {
            true => "is not an executable file",
            false => "is not on your PATH",
        };
        let problem = Problem::new(format!("`{name}` {complaint}"))
            .help("install it; or list it under `[requires] programs` too, to make the scenario `not_run` without it")
            .at(scenario.locate(&["sandbox", "programs", &index.to_string()]));
        if !problems.contains(&problem) {
            problems.push(problem);
        }
    }
    match problems.is_empty() {
        true => Ok(()),
        false => Err(Problems(problems)),
    }
}
