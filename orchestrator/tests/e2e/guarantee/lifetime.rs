//! Nothing outlives backlot, however it ends.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::{eventually, sleeper, unique_duration};
use crate::support::{Outcome, each_user};

#[test]
fn a_signal_tears_down_writes_the_results_and_sets_the_exit_code() {
    each_user(|project| {
        for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
            let duration = unique_duration();
            project.file("a.scenario.toml", "step = [{ run = 'true' }]");
            project.file(
                "b.scenario.toml",
                format!(
                    "step = [{{ run = \"trap '' INT TERM HUP; setsid sleep {duration} & wait\" }}]"
                ),
            );
            project.file("c.scenario.toml", "step = [{ run = 'true' }]");
            let out = project.path(&duration);
            // backlot respects `nohup`, under which the tests themselves may run.
            let mut command = project.program("env");
            command
                .arg("--default-signal")
                .arg(project.binary())
                .args(["run", "-j1", "--out"])
                .arg(&out)
                .stdout(Stdio::piped())
                .stderr(Stdio::piped());
            let backlot = command.spawn().unwrap();

            eventually("the second scenario runs", || sleeper(&duration));
            kill_process(Pid::from_child(&backlot), signal).unwrap();
            let outcome = Outcome::new(backlot.wait_with_output().unwrap(), Some(out));

            outcome.exits(128 + signal.as_raw());
            assert_eq!(sleeper(&duration), None);
            let statuses: Vec<_> =
                outcome.scenarios().iter().map(|scenario| &scenario["status"]).collect();
            assert_eq!(statuses, ["passed", "not_run", "not_run"], "{outcome}");
        }
    });
}

/// `BACKLOT_TEST_KILLS` sets how many, for each user.
#[test]
fn sigkill_at_any_moment_leaves_nothing() {
    let kills = std::env::var("BACKLOT_TEST_KILLS").unwrap_or_else(|_| "20".into());
    each_user(|project| {
        project.file("kill.py", include_str!("kill.py"));
        project.file("busy.scenario.toml", include_str!("busy.toml"));
        let output = project
            .program("python3")
            .arg("kill.py")
            .arg(project.binary())
            .arg(&kills)
            .output()
            .unwrap();
        let outcome = Outcome::new(output, None);
        println!("{}", outcome.stdout);
        outcome.passes().says(&format!("{kills} kills left nothing"));
    });
}

#[test]
fn init_shows_nothing_of_the_callers_command_line() {
    each_user(|project| {
        let arguments = ["exec", "-e", "WORD=made-up", "--", "cat", "/proc/1/cmdline"];
        let output = project.command().args(arguments).env("OTHER", "made-up").output().unwrap();
        let outcome = Outcome::new(output, None);
        assert_eq!(outcome.passes().stdout.trim_end_matches('\0'), "backlot-init");
    });
}

#[test]
fn a_killed_keeper_takes_its_sandboxes_along_and_is_replaced() {
    each_user(|project| {
        let duration = unique_duration();
        project.file("a.scenario.toml", format!("step = [{{ run = 'sleep {duration}' }}]"));
        project.file("b.scenario.toml", "step = [{ run = 'true' }]");
        let out = project.path("out");
        let mut command = project.command();
        command.args(["run", "-j1", "--out"]).arg(&out);
        let backlot = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();

        eventually("the first scenario runs", || sleeper(&duration));
        let children = format!("/proc/{0}/task/{0}/children", backlot.id());
        let keeper = std::fs::read_to_string(children).unwrap().trim().parse().unwrap();
        kill_process(Pid::from_raw(keeper).unwrap(), Signal::KILL).unwrap();
        let outcome = Outcome::new(backlot.wait_with_output().unwrap(), Some(out));

        assert_eq!(sleeper(&duration), None);
        let statuses: Vec<_> = outcome.scenarios().iter().map(|it| &it["status"]).collect();
        assert_eq!(statuses, ["error", "passed"], "{outcome}");
    });
}
