//! What is printed.

use super::{EVENTFUL, FAILS, FLAKY, PASSES, read, result};
use crate::support::{Outcome, Project};

#[test]
fn a_failure_points_at_its_line_with_expected_actual_and_the_end_of_the_output() {
    let outcome = Project::default().scenario(
        "[[step]]\nname = 'greet'\nrun = 'seq 100 >&2; echo wrong'\n\tstdout = 'right'\n",
    );

    outcome.fails_with(&["step"]).says("(step greet)").says("--> test.scenario.toml:4:2");
    outcome.says("4 |     stdout = 'right'\n      |     ^^^^^^^^^^^^^^^^\n");
    let line = |start| outcome.stdout.lines().find(|line| line.trim().starts_with(start)).unwrap();
    assert!(line("expected:").contains("right") && line("actual:").contains("wrong"), "{outcome}");
    outcome.says("stderr of step greet, last 20 of 100 lines:\n    | 81\n");
}

#[test]
fn a_pass_is_one_line_unless_more_or_less_is_asked_for() {
    let project = Project::default();
    project.file("good.scenario.toml", PASSES);

    let usual = project.run(&[]);
    assert!(usual.stdout.contains("PASS") && !usual.stdout.contains("fine"), "{usual}");
    assert_eq!(usual.stderr, "");
    project.run(&["--show-output"]).says("| fine");
    let quiet = project.run(&["--quiet"]);
    assert!(quiet.stdout.trim_start().starts_with("1 scenario in "), "{quiet}");
}

#[test]
fn the_credential_table_shows_permitted_places_beside_leaks() {
    let project = Project::default();
    project.file("test.scenario.toml", EVENTFUL);

    let outcome = project.run(&["--show-credentials"]);

    outcome.says("credential openai in OPENAI_API_KEY");
    outcome
        .says("permitted  host         api.openai.com")
        .says("LEAKED     file         /workspace/notes.txt");
}

#[test]
fn a_credential_is_said_to_have_gone_nowhere_only_if_programs_were_traced() {
    let project = Project::default();
    for trace in [true, false] {
        let steps = "[[step]]\nfile = 'absent'\nexists = false\n";
        project.file(
            "test.scenario.toml",
            format!("[sandbox]\ntrace = {trace}\n[fake.openai]\n{steps}"),
        );

        let outcome = project.run(&["--show-credentials"]);

        for text in [&outcome.passes().stdout, &result(&outcome, "report.html")] {
            assert_eq!(
                (text.contains("went nowhere"), text.contains("is not known")),
                (trace, !trace),
                "{text}"
            );
        }
    }
}

fn rerun(project: &Project, failed: &serde_json::Value) -> Outcome {
    let command = format!(
        "backlot() {{ \"$0\" \"$@\"; }}; {} --out again",
        failed["rerun"].as_str().unwrap()
    );
    let output = project.program("sh").args(["-c", &command]).arg(project.binary()).output();
    Outcome::new(output.unwrap(), Some(project.path("again")))
}

#[test]
fn the_rerun_command_runs_that_scenario_alone_whatever_its_name() {
    let project = Project::default();
    let matrix = "[matrix]\nword = ['true', 'false']\n[[step]]\nrun = ['${{ matrix.word }}']\n";
    project.file("-it's $(größer).scenario.toml", matrix).file("other.scenario.toml", FAILS);

    let first = project.run(&[]);
    let failed = &first.scenarios()[0];
    first.says(failed["rerun"].as_str().unwrap());

    assert_eq!(rerun(&project, failed).exits(1).scenario()["name"], "-it's $(größer)[word=false]");
}

#[test]
fn repetitions_that_disagree_are_flaky_and_each_can_be_replayed() {
    let project = Project::default();
    project.file("flaky.scenario.toml", FLAKY).file("steady.scenario.toml", FAILS);

    let outcome = project.run(&["--repeat", "8", "--seed", "1"]);

    let repetitions = &outcome.exits(1).scenarios()[..8];
    let failures = repetitions.iter().filter(|it| it["status"] == "failed").count();
    assert_eq!(
        outcome.summary["flaky"],
        serde_json::json!([{ "name": "flaky", "runs": 8, "failures": failures }])
    );
    outcome.says(&format!("flaky failed {failures} of 8 runs"));
    assert_eq!(outcome.stdout.matches("--> steady.scenario.toml").count(), 1, "{outcome}");
    for repetition in repetitions {
        assert_eq!(rerun(&project, repetition).scenario()["status"], repetition["status"]);
    }
}

#[test]
fn no_control_code_or_workflow_command_gets_through_any_report() {
    let project =
        Project::default().env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", "page.md");
    let noise = r"\033]0;title\007\302\233\r::notice::one\n  ::notice::two\n##[notice]three #\033[0m#[notice]four\n```\n";
    let text = format!(
        "[sandbox]\ngrace = '10ms'\n[[step]]\nname = '##[notice]five'\nstdout = 'absent'\n\
         run = '''printf '{noise}'; printf 'e{noise}' >&2; sh -c 'sleep 600; :' \"$(printf '{noise}')\" &'''\n"
    );

    let outcome = project.scenario(&text);

    outcome.fails_with(&["step", "process-leak"]).says("two");
    let replayed = project.backlot(&[
        "report",
        outcome.out.as_ref().unwrap().to_str().unwrap(),
        "--show-output",
    ]);
    let page = read(project.path("page.md"));
    for text in [&outcome.stdout, &replayed.stdout, &page, &result(&outcome, "junit.xml")] {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
        assert!(!text.contains("##["), "{text}");
        let mut commands = text.lines().filter(|line| line.trim_start().starts_with("::"));
        assert!(commands.all(|line| line.starts_with("::error title=")), "{text}");
    }
    assert!(page.contains("````text\nFAIL"), "{page}");
}

#[test]
fn colours_and_progress_are_for_terminals_only() {
    const ON_A_TERMINAL: &str = "import pty, sys; pty.spawn(sys.argv[1:])";
    let project = Project::default().env("TERM", "xterm");
    project.file("good.scenario.toml", PASSES);
    let shown = |env: &[(&str, &str)]| {
        let mut python = project.program("python3");
        python
            .args(["-c", ON_A_TERMINAL])
            .arg(project.binary())
            .arg("run")
            .envs(env.iter().copied());
        let text = String::from_utf8(python.output().unwrap().stdout).unwrap();
        assert!(text.contains("1 passed"), "{text:?}");
        (text.contains("\x1b[32m"), text.contains("/1 ["))
    };

    assert_eq!(shown(&[]), (true, true));
    assert_eq!(shown(&[("NO_COLOR", "1")]), (false, true));
    assert_eq!(shown(&[("CI", "true")]), (true, false));
    assert_eq!(shown(&[("TERM", "dumb")]), (false, false));
    assert!(!project.run(&[]).stdout.contains('\x1b'));
}

#[test]
fn exec_prints_only_findings_and_writes_results_only_when_asked() {
    let project = Project::default();

    let quiet = project.backlot(&["exec", "--", "echo", "mine"]);
    let noisy =
        project.backlot(&["exec", "--", "curl", "-so", "/dev/null", "https://stray.example.com"]);

    assert_eq!((quiet.stdout.as_str(), quiet.stderr.as_str()), ("mine\n", ""));
    assert!(noisy.stdout.is_empty() && noisy.stderr.starts_with("backlot: egress: "), "{noisy}");
    assert!(!project.path(".backlot").exists());
    project.backlot(&["exec", "--out", "kept", "--", "true"]).passes();
    assert!(project.path("kept/summary.json").exists());
}
