//! `run`, and what it checks.

use serde_json::json;

use crate::support::{Project, each_user};

#[test]
fn a_step_gets_its_stdin_variables_and_folder_and_nothing_of_the_callers() {
    each_user(|project| {
        project.env("CALLERS_OWN", "visible").scenario(r#"
            [env]
            SHARED = "scenario"
            REPLACED = "scenario"

            [files]
            "sub/é.txt" = "from a file"

            [[step]]
            run = 'cat; echo "$SHARED $REPLACED ${CALLERS_OWN-unset} $PWD $HOME $(id -un) $(cat é.txt)"; echo aside >&2'
            stdin = "typed\n"
            env = { REPLACED = "step" }
            cwd = "sub"
            stdout = { equals = "typed\nscenario step unset /workspace/sub /home/user user from a file\n" }
            stderr = { equals = "aside\n" }
            output = ["typed", "aside"]
        "#).passes();
    });
}

#[test]
fn a_failed_check_shows_its_line_and_both_values() {
    let outcome =
        Project::default().scenario("[[step]]\nrun = \"echo seven\"\nstdout = \"eight\"\n");
    outcome.fails_with(&["step"]).says("test.scenario.toml:3").says("seven").says("eight");
    assert_eq!(outcome.finding("step")["check"], "stdout");
}

#[test]
fn exits_are_judged_by_number_list_and_signal() {
    let outcome = Project::default().scenario(
        r#"
        step = [
            { run = "exit 3", exit = 3 },
            { run = "exit 4", exit = [3, 4] },
            { run = "exit 5", exit = "nonzero" },
            { run = "kill -TERM $$", exit = "SIGTERM" },
            { run = "exit 6" },
        ]
    "#,
    );
    outcome.fails_with(&["step"]);
    assert_eq!(outcome.findings().len(), 1);
    assert_eq!(outcome.finding("step")["step"], "#5");
    let steps = &outcome.scenario()["steps"];
    assert_eq!((&steps[3]["signal"], &steps[4]["exit"]), (&json!("SIGTERM"), &json!(6)));
}

#[test]
fn a_program_that_never_started_fails_whatever_exit_accepts() {
    let outcome =
        Project::default().scenario(r#"step = [{ run = ["no-such-program"], exit = "any" }]"#);
    outcome.fails_with(&["step"]).says("cannot start `no-such-program`").says("programs");
}

#[test]
fn a_capture_stays_text_in_a_later_command() {
    let outcome = Project::default().scenario(
        r#"
        [[step]]
        run = ["echo", "id: a b; touch injected $(touch injected)"]
        capture = { id = 'id: (.*)' }
        facts = { first = 'id: (\w)' }

        [[step]]
        run = "printf %s ${{ var.id }}"
        stdout = { equals = "a b; touch injected $(touch injected)" }

        [[step]]
        file = "injected"
        exists = false
    "#,
    );
    assert_eq!(outcome.passes().scenario()["steps"][0]["facts"], json!({ "first": "a" }));
}

#[test]
fn a_capture_without_a_match_fails_and_facts_are_still_published() {
    let outcome = Project::default().scenario(r#"step = [{ run = "echo v7", capture = { id = 'id=(\d)' }, facts = { version = 'v(\d)' } }]"#);
    assert_eq!(outcome.fails_with(&["step"]).finding("step")["check"], "capture");
    assert_eq!(outcome.scenario()["steps"][0]["facts"]["version"], "7");
}

#[test]
fn a_terminal_is_a_real_one() {
    each_user(|project| {
        project.scenario(r#"
            [[step]]
            run = 'test -t 0 && test -t 1 && stty size </dev/tty && read -r line && echo "got $line" && cat'
            tty = true
            stdin = "hello\n"
            stdout = { in_order = ["24 80\n", "got hello\n"] }
        "#).passes();
    });
}

#[test]
fn large_input_and_output_arrive_whole() {
    let input = "x".repeat(300_000);
    Project::default()
        .scenario(&format!(
            r#"
        [[step]]
        run = "cat; seq 200000"
        stdin = "{input}"
        stdout = [{{ contains = "x", count = 300000 }}, "199999\n200000\n"]
    "#
        ))
        .passes();
}

#[test]
fn the_trace_leaves_job_control_threads_and_quick_children_alone() {
    Project::default().scenario(r#"
        [[step]]
        run = '''
        sh -c 'kill -STOP $$; echo continued' &
        until grep -q '^State:.[Tt]' /proc/$!/status; do :; done
        while kill -CONT $! 2>/dev/null && ! grep -q '^State:.Z' /proc/$!/status; do :; done
        wait $!
        '''
        stdout = "continued"

        [[step]]
        run = ["python3", "-c", "import os, threading; threading.Thread(target=os.execvp, args=('echo', ['echo', 'from a thread'])).start()"]
        stdout = "from a thread"

        [[step]]
        run = "for i in $(seq 200); do sh -c ': & : & exec /bin/true' || exit; done"

        [[step]]
        processes = "/bin/true"
        count = 200
    "#).passes();
}

#[test]
fn a_timeout_says_what_each_process_waits_on_and_what_is_open() {
    each_user(|project| {
        let outcome = project.scenario(
            r#"
            [fake.slow]
            kind = "http"
            hosts = ["slow.example"]
            routes = [{ path = "/" }]

            [fault.silence]
            fake = "slow"
            action = "hold"

            [[step]]
            name = "client"
            start = "curl -s https://slow.example/ | cat"

            [[step]]
            requests = "slow"
            within = "50s"

            [[step]]
            wait = "client"
            timeout = "500ms"
        "#,
        );
        let message =
            outcome.fails_with(&["timeout"]).finding("timeout")["message"].as_str().unwrap();
        for part in [
            "is waiting for a child",
            "`cat` is waiting to read from pipe:",
            "`curl -s https://slow.example/` is",
            "open connection: slow.example:443",
        ] {
            assert!(message.contains(part), "no {part:?} in {message}");
        }
    });
}

#[test]
fn the_scenarios_timeout_ends_it() {
    let outcome = Project::default().scenario(
        r#"
        timeout = "1s"
        step = [{ run = ["sleep", "600"] }, { run = "true", always = true }]
    "#,
    );
    assert_eq!(outcome.fails_with(&["timeout"]).finding("timeout")["subject"], "sleep 600");
    assert_eq!(outcome.scenario()["steps"][1]["status"], "not_run");
}

#[test]
fn filling_the_disk_is_a_finding_even_if_the_program_hides_it() {
    let outcome = Project::default().scenario(
        r#"
        sandbox = { disk = "8MiB" }
        step = [{ run = "cat /dev/zero >fill; true" }]
    "#,
    );
    assert_eq!(outcome.fails_with(&["limit"]).findings().len(), 1);
    assert_eq!(outcome.finding("limit")["check"], "disk");
}
