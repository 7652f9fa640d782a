//! The Python client: its own tests, which are written with pytest, and its example suites.

use crate::storage::with_fuse_once;
use crate::support::{Outcome, Project, User, tool};

/// Runs pytest in a folder of a copy of `clients/python`, from a venv that has the client.
fn pytest(project: Project, folder: &str, args: &[&str]) -> Option<Outcome> {
    let tools = tool("python-client")?;
    let binary = project.binary();
    let project = project.on_path(tools.join("bin")).env("BACKLOT_BIN", binary);
    project.copy_in("../clients/python", "client");
    let (venv, temporary) = (project.home().join("venv"), project.home().join("tmp"));
    let made =
        project.program(project.path("client/tests/make-venv")).args([&venv, &tools]).output();
    Outcome::new(made.unwrap(), None).passes();
    let mut command = project.program(venv.join("bin/pytest"));
    command.current_dir(project.path("client").join(folder)).args(args);
    if folder == "tests" {
        command.env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1").arg("--basetemp").arg(temporary);
    }
    Some(Outcome::new(command.output().unwrap(), None))
}

fn passes(user: User, file: &str) {
    if let Some(outcome) = pytest(Project::of(user), "tests", &[file]) {
        outcome.passes();
    }
}

#[test]
fn a_finding_fails_the_test_that_caused_it() {
    passes(User::Ordinary, "test_audit.py");
}

#[test]
fn a_suite_behaves_as_it_does_outside() {
    with_fuse_once(|project| {
        if let Some(outcome) = pytest(project, "tests", &["test_launch.py"]) {
            outcome.passes();
        }
    });
}

#[test]
fn time_is_skipped_and_advanced() {
    passes(User::Current, "test_clock.py");
}

#[test]
fn one_test_is_swept() {
    passes(User::Current, "test_sweep.py");
}

#[test]
fn a_sandbox_is_driven_from_outside() {
    passes(User::Current, "test_sandbox.py");
}

#[test]
fn the_example_suite_passes_with_real_sdks_and_redis() {
    if let Some(outcome) = pytest(Project::default(), "examples/assistant", &[]) {
        outcome.passes().says("each test is audited").says("17 passed");
    }
}

#[test]
fn the_example_resumes_a_session_of_hermes() {
    let Some(agents) = tool("agents/bin") else {
        return;
    };
    if let Some(outcome) = pytest(Project::default().on_path(agents), "examples/hermes", &[]) {
        outcome.passes().says("1 passed");
    }
}

#[test]
fn a_handle_drives_a_terminal() {
    passes(User::Current, "test_terminal.py");
}
