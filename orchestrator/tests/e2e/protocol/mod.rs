//! `serve` and `exec --control`, spoken to by a client that has nothing but a JSON library.

use std::process::Command;

use crate::storage::with_fuse;
use crate::support::{Outcome, Project};

/// Runs one function of `checks.py`.
pub fn check(project: &Project, name: &str) -> Command {
    project.copy_in("tests/e2e/protocol/checks.py", "checks.py");
    let mut command = project.program("/usr/bin/python3");
    command.args(["checks.py", name]).env("BACKLOT", project.binary());
    command
}

macro_rules! checks {
    ($($name:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            with_fuse(|project| {
                Outcome::new(check(&project, stringify!($name)).output().unwrap(), None).exits(0);
            });
        }
    )*};
}

checks!(
    a_sandbox_is_scripted_driven_and_audited,
    a_step_on_a_terminal_gives_its_screen,
    a_reply_is_computed_from_the_request,
    faults_are_added_and_healed,
    bad_messages_get_located_errors,
    a_killed_client_takes_its_sandboxes_along,
    closing_ends_a_step_that_is_under_way,
    each_joined_scope_gets_its_own_findings,
    nothing_inside_widens_the_sandbox_or_erases_a_finding,
);
