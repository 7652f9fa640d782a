//! The vendors' official JavaScript SDKs, in the very scenarios that the Python ones pass.

use std::fs;

use crate::support::{Outcome, Project, tool};

/// Runs a scenario of `js/`, or one of `scenarios/sdks/` with these replacements.
fn run(name: &str, differences: &[(&str, &str)]) -> Option<Outcome> {
    let (node, modules) = (tool("agents/bin")?, tool("sdks-js/node_modules")?);
    let project = Project::default().on_path(node);
    project.copy_in("../scenarios/sdks", "").copy_in("tests/e2e/sdks/js", "");
    let edit = |file: &str, replacements: &[(&str, &str)]| {
        let text = fs::read_to_string(project.path(file)).unwrap();
        project
            .file(file, replacements.iter().fold(text, |text, (old, new)| text.replace(old, new)));
    };
    edit("common.toml", &[("\"node_modules\"", &format!("{:?}", modules.to_str()?))]);
    let file = format!("{name}.scenario.toml");
    edit(&file, &[&[("\"python3\"", "\"node\""), (".py\"", ".mjs\"")], differences].concat());
    Some(project.run(&["--timeout", "4m", &file]))
}

#[test]
fn each_sdk_completes_its_turns() {
    let mantle = r#"sdk = [
        { name = "anthropic.OnMantle", fake = "bedrock", stop = "end_turn", tools = "tool_use" },"#;
    if let Some(outcome) = run("turns", &[("sdk = [", mantle)]) {
        assert_eq!(outcome.passes().scenarios().len(), 14);
    }
}

#[test]
fn each_sdk_throws_its_own_errors() {
    let differences = [
        ("APIStatusError", "APIError"),
        ("serviceUnavailableException", "ServiceUnavailableException"),
    ];
    if let Some(outcome) = run("errors", &differences) {
        assert_eq!(outcome.passes().scenarios().len(), 6);
    }
}

#[test]
fn each_sdk_embeds_and_anthropics_runs_its_tool_loop() {
    if let Some(outcome) = run("helpers", &[]) {
        outcome.passes();
    }
}

#[test]
fn langchain_finds_the_right_one_of_ten_documents() {
    if let Some(outcome) = run("rag", &[]) {
        outcome.passes();
    }
}
