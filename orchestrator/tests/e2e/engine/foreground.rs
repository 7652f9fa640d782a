//! A step with a terminal is its foreground job, as at a shell's prompt.

use crate::support::{Outcome, Project, each_user};

#[test]
fn a_terminal_hides_no_leak_and_its_leader_is_none() {
    each_user(|project| {
        for (trace, leak) in [(true, "sleep 600 &"), (false, "sleep 600 >/dev/null 2>&1 &")] {
            let outcome = project.scenario(&format!(
                r#"sandbox.trace = {trace}
                step = [{{ run = '{leak} until grep -q ^sleep /proc/$!/cmdline; do :; done', tty = true }}]"#
            ));
            assert_eq!(outcome.fails_with(&["process-leak"]).findings().len(), 1, "{outcome}");
            let survivor = &outcome.events("process-survived")[0];
            assert_eq!(survivor["command"], "sleep 600");
            assert_eq!(survivor["ancestry"].as_array().unwrap().len(), usize::from(trace));
            assert_eq!([&survivor["left_session"], &survivor["left_group"]], [false, false]);
        }
        project
            .scenario(
                r#"step = [
                    { run = ["true"], tty = true },
                    { processes = "*", count = 1 },
                    { processes = "*", state = "alive", count = 0 },
                    { run = ["true"] },
                ]"#,
            )
            .passes();
    });
}

#[test]
fn the_job_has_the_terminal_its_signals_and_its_own_exit() {
    let scenario = r#"
        [[step]]
        run = ["python3", "-c", """
import os, signal
assert os.getpid() == os.getpgrp() == os.tcgetpgrp(0) != os.getsid(0)
assert not signal.pthread_sigmask(signal.SIG_BLOCK, [])
assert not os.access(f"/proc/{os.getsid(0)}/mem", os.R_OK)"""]
        tty = true
        [[step]]
        run = "exec <&- >&- 2>&-; sleep 0.1; echo back >/dev/tty; exit 7"
        tty = true
        exit = 7
        output = "back"
        [[step]]
        name = "interrupted"
        start = "echo up; exec sleep 600"
        tty = true
        ready = { output = "up" }
        [[step]]
        send = "interrupted"
        text = "\u001a\u0003"
        [[step]]
        wait = "interrupted"
        exit = "SIGINT"
        [[step]]
        name = "group"
        start = "sleep 600 & echo up; wait"
        tty = true
        ready = { output = "up" }
        [[step]]
        stop = "group"
        group = true
        exit = "SIGTERM""#;
    each_user(|project| _ = project.scenario(scenario).passes());
}

#[test]
fn exec_at_a_prompt_names_what_is_left_behind() {
    const ON_A_TERMINAL: &str = "
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
try:
    while True:
        os.write(1, os.read(terminal, 4096))
except OSError:
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))";
    let project = Project::default();
    let exec = |script| {
        let mut python = project.program("python3");
        python.args(["-c", ON_A_TERMINAL]).arg(project.binary());
        Outcome::new(python.args(["exec", "--", "sh", "-c", script]).output().unwrap(), None)
    };
    exec("test -t 0 || exit 9; sleep 600 &").exits(1).says("process-leak");
    assert_eq!(exec("echo done; exit 5").exits(5).stdout, "done\r\n");
}
