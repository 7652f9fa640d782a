//! `what_ran`, and `backlot diff`.

use serde_json::{Value, json};

use super::{EVENTFUL, FAILS, PASSES, run_into};
use crate::support::Project;

const WITH_INPUTS: &str = r#"
[sandbox]
programs = ["./node_modules/tool/tool"]
mounts = [{ from = "data", to = "/data" }]

[files]
"input.txt" = { from = "input.txt" }

[[step]]
name = "version"
run = "tool"
facts = { kernel = 'kernel (\S+)' }
"#;

fn install_tool(project: &Project, version: &str) {
    let manifest = json!({ "name": "tool", "version": version }).to_string();
    let script = format!(
        "#!/bin/sh\n# {version}\ntouch {} 2>/dev/null\necho kernel 0.1\n",
        project.path("ran-on-the-host").display()
    );
    project
        .file("node_modules/tool/package.json", manifest)
        .executable("node_modules/tool/tool", script);
}

fn project_with_inputs() -> Project {
    let project = Project::default();
    install_tool(&project, "1.0.0");
    project.file("input.txt", "one").file("data/rows.csv", "1").file("data/.env", "A=1");
    project
}

#[test]
fn it_names_the_machine_the_inputs_and_the_programs_without_running_them() {
    let project = project_with_inputs();
    let digest = |file: &str| {
        let output = project.program("sha256sum").arg(file).output().unwrap();
        json!({ "value": format!("sha256:{}", String::from_utf8_lossy(&output.stdout[..64])), "source": "observed" })
    };

    let outcome = project.scenario(WITH_INPUTS);

    let facts = &outcome.passes().scenario()["what_ran"]["facts"];
    assert_eq!(facts["scenario.test.scenario.toml"], digest("test.scenario.toml"));
    assert_eq!(facts["input./workspace/input.txt"], digest("input.txt"));
    assert_eq!(facts["program.tool.digest"], digest("node_modules/tool/tool"));
    assert_eq!(facts["program.tool.version"]["value"], "tool 1.0.0");
    assert_eq!(facts["backend"], json!({ "value": "native", "source": "configured" }));
    assert_eq!(facts["image.digest"]["state"], "not_applicable");
    assert_eq!(facts["kernel"]["value"], super::read("/proc/sys/kernel/osrelease").trim());
    assert_eq!(facts["reported.version.kernel"], json!({ "value": "0.1", "source": "reported" }));
    assert!(!project.path("ran-on-the-host").exists());
}

#[test]
fn a_fake_is_said_to_be_live_only_when_that_was_asked_for() {
    // With no real key to be found, the scenario ends before anything is relayed.
    let project = Project::default();
    project.file("test.scenario.toml", format!("[fake.openai]\nlive = true\n{PASSES}"));
    let is_live =
        |args| project.run(args).scenario()["what_ran"]["facts"].get("fake.openai.live").is_some();

    assert!(is_live(&["--live"]));
    assert!(!is_live(&[]));
}

#[test]
fn it_names_models_and_endpoints_without_their_queries() {
    let outcome = Project::default().scenario(EVENTFUL);

    let facts = &outcome.scenario()["what_ran"]["facts"];
    assert_eq!(facts["fake.openai.kind"]["value"], "openai");
    assert_eq!(facts["model.openai.requested"]["value"], "gpt-4o");
    assert_eq!(facts["model.openai.served"]["source"], "observed");
    assert_eq!(facts["endpoint.api.openai.com"]["value"], "POST /v1/chat/completions");
}

fn changed(project: &Project) -> Vec<String> {
    let document: Value =
        serde_json::from_str(&project.backlot(&["diff", "old", "new", "--json"]).stdout).unwrap();
    let changes = document["changes"].as_array().unwrap();
    changes.iter().map(|change| change["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn diff_shows_exactly_what_changed() {
    let project = project_with_inputs();
    run_into(&project, "old", WITH_INPUTS).passes();
    project.file("data/.env", "A=2").file("data/.git/index", "of no account");
    run_into(&project, "new", WITH_INPUTS).passes();
    project.backlot(&["diff", "old", "new"]).passes().says("No differences");

    install_tool(&project, "2.0.0");
    project.file("data/rows.csv", "2");
    run_into(&project, "new", WITH_INPUTS).passes();

    let shown = "program.tool.version in test\n  - tool 1.0.0\n  + tool 2.0.0\n";
    project.backlot(&["diff", "old", "new"]).exits(1).says(shown);
    assert_eq!(changed(&project), ["input./data", "program.tool.digest", "program.tool.version"]);
}

#[test]
fn a_mount_too_large_to_copy_is_hashed_too() {
    let project = project_with_inputs();
    project.file("data/large", vec![0; 9 << 20]);
    run_into(&project, "old", WITH_INPUTS).passes();
    run_into(project.file("data/.env", "A=2"), "new", WITH_INPUTS).passes();
    assert_eq!(changed(&project), [""; 0]);

    run_into(project.file("data/rows.csv", "2"), "new", WITH_INPUTS).passes();

    assert_eq!(changed(&project), ["input./data"]);
}

#[test]
fn diff_compares_the_two_latest_runs_by_default() {
    let project = Project::default();
    project.file("test.scenario.toml", PASSES).backlot(&["run"]).passes();
    project.backlot(&["diff"]).exits(2).says("too few finished runs");
    project
        .file("test.scenario.toml", FAILS)
        .file("added.scenario.toml", PASSES)
        .backlot(&["run"])
        .exits(1);

    let outcome = project.backlot(&["diff"]);

    outcome
        .exits(1)
        .says("status in test\n  - passed\n  + failed\n")
        .says("status in added\n  - (absent)\n  + passed\n");
    outcome.says("finding step (stdout)");
}
