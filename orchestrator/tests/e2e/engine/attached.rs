//! `exec` and `shell`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::{Outcome, Project, each_user};

#[test]
fn exec_relays_stdio_and_the_status_and_keeps_writes_inside() {
    each_user(|project| {
        project.file("data", "before\n").file("input", "typed\n");
        let script = "cat - data; echo after >data; echo overwritten >/proc/self/fd/0; echo '${{ text }}' >&2; exit 7";
        let stdin =
            fs::OpenOptions::new().read(true).write(true).open(project.path("input")).unwrap();
        let outcome = Outcome::new(
            project
                .command()
                .args(["exec", "--", "sh", "-c", script])
                .stdin(stdin)
                .output()
                .unwrap(),
            None,
        );
        assert_eq!(
            (outcome.exits(7).stdout.as_str(), outcome.stderr.as_str()),
            ("typed\nbefore\n", "${{ text }}\n")
        );
        assert_eq!(fs::read_to_string(project.path("data")).unwrap(), "before\n");
        assert_eq!(fs::read_to_string(project.path("input")).unwrap(), "typed\n");
        assert!(!project.path(".backlot").exists());
    });
}

#[test]
fn exec_turns_only_a_success_with_findings_into_1() {
    let project = Project::default();
    let leak = |then| project.backlot(&["exec", "--", "sh", "-c", &format!("sleep 600 & {then}")]);
    assert_eq!(leak("exit 0").exits(1).says("process-leak").stdout, "");
    leak("exit 5").exits(5).says("sleep 600");
    project.backlot(&["exec", "--", "sh", "-c", "kill -KILL $$"]).exits(137);
    project.backlot(&["exec", "--", "no-such-program"]).exits(127).says("cannot start");
    project.backlot(&["exec", "--timeout", "200ms", "--", "sleep", "600"]).exits(1).says("timeout");
}

#[test]
fn a_fake_on_the_command_line_answers_as_often_as_asked_or_never() {
    let project = Project::default();
    project.executable("ask", r#"#!/bin/sh
        echo "Authorization: Bearer $OPENAI_API_KEY" | curl -fsS -H @- -H 'Content-Type: application/json' \
            -d '{"model": "m", "messages": [{"role": "user", "content": "hi"}]}' https://api.openai.com/v1/chat/completions
    "#);
    let outcome =
        project.backlot(&["exec", "--fake", "openai", "--", "sh", "-c", "./ask && ./ask"]);
    assert_eq!(outcome.passes().stdout.matches("No model was asked").count(), 2);
    project.backlot(&["exec", "--fake", "openai", "--", "./ask"]).passes();
    project.backlot(&["exec", "--fake", "openai", "--", "true"]).passes();
    project.backlot(&["exec", "--fake", "opnai", "--", "true"]).exits(2).says("openai");
}

#[test]
fn exec_takes_settings_from_a_file_and_from_flags() {
    let project = Project::default().env("FORWARDED", "from the caller");
    project.file("common.toml", "env.USED = 'file'");
    let script = r#"echo "$USED $SET"; test "$FORWARDED" = "from the"" caller""#;
    let outcome = project.backlot(&[
        "exec",
        "--use",
        "common.toml",
        "-e",
        "SET=flag",
        "-e",
        "FORWARDED",
        "--",
        "sh",
        "-c",
        script,
    ]);
    assert_eq!(outcome.passes().stdout, "file flag\n");
}

#[test]
fn closing_execs_output_gives_the_program_its_sigpipe() {
    let project = Project::default();
    let mut child =
        project.command().args(["exec", "--", "yes"]).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "y");
    assert_eq!(child.wait().unwrap().code(), Some(128 + libc::SIGPIPE));
}

/// Types into `backlot shell` through a terminal, each line once the text before it has appeared.
const TYPIST: &str = r#"
import os, pty, sys, termios
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
def after(text, keys):
    seen = b""
    while text not in seen:
        seen += os.read(terminal, 4096)
    os.write(terminal, keys)
after(b"backlot:/workspace$ ", b"curl -s https://api.example/ | tr a-z A-Z\r")
after(b"FAKED", b"sh -c 'echo WAIT$((1+1)); exec sleep 600'\r")
after(b"WAIT2", b"\x03")
after(b"backlot:/workspace$ ", b"exit 9\r")
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), bool(termios.tcgetattr(terminal)[3] & termios.ECHO))
"#;

#[test]
fn shell_is_interactive_in_the_scenarios_world_and_restores_the_terminal() {
    each_user(|project| {
        project.file("world.scenario.toml", r#"
            fake.api = { kind = "http", hosts = ["api.example"], routes = [{ path = "/", body = "faked" }] }
            fault.later = { fake = "api", action = "reset" }
            step = [{ inject = "later" }, { run = "false" }]
        "#);
        let typed = project
            .program("timeout")
            .args(["50", "python3", "-c", TYPIST])
            .arg(project.binary())
            .args(["shell", "world.scenario.toml"])
            .output();
        assert_eq!(Outcome::new(typed.unwrap(), None).passes().stdout, "9 True\n");
    });
}
