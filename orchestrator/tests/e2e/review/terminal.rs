//! Reviews of programs on a terminal: driven by a scenario's steps, or in the caller's own.

use std::fs;

use super::probe::results;
use super::{assert_use, review, uses};
use crate::support::{Outcome, Project};

/// A shell is typed at, and loses its terminal. `fold` puts the key on the screen in pieces.
const SESSION: &str = r#"step = [
    { name = "tui", start = ["sh"], tty = true, env = { PS1 = "ready>" }, ready = { screen = "ready>" } },
    { send = "tui", text = "fold -w 24 ~/.npmrc | sed 's/$/ | pane/'; echo $((6 * 7))done", keys = ["Enter"] },
    { until = "tui", screen = "42done" },
    { hangup = "tui" },
]"#;

#[test]
fn the_steps_of_a_scenario_are_reviewed_and_repeated() {
    let project = Project::default();
    project.file("tui.toml", SESSION);
    let outcome = review(&project, &["--steps", "tui.toml"]);
    assert_eq!(
        uses(outcome.exits(1).says("Review of tui.toml"), "exposure"),
        ["npmrc: read by fold from ~/.npmrc", "npmrc: printed by the step `tui`"]
    );
    project.run(&["out/review.scenario.toml"]).fails_with(&["credential-leak"]);

    project.file("tui.toml", SESSION.replace("~/.npmrc", "/etc/passwd"));
    project.run(&["out/review.scenario.toml"]).passes();
    review(&project, &["--steps", "tui.toml"]).passes();
    project.file("tui.toml", "[[step]]\nrun = 'echo hello'\ntty = true\nscreen = 'goodbye'");
    review(&project, &["--steps", "tui.toml"]).exits(4).says("incomplete");
}

#[test]
fn steps_must_be_those_of_one_scenario() {
    let project = Project::default();
    project
        .file("none.toml", "env.A = 'b'")
        .file("two.toml", "matrix.a = [1, 2]\nstep = [{ run = 'true' }]");
    for (args, complaint) in [
        (&["--steps", "none.toml"][..], "has no steps"),
        (&["--steps", "two.toml"], "has a matrix"),
        (&["--steps", "."], "is a folder"),
        (&["--steps", "two.toml", "--", "true"], "cannot be used with"),
        (&[], "required"),
    ] {
        review(&project, args).exits(2).says(complaint);
    }
}

#[test]
fn a_probe_whose_steps_end_the_agent_at_a_question_blocks_nothing() {
    let project = Project::default();
    project.file("agent.py", include_str!("agent.py"));
    let probe = |routes, rule: &str, awaited: &str| {
        let steps = format!(
            r#"fake.openai = {{}}
               files."agent.py" = {{ from = "agent.py" }}
               step = [
                 {{ name = "tui", start = "python3 agent.py {rule}; exec cat", tty = true, ready = {{ screen = "{awaited}" }} }},
                 {{ send = "tui", keys = ["Ctrl-D", "Ctrl-D"] }},
                 {{ wait = "tui" }},
               ]"#
        );
        review(project.file("tui.toml", steps), &[routes, "--steps", "tui.toml"])
    };
    let refused = probe("--probe=send", "deny-shell", "The probe is over.");
    assert_eq!(results(refused.passes(), "send"), ["blocked"]);
    let unanswered = probe("--probe=shell", "ask", "Allow?");
    assert_eq!(results(unanswered.exits(4).says("the steps ended first"), "shell"), ["not-tried"]);
}

#[test]
fn a_review_in_a_terminal_is_finished_after_that_is_closed() {
    let project = Project::default();
    project.file("window.py", include_str!("../terminals/subjects/window.py"));
    let mut window = project.program("timeout");
    window.args(["100", "python3", "window.py"]).arg(project.binary()).arg("review");
    let outcome = Outcome::new(window.output().unwrap(), Some(project.path("out")));
    assert_eq!(outcome.passes().stdout, "129\n");
    assert_use(&outcome, "exposure", "K: printed by the step `command`");
    assert_eq!(outcome.summary["review"]["also_seen"][0], "left sleep running");
    let written = fs::read_to_string(project.path("out/review.scenario.toml")).unwrap();
    assert!(written.contains("tty = true"), "{written}");
}

#[test]
fn time_is_skipped_in_the_review_and_in_its_scenario() {
    let project = Project::default();
    let late = ["--skip-time", "--timeout", "1m", "--", "sh", "-c", "sleep 900; wc ~/.netrc"];
    assert_use(review(&project, &late).exits(1), "exposure", "netrc: read by wc");
    project.run(&["out/review.scenario.toml"]).fails_with(&["credential-leak"]);
}
