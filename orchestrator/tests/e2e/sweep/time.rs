//! Hangs by the clock, and programs on a terminal.

use super::{cells, reproducers, sweep_text};
use crate::support::{Outcome, Project};

const FAKE: &str = r#"
files.ask = { text = "exec curl -fs \"$@\" http://a.example/", mode = "755" }
fake.a = { kind = "http", hosts = ["a.example"], routes = [{ body = "the answer" }] }
"#;

#[track_caller]
fn judged(fault: &str, word: &str, steps: &str, args: &[&str]) -> Outcome {
    let args = [&["--fault", fault], args].concat();
    let outcome = sweep_text(&Project::default(), &format!("{FAKE}{steps}"), &args);
    assert_eq!(cells(&outcome), [format!("a request #1 / {fault} / {word}")].into(), "{outcome}");
    outcome
}

#[test]
fn a_long_deadline_is_a_recovery_that_says_how_long_it_took() {
    let run = r#"run = "./ask || { sleep 600; ./ask; }", stdout = "the answer""#;
    let steps = format!("step = [{{ {run} }}]");
    let outcome = judged("error", "recovered", &steps, &[]);
    let waited = &outcome.passes().says("recovered 10m").summary["sweep"]["points"][0]["cells"][0];
    assert!(waited["waited_ms"].as_u64().unwrap() > 500_000, "{outcome}");
    // The step's own bound was written for a run without faults.
    judged("error", "recovered", &format!(r#"step = [{{ {run}, timeout = "1m" }}]"#), &[]);
    judged("error", "hang", &steps, &["--timeout", "5m"]).exits(1);
    judged("error", "hang", &format!("clock.limit = '5m'\n{steps}"), &[]).says("limit of 5m");
}

#[test]
fn a_wait_with_no_deadline_is_a_hang_and_so_is_its_written_scenario() {
    let project = Project::default();
    let steps = r#"step = [{ run = "./ask || { mkfifo never; cat never; }" }]"#;
    let outcome = sweep_text(&project, &format!("{FAKE}{steps}"), &["--fault", "error"]);
    let written = reproducers(outcome.exits(1).says("HANG").says("no deadline"));
    project.run(&[written[0].to_str().unwrap()]).fails_with(&["timeout"]);
}

#[test]
fn it_falls_back_to_real_time_if_skipping_changes_the_clean_run() {
    let untraced = r#"sandbox.trace = false
        step = [{ run = "./ask" }]"#;
    judged("error", "loud", untraced, &[]).passes().says("swept in real time");
    // /proc/uptime stays real.
    let measured = r#"step = [{ run = """
        read before _ </proc/uptime; sleep 3; read after _ </proc/uptime
        [ $((${after%.*} - ${before%.*})) -ge 3 ] && ./ask""" }]"#;
    judged("error", "loud", measured, &[]).passes().says("does not pass when time is skipped");
    let plain = r#"step = [{ run = "./ask" }]"#;
    judged("error", "loud", plain, &["--real-time"]).says("(in real time;");
}

#[test]
fn a_program_on_a_terminal_that_shows_an_error_and_waits_does_not_hang() {
    let session = |turn: &str| {
        format!(
            r#"step = [
                {{ name = "tui", start = "while echo ready; read line; do {turn}; done", tty = true, ready = {{ screen = "ready" }} }},
                {{ send = "tui", text = "go", keys = ["Enter"] }},
                {{ until = "tui", screen = "the answer" }},
            ]"#
        )
    };
    judged("error", "loud", &session("./ask || echo Request failed"), &[]).passes();
    judged("error", "not judged", &session("./ask"), &[]).says("may be waiting for its user");
    judged("no-reply", "recovered", &session("./ask -m 100 || ./ask"), &[]);
    let held = "bash -c 'exec 3<>/dev/tcp/a.example/80; echo -e GET / HTTP/1.0@r@nhost: a.example@r@n@r >&3; cat <&3'";
    judged("no-reply", "hang", &session(&held.replace('@', &"\\".repeat(4))), &[]).exits(1);
}

#[test]
fn a_child_that_soon_ends_by_itself_after_a_kill_is_no_leak() {
    for (seconds, exit) in [(20, 0), (600, 1)] {
        let scenario = format!(r#"step = [{{ run = "sleep {seconds}; true" }}]"#);
        sweep_text(&Project::default(), &scenario, &["--fault", "sigkill"]).exits(exit);
    }
}
