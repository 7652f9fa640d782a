//! What outlives a step is named, and does not outlive the sandbox.

use std::fs;

use crate::support::{Project, each_user};

const DAEMON: &str = r#"
import os, socket, sys
server = socket.create_server(("127.0.0.1", 48123))
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        server.accept()
    os._exit(0)
os.wait()
"#;

fn host_runs(marker: &str) -> bool {
    let command_lines = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    command_lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(marker))
}

#[test]
fn a_double_forked_server_is_named_and_gone() {
    each_user(|project| {
        let marker = project.home().display().to_string();
        let outcome = project.file("daemon.py", DAEMON).scenario(&format!(
            r#"
            files = {{ "daemon.py" = {{ from = "daemon.py" }} }}
            step = [
                {{ name = "launch", run = "python3 daemon.py {marker}; echo launched" }},
                {{ processes = "python3 daemon.py *", state = "alive", count = 1 }},
            ]
        "#
        ));
        outcome.fails_with(&["process-leak", "listener-leak"]);
        let leak = outcome.finding("process-leak");
        assert_eq!(leak["subject"], format!("python3 daemon.py {marker}"));
        assert_eq!(leak["step"], "launch");
        outcome
            .says("started by `sh -c python3 daemon.py")
            .says("another session")
            .says("holds the step's stderr, stdin, stdout");
        assert!(
            outcome.finding("listener-leak")["subject"]
                .as_str()
                .unwrap()
                .contains("127.0.0.1:48123")
        );
        assert!(!host_runs(&marker));
    });
}

#[test]
fn a_child_that_ends_within_grace_is_no_leak_and_its_output_counts() {
    Project::default().scenario(r#"
        sandbox = { grace = "50s" }
        step = [{ run = "(while kill -0 $$ 2>/dev/null; do :; done; echo late) &", stdout = "late" }]
    "#).passes();
}

#[test]
fn a_leak_is_found_without_the_trace() {
    let outcome = Project::default().scenario(
        r#"
        sandbox = { trace = false }
        step = [{ run = "true" }, { name = "leaky", run = "setsid env -i sleep 600 &" }]
    "#,
    );
    let leak = outcome.fails_with(&["process-leak"]).says("trace = false").finding("process-leak");
    assert_eq!(
        (leak["subject"].as_str(), leak["step"].as_str()),
        (Some("sleep 600"), Some("leaky"))
    );
}

#[test]
fn a_process_that_keeps_changing_its_id_is_still_a_leak() {
    let outcome = Project::default().scenario(
        r#"
        sandbox = { grace = "200ms" }
        step = [{ run = ["python3", "-c", "import os\nwhile os.fork() == 0: pass"] }]
    "#,
    );
    outcome.fails_with(&["process-leak"]);
}

#[test]
fn a_running_step_is_not_another_steps_leak() {
    Project::default()
        .scenario(r#"step = [{ start = ["sleep", "600"] }, { run = "true" }]"#)
        .passes();
}
