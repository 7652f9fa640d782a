//! `start`, and the verbs that act on a started step.

use crate::support::{Project, each_user};

#[test]
fn a_conversation_with_a_started_step() {
    each_user(|project| {
        project
            .scenario(
                r#"
            [[step]]
            name = "echo"
            start = 'echo up; while read -r line; do echo "heard $line"; done; exit 4'
            ready = { output = "up" }

            [[step]]
            send = "echo"
            text = "17\n"

            [[step]]
            until = "echo"
            capture = { number = 'heard (\d+)' }

            [[step]]
            send = "echo"
            text = "again ${{ var.number }}\n"
            eof = true

            [[step]]
            wait = "echo"
            exit = 4
            stdout = "heard again 17"
        "#,
            )
            .passes();
    });
}

#[test]
fn ready_waits_for_a_port_a_page_and_a_file() {
    each_user(|project| {
        project.scenario(r#"
            step = [
                { start = "exec python3 -m http.server 80", ready = { port = 80 } },
                { start = "exec python3 -m http.server --bind ::1 8001", ready = { http = "http://localhost:8001/" } },
                { start = "seq 1000 >next; mv next made; exec sleep 600", ready = { file = "made" } },
                { run = "curl -fsS localhost/made 'http://[::1]:8001/made'", stdout = { contains = "1000\n", count = 2 } },
            ]
        "#).passes();
    });
}

#[test]
fn a_port_that_another_step_holds_does_not_make_a_step_ready() {
    let outcome = Project::default().scenario(r#"
        step = [
            { start = "exec python3 -m http.server 8000", ready = { port = 8000 } },
            { name = "second", start = "exec python3 -m http.server 8000", ready = { port = 8000 } },
        ]
    "#);
    let finding = outcome.fails_with(&["step"]).says("Address already in use").finding("step");
    assert_eq!(
        (finding["step"].as_str(), finding["check"].as_str()),
        (Some("second"), Some("ready"))
    );
}

#[test]
fn until_fails_as_soon_as_the_step_has_ended_without_it() {
    let outcome = Project::default().scenario(
        r#"step = [{ name = "quiet", start = "echo bye" }, { until = "quiet", output = "hello" }]"#,
    );
    assert_eq!(outcome.fails_with(&["step"]).finding("step")["check"], "output");
}

#[test]
fn a_step_that_ignores_its_stop_fails_and_is_killed() {
    let outcome = Project::default().scenario(r#"
        step = [
            { name = "deaf", start = "trap '' TERM; echo up; exec sleep 600", ready = { output = "up" } },
            { stop = "deaf", within = "200ms" },
            { processes = "sleep 600", state = "alive", count = 0, always = true },
        ]
    "#);
    outcome.fails_with(&["step"]);
    assert_eq!(outcome.findings().len(), 1);
    assert_eq!(outcome.finding("step")["check"], "within");
}

#[test]
fn stop_signals_one_process_unless_told_the_group() {
    let scenario = |group| {
        format!(
            r#"
        step = [
            {{ name = "wrapper", start = "sh -c 'echo up; exec sleep 600' & wait", ready = {{ output = "up" }} }},
            {{ stop = "wrapper", group = {group} }},
        ]
    "#
        )
    };
    let project = Project::default();
    project.scenario(&scenario(true)).passes();
    project.scenario(&scenario(false)).fails_with(&["process-leak"]);
}

#[test]
fn a_step_that_died_badly_unnoticed_fails() {
    let outcome = Project::default().scenario(
        r#"
        step = [
            { name = "server", start = ["sh", "-c", "kill -TERM $$"] },
            { processes = "sh -c kill*", state = "exited", within = "50s" },
        ]
    "#,
    );
    assert_eq!(outcome.fails_with(&["step"]).finding("step")["step"], "server");
}

#[test]
fn steps_that_still_run_are_stopped_last_first() {
    Project::default()
        .scenario(
            r#"
        [files]
        "serve.py" = """
        import os, signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        print("up", flush=True)
        signal.sigwait([signal.SIGTERM])
        print("before me:", os.listdir("stopped"))
        os.mkdir("stopped/" + sys.argv[1])
        """

        [[step]]
        run = "mkdir stopped; sed -i 's/^ *//' serve.py"

        [[step]]
        start = ["python3", "serve.py", "first"]
        ready = { output = "up" }
        stdout = "before me: ['second']"

        [[step]]
        start = ["python3", "serve.py", "second"]
        ready = { output = "up" }
        stdout = "before me: []"
    "#,
        )
        .passes();
}

#[test]
fn a_started_program_is_there_for_the_very_next_step() {
    let project = Project::default();
    for trace in [true, false] {
        project.file(format!("{trace}.scenario.toml"), format!(r#"
            sandbox.trace = {trace}
            step = [{{ start = ["sleep", "600"] }}, {{ processes = "sleep 600", state = "alive", count = 1 }}]
        "#));
    }
    project.run(&["--repeat", "20"]).passes();
}

#[test]
fn the_timeout_of_a_started_step_runs_while_other_steps_do() {
    let outcome = Project::default().scenario(
        r#"
        step = [
            { name = "slow", start = ["sleep", "600"], timeout = "200ms" },
            { processes = "sleep 600", state = "exited", within = "50s" },
        ]
    "#,
    );
    assert_eq!(outcome.fails_with(&["timeout"]).finding("timeout")["step"], "slow");
}
