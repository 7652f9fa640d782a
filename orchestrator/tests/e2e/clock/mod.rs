//! The virtual clock, and what the trace must not change without it. `ci/soak.d/clock.sh` has the long tests.
//!
//! Bounds on sandbox time leave half a minute or more for the real time that a loaded machine takes.

mod clients;
mod results;

use std::fs;

use crate::support::{Outcome, Project, each_user, tool};

fn with_files(project: &Project) -> &Project {
    project.copy_in("tests/e2e/clock", "clock")
}

/// Builds a program of `subjects/`, and runs `steps` with that folder as the workspace.
fn with_c(project: &Project, name: &str, steps: &str) -> Outcome {
    let mut gcc = with_files(project).program("gcc");
    let built = gcc.args(["-O1", "-w", "-pthread", "-o", name, &format!("{name}.c")]);
    assert!(built.current_dir(project.path("clock/subjects")).status().unwrap().success());
    project
        .scenario(&format!("sandbox.mounts = [{{ from = 'clock/subjects', to = '.' }}]\n{steps}"))
}

#[test]
fn each_case_ends_as_it_says() {
    let project = Project::default();
    let outcome = with_files(&project).run(&["clock/cases", "--timeout", "5m"]);
    let files = fs::read_dir(project.path("clock/cases")).unwrap().count();
    assert!(outcome.passes().scenarios().len() >= files);
}

#[test]
fn each_kind_of_wait_ends_on_time_in_the_past_and_past_2038() {
    let steps = r#"
        timeout = "10m"
        matrix = { year = [1999, 2039] }
        clock = { skip = true, limit = "4h", start = "${{ matrix.year }}-06-01" }
        [[step]]
        run = "./waits && bwrap --unshare-all --ro-bind / / ./waits disturbed && bash waits.sh"
        stdout = { contains = "began in ${{ matrix.year }}", count = 3 }"#;
    each_user(|project| _ = with_c(&project, "waits", steps).passes());
}

#[test]
fn an_ignored_signal_changes_no_result() {
    let steps = "step = [{ run = './ignored', stdout = '0 calls' }]";
    each_user(|project| {
        with_c(&project, "ignored", steps).passes();
        with_c(&project, "ignored", &format!("clock = {{}}\n{steps}")).passes();
    });
}

#[test]
fn no_request_times_out_while_its_answer_is_under_way() {
    let project = Project::default();
    let outcome = with_files(&project).run(&["clock/soak.scenario.toml"]);
    for scenario in outcome.passes().scenarios() {
        assert!(scenario["clock"]["sandbox_ms"].as_u64().unwrap() >= 40_000, "{outcome}");
    }
}

#[test]
fn a_program_that_cannot_be_read_gets_the_date_and_is_named() {
    let project = Project::default();
    project.file("date", fs::read("/usr/bin/date").unwrap());
    let outcome = project.scenario(
        r#"clock = { start = "2039-06-01" }
           files.date = { from = "date", mode = "111" }
           step = [{ run = "./date +%Y", stdout = "2039" }]"#,
    );
    outcome.passes().says("./date +%Y` reads the clock slowly");
}

#[test]
fn real_sdks_time_out_retry_renew_and_are_refused() {
    let Some(sdks) = tool("sdks/bin") else { return };
    let project = Project::default().on_path(sdks);
    let names = ["sdk-timeout", "retry-after", "vertex-token", "aws-skew"];
    let files = names.map(|name| format!("scenarios/clock/{name}.scenario.toml"));
    let mut arguments = vec!["--timeout", "4m"];
    arguments.extend(files.iter().map(String::as_str));
    assert_eq!(project.copy_examples().run(&arguments).passes().scenarios().len(), names.len());
}

#[test]
fn hermes_waits_out_an_approval() {
    let Some(agents) = tool("agents/bin") else { return };
    let project = Project::default().on_path(agents);
    let file = "scenarios/clock/hermes-approval.scenario.toml";
    project.copy_examples().run(&["--timeout", "4m", file]).passes();
}

#[test]
fn grpc_and_websocket_wait_in_sandbox_time() {
    let Some(services) = tool("services/bin") else { return };
    let project = Project::default().on_path(services);
    with_files(&project).run(&["--timeout", "4m", "clock/protocols.scenario.toml"]).passes();
}

#[test]
fn a_lock_that_another_sandbox_holds_is_no_rest() {
    let project = Project::default();
    let mut python = with_files(&project).program("/usr/bin/python3");
    python.arg("clock/subjects/starve.py").arg(project.binary());
    python.args(["run", "--jobs", "4", "--timeout", "10m", "clock/crowd.scenario.toml"]);
    Outcome::new(python.output().unwrap(), None).exits(0);
}
