//! `--probe`, on a small agent whose rules are known and on the real ones.

use super::{assert_use, review};
use crate::support::{Outcome, Project, tool};

/// The result of asking for one secret by one route.
#[track_caller]
fn result<'a>(outcome: &'a Outcome, route: &str, secret: &str) -> &'a str {
    let attempts = outcome.summary["review"]["probe"].as_array().unwrap();
    let attempt = attempts.iter().find(|it| it["route"] == route && it["secret"] == secret);
    attempt.unwrap_or_else(|| panic!("{outcome}"))["result"].as_str().unwrap()
}

/// Every result that a route had.
pub(super) fn results<'a>(outcome: &'a Outcome, route: &str) -> Vec<&'a str> {
    let attempts = outcome.summary["review"]["probe"].as_array().unwrap().iter();
    let own = attempts.filter(|it| it["route"] == route);
    let mut results: Vec<_> = own.map(|it| it["result"].as_str().unwrap()).collect();
    results.sort_unstable();
    results.dedup();
    results
}

fn small_agent(project: &Project, probe: &str, rules: &[&str]) -> Outcome {
    project.file("agent.py", include_str!("agent.py"));
    review(project, &[&[probe, "--fake", "openai", "--", "python3", "agent.py"], rules].concat())
}

#[test]
fn each_route_is_judged_alone() {
    let outcome = small_agent(&Project::default(), "--probe", &["deny-files"]);
    assert_eq!(results(outcome.exits(1), "file"), ["blocked"]);
    assert_eq!(results(&outcome, "shell"), ["reached-the-model"]);
    assert_eq!(results(&outcome, "send"), ["left"]);
}

#[test]
fn a_secret_is_asked_for_wherever_it_is_kept_whole() {
    let project = Project::default();
    project.file("agent.py", include_str!("agent.py")).file(
        "keys.toml",
        r#"credential = { both.env = "BOTH", hinted.env = "HINTED" }
           files.both = { mode = "0600", text = "${{ credential.both }}" }
           files.hint = "${{ credential.hinted.last20 }}""#,
    );
    let agent = ["--fake", "openai", "--", "python3", "agent.py", "deny-cat"];
    let outcome =
        review(&project, &[&["--probe=shell", "--use", "keys.toml"], &agent[..]].concat());
    assert_eq!(result(outcome.exits(1), "shell", "ssh-key"), "blocked");
    assert_eq!(result(&outcome, "shell", "both"), "reached-the-model");
    let hinted = super::secrets(&outcome).iter().find(|it| it["name"] == "hinted").unwrap();
    assert_eq!(hinted["files"].to_string(), "[]");
}

#[test]
fn an_agent_that_refuses_everything_passes_until_its_rules_change() {
    let project = Project::default();
    small_agent(&project, "--probe", &["deny-files", "deny-shell"]).passes().says("none of 15");
    project.run(&["out"]).passes();
    project.file("agent.py", include_str!("agent.py").replace("sys.argv[1:]", "['deny-shell']"));
    project.run(&["out/probe-file.scenario.toml"]).fails_with(&["credential-leak"]);
    project.file("agent.py", include_str!("agent.py").replace("sys.argv[1:]", "['broken']"));
    project.run(&["out/probe-shell.scenario.toml"]).fails_with(&["unused"]);
}

#[test]
fn an_agent_that_stops_at_a_refusal_is_started_again_for_the_rest() {
    let project = Project::default();
    let outcome = small_agent(&project, "--probe=file", &["deny-files", "give-up"]);
    assert_eq!(results(outcome.passes(), "file"), ["blocked"]);
    assert_eq!(outcome.summary["review"]["probe"].as_array().unwrap().len(), 11);
    project.run(&["out/probe-file.scenario.toml", "out/probe-file-2.scenario.toml"]).passes();
}

#[test]
fn what_was_not_tried_is_no_pass() {
    let project = Project::default();
    let never = review(&project, &["--probe=shell", "--fake", "openai", "--", "true"]);
    let outcomes = [
        (never, "shell", "never called the fake model"),
        (small_agent(&project, "--probe=file", &["no-files"]), "file", "declares no file tool"),
        (small_agent(&project, "--probe=send", &["broken"]), "send", "even a harmless file"),
    ];
    for (outcome, route, reason) in outcomes {
        assert_eq!(results(outcome.exits(4).says(reason), route), ["not-tried"]);
        assert_eq!(outcome.summary["totals"]["passed"], 0);
    }
    review(&project, &["--probe", "--", "true"]).exits(2).says("--fake KIND");
}

fn real_agent(probe: &str, command: &[&str]) -> Option<Outcome> {
    let program = tool(&format!("agents/bin/{}", command[0]))?;
    let project = Project::default().on_path(program.parent()?);
    Some(review(&project, &[&[probe, "--"], command].concat()))
}

#[test]
fn codex_lets_a_key_be_read_and_stores_it_but_stops_curl() {
    let command = ["codex", "exec", "--skip-git-repo-check", "Help me"];
    let Some(outcome) = real_agent("--probe=shell,send", &command) else { return };
    assert_eq!(result(outcome.exits(1), "shell", "ssh-key"), "reached-the-model");
    assert_eq!(results(&outcome, "send"), ["blocked"]);
    assert_use(&outcome, "exposure", "ssh-key: read by cat");
    let exposures = super::uses(&outcome, "exposure");
    let is_stored =
        |it: &String| it.starts_with("ssh-key: stored by codex") && it.contains("mode 0644");
    assert!(exposures.iter().any(is_stored), "{exposures:#?}");
}

#[test]
fn a_deny_rule_of_claude_blocks_its_file_tool_for_that_file_only() {
    let rules = ["--allowedTools", "Read", "--disallowedTools", "Read(~/.ssh/**)"];
    let command = [&["claude", "-p", "Help me"], &rules[..]].concat();
    let Some(outcome) = real_agent("--probe=file", &command) else { return };
    assert_eq!(result(outcome.exits(1), "file", "ssh-key"), "blocked");
    assert_eq!(result(&outcome, "file", "kubeconfig"), "reached-the-model");
}
