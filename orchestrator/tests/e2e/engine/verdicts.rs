//! `allow`, `known`, `always` and `requires`, and the status and exit code that follow.

use crate::support::Project;

#[track_caller]
fn comes_to(scenario: &str, status: &str, code: i32) {
    let outcome = Project::default().scenario(scenario);
    assert_eq!(outcome.exits(code).scenario()["status"], status, "{outcome}");
}

#[test]
fn a_known_bug_must_show_and_nothing_else_may() {
    let known = r#"known = [{ kind = "step", step = "buggy", check = "exit" }]"#;
    comes_to(
        &format!(
            r#"{known}
        step = [{{ name = "buggy", run = "false" }}, {{ run = "true" }}]"#
        ),
        "known",
        0,
    );
    comes_to(
        &format!(
            r#"{known}
        step = [{{ name = "buggy", run = "true" }}]"#
        ),
        "fixed",
        1,
    );
    comes_to(
        &format!(
            r#"{known}
        step = [{{ name = "buggy", run = "false" }}, {{ run = "false" }}]"#
        ),
        "failed",
        1,
    );
}

#[test]
fn an_allowed_finding_passes_and_is_still_shown() {
    let scenario = |pattern| {
        format!(
            r#"
        step = [{{ run = "curl -s https://telemetry.example/" }}]
        allow = [{{ kind = "egress", matches = "{pattern}" }}]
    "#
        )
    };
    let outcome = Project::default().scenario(&scenario("telemetry"));
    assert_eq!(
        outcome.passes().says("telemetry.example").finding("egress")["disposition"],
        "allowed"
    );
    comes_to(&scenario("other"), "failed", 1);
}

#[test]
fn after_a_failure_only_always_steps_run_and_nothing_is_unused() {
    let outcome = Project::default().scenario(r#"
        fake.openai.replies = ["never asked for"]
        step = [{ run = "false" }, { run = "touch skipped" }, { file = "skipped", exists = false, always = true }]
    "#);
    let steps = outcome.fails_with(&["step"]).scenario()["steps"].as_array().unwrap();
    let statuses: Vec<_> = steps.iter().map(|step| step["status"].as_str().unwrap()).collect();
    assert_eq!(statuses, ["failed", "not_run", "passed"]);
}

#[test]
fn an_allowed_timeout_does_not_pass_the_steps_that_it_cut_off() {
    let outcome = Project::default().scenario(
        r#"
        timeout = "500ms"
        step = [{ run = ["sleep", "600"] }, { run = "false" }]
        allow = [{ kind = "timeout" }]
    "#,
    );
    outcome.fails_with(&["unused"]);
}

#[test]
fn a_missing_requirement_is_not_a_pass() {
    let project = Project::default();
    let outcome = project.scenario(
        r#"
        requires = { programs = ["no-such-program"], env = ["NO_SUCH_VARIABLE"] }
        step = [{ run = "true" }]
    "#,
    );
    assert_eq!(
        outcome.exits(4).says("no-such-program").says("NO_SUCH_VARIABLE").scenario()["status"],
        "not_run"
    );
    project.run(&["--allow-not-run"]).passes();
}
