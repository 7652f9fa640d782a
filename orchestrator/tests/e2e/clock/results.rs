//! What results say about time.

use std::fs;

use serde_json::Value;

use crate::support::{Outcome, Project};

fn skipping(text: &str) -> Outcome {
    Project::default().file("it.scenario.toml", text).run(&["--skip-time", "it.scenario.toml"])
}

fn milliseconds(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[test]
fn results_give_both_times_and_fold_the_wait() {
    let project = Project::default();
    let outcome = project.scenario("clock.skip = true\nstep = [{ run = 'sleep 3000' }]");
    let scenario = outcome.passes().says("in the sandbox)").scenario();
    assert!(milliseconds(&scenario["clock"]["sandbox_ms"]) >= 3_000_000);
    assert!(milliseconds(&scenario["steps"][0]["sandbox_ms"]) >= 3_000_000);
    assert!(milliseconds(&scenario["duration_ms"]) < 3_000_000);
    let page = outcome.files().into_iter().find(|file| file.ends_with("report.html")).unwrap();
    assert!(fs::read_to_string(page).unwrap().contains("s pass<td>skipped"));
}

#[test]
fn without_the_clock_results_say_nothing_of_it() {
    let outcome = Project::default().scenario("step = [{ run = 'true' }]");
    assert!(outcome.passes().scenario().get("clock").is_none());
}

#[test]
fn a_back_off_without_end_goes_past_the_limit() {
    let outcome = skipping("clock.limit = '10m'\nstep = [{ run = 'while sleep 70; do :; done' }]");
    outcome.fails_with(&["timeout"]).says("the clock's limit of 10m").says("next deadline");
    assert!(outcome.scenario()["rerun"].as_str().unwrap().contains("--skip-time"));
    assert_eq!(outcome.scenario()["clock"]["ran_out"], "limit");
    assert!(milliseconds(&outcome.scenario()["clock"]["sandbox_ms"]) >= 600_000);
}

#[test]
fn a_wait_with_no_deadline_is_told_apart() {
    let outcome = skipping("step = [{ run = 'sleep 100; mkfifo never; cat never' }]");
    outcome.fails_with(&["timeout"]).says("no deadline").says("`cat never` is waiting");
    assert_eq!(outcome.scenario()["clock"]["ran_out"], "no-deadline");
}

#[test]
fn a_process_that_spins_keeps_time_from_jumping_and_is_named() {
    let outcome = skipping(
        r#"[[step]]
           run = "nice sh -c 'while :; do :; done' spinner & sleep 600"
           timeout = "1s""#,
    );
    outcome.fails_with(&["timeout"]).says("time cannot jump, since pid");
    assert!(milliseconds(&outcome.scenario()["clock"]["sandbox_ms"]) < 600_000);
}

#[test]
fn exec_skips_time_and_waits_for_the_callers_input() {
    use std::io::{BufRead, BufReader, Write};
    use std::process::Stdio;

    let project = Project::default();
    let script = "sleep 3000; echo asking; read word; test $word = yes";
    let mut command = project.command();
    command.args(["exec", "--skip-time", "--timeout", "5m", "--", "sh", "-c", script]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut line, mut printed) = (String::new(), BufReader::new(child.stdout.take().unwrap()));
    printed.read_line(&mut line).unwrap();
    assert_eq!(line, "asking\n");
    child.stdin.take().unwrap().write_all(b"yes\n").unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn without_the_trace_the_flag_is_not_ignored() {
    let outcome = skipping("sandbox.trace = false\nstep = [{ run = 'true' }]");
    assert_eq!(outcome.exits(4).says("needs the process trace").scenario()["status"], "not_run");
}
