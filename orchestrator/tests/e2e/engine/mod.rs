//! The engine: steps, processes, verdicts, and the commands that run them.

mod attached;
mod background;
mod checks;
mod copy_out;
mod foreground;
mod leaks;
mod runs;
mod services;
mod steps;
mod verdicts;
mod wrapper;

use crate::support::each_user;

#[test]
fn the_tour_runs() {
    each_user(|project| {
        let outcome = project.examples("tour");
        let statuses: Vec<_> = outcome
            .passes()
            .scenarios()
            .iter()
            .map(|scenario| scenario["status"].as_str().unwrap())
            .collect();
        assert_eq!(statuses, ["passed", "passed", "known", "known", "known"], "{outcome}");
    });
}
