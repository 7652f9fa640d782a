//! `exec` in a caller's pipelines and redirections, where it must act as the bare command would.

use std::os::unix::fs::symlink;

use crate::support::{Outcome, Project, each_user};

/// Runs a script in which `wrapped` stands for `backlot exec --`.
fn bash(project: &Project, script: &str) -> Outcome {
    let script = format!(r#"set -o pipefail; wrapped() {{ "$0" exec -- "$@"; }}; {script}"#);
    let output = project.program("bash").args(["-c", &script]).arg(project.binary()).output();
    Outcome::new(output.unwrap(), None)
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let project = Project::default();
    bash(&project, "wrapped echo hi >/dev/full").exits(3).says("stdout: No space left");
    bash(&project, "wrapped yes >/dev/full").exits(3).says("No space left");
    bash(&project, "wrapped sh -c 'echo hi >&2' 2>/dev/full").exits(3);
    bash(&project, "wrapped echo hi >&-").exits(3).says("Bad file descriptor");
    bash(&project, "wrapped echo hi 1</dev/null").exits(3).says("Bad file descriptor");
    bash(&project, "wrapped true >/dev/full && wrapped cat <&- >&- 2>&-").passes();
}

#[test]
fn streams_that_lead_to_one_place_keep_their_order() {
    let expected: String = (1..=300).map(|n| format!("out {n}\nerr {n}\n")).collect();
    let both = "wrapped sh -c 'for n in $(seq 300); do echo out $n; echo err $n >&2; done'";
    each_user(|project| {
        for script in [format!("{both} 2>&1"), format!("{both} >../log 2>&1; cat ../log")] {
            assert_eq!(bash(&project, &script).passes().stdout, expected);
        }
    });
}

#[test]
fn a_pipe_without_a_reader_fails_the_programs_own_write() {
    let project = Project::default();
    let unread =
        |command: &str| bash(&project, &format!("exec 3> >(:); wait $!; wrapped {command} >&3"));
    unread("echo hi").exits(141);
    unread("true").passes();
    unread(r#"sh -c 'trap "" PIPE; echo hi || echo noticed >&2'"#).passes().says("noticed");
    // It waits until the kernel tells it that its reader has left, and writes only then.
    let late = "import os, select; os.write(1, b\"a\\n\"); p = select.poll(); p.register(1, 0); p.poll(); os.write(1, b\"b\")";
    bash(&project, &format!("wrapped python3 -c '{late}' | head -1")).exits(1).says("BrokenPipe");
}

#[test]
fn a_pipe_that_does_not_block_gets_all_the_output() {
    let unblock = "python3 -c 'import os; os.set_blocking(1, False)'";
    let script = format!("{{ {unblock}; wrapped head -c 3000000 /dev/zero; }} | dd bs=64 | wc -c");
    assert_eq!(bash(&Project::default(), &script).passes().stdout, "3000000\n");
}

#[test]
fn a_relative_program_runs_wherever_it_lies() {
    each_user(|project| {
        project.executable("tools/hello", "#!/bin/sh\necho hello from $PWD");
        project.executable("app/own", "#!/bin/sh\necho hello from $PWD");
        symlink("../tools", project.path("app/linked")).unwrap();
        symlink("../tools/hello", project.path("app/link")).unwrap();
        for program in ["../tools/hello", "linked/hello", "./link", "../app/own", "./own"] {
            let outcome = bash(&project, &format!("cd app; wrapped {program}"));
            assert_eq!(outcome.passes().stdout, "hello from /workspace\n");
        }
    });
}

#[test]
fn a_script_that_calls_a_program_beside_the_folder_gets_a_hint_that_works() {
    let project = Project::default();
    project.executable("../tool", "#!/bin/sh\necho ran");
    let path = project.path("../tool").canonicalize().unwrap();
    let path = path.to_str().unwrap();
    let hint = format!("Write `{path}` in its place, and add `--program {path}`");
    project.backlot(&["exec", "--", "sh", "-c", "../tool"]).exits(127).says(&hint);
    project.backlot(&["exec", "--program", path, "--", "sh", "-c", path]).passes().says("ran");
}

#[test]
fn a_program_that_was_not_brought_in_gets_a_hint_that_works() {
    let project = Project::default();
    bash(&project, "python3 -m venv --without-pip .venv").passes();
    let shebang = format!("#!{}", project.path(".venv/bin/python").display());
    project.executable(".venv/bin/tool", format!("{shebang}\nprint('ran')"));
    let command = ["--", "sh", "-c", "true && .venv/bin/tool -q"];
    let exec = |options: &[&str]| project.backlot(&[&["exec"], options, &command].concat());
    exec(&[]).exits(127).says("`--program .venv/bin/tool`");
    let mended = exec(&["--program", ".venv/bin/tool"]);
    assert_eq!((mended.passes().stdout.as_str(), mended.stderr.as_str()), ("ran\n", ""));
}

#[test]
fn what_a_used_file_loses_is_named() {
    let project = Project::default();
    project.file("outer.toml", "use = ['inner.toml']");
    project.file("inner.toml", "timeout = '5s'\nstep = [{ run = 'false' }]");
    let outcome = project.backlot(&["exec", "--use", "outer.toml", "--", "true"]);
    outcome.passes().says("the steps of inner.toml are not run").says("the timeout of inner.toml");
    assert!(!outcome.stderr.contains("outer.toml"), "{outcome}");
}
