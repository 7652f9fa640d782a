//! The clock with those who drive a sandbox: through the protocol, or at the other end of `exec`.

use crate::support::{Outcome, Project};

macro_rules! checks {
    ($($name:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            let project = Project::default();
            project.copy_in("tests/e2e/protocol/checks.py", "checks.py");
            project.copy_in("tests/e2e/clock/subjects/clients.py", "clients.py");
            let mut python = project.program("/usr/bin/python3");
            python.args(["clients.py", stringify!($name)]).env("BACKLOT", project.binary());
            Outcome::new(python.output().unwrap(), None).exits(0);
        }
    )*};
}

checks!(
    time_waits_for_a_client_outside,
    time_waits_for_the_reader_of_exec,
    running_out_fails_only_the_step,
    each_test_inside_has_its_own_limit,
);
