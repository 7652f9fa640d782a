//! `backlot init` writes a scenario that passes unedited, and that notices a change.

use std::fs;

use crate::support::{Project, each_user, tool};

const AGENT: &str = r#"
from openai import OpenAI
for question in ["One?", "Two?"]:
    reply = OpenAI().chat.completions.create(model="gpt-4.1", messages=[{"role": "user", "content": question}])
    print(reply.choices[0].message.content)
"#;

const CALL: &str = r#"curl -s https://api.openai.com/v1/chat/completions -H "Authorization: Bearer $OPENAI_API_KEY" \
    -H 'Content-Type: application/json' -d '{"model": "m", "messages": [{"role": "user", "content": "a"}]}'"#;

fn written(project: &Project, name: &str) -> toml::Table {
    fs::read_to_string(project.path(format!("{name}.scenario.toml"))).unwrap().parse().unwrap()
}

fn fakes(project: &Project, name: &str) -> Vec<String> {
    written(project, name)["fake"].as_table().unwrap().keys().cloned().collect()
}

#[test]
fn a_real_sdk_script_gets_a_scenario_with_its_vendor_and_calls() {
    let Some(sdks) = tool("sdks/bin") else { return };
    let project = Project::default().on_path(sdks);
    project.file("agent.py", AGENT);
    project.backlot(&["init", "--", "python", "agent.py"]).passes().says("2 model calls to openai");
    assert_eq!(fakes(&project, "agent"), ["openai"]);
    project.run(&[]).passes();

    project.file("agent.py", AGENT.replace(r#", "Two?""#, ""));
    project.run(&[]).fails_with(&["step"]);
}

#[test]
fn hosts_leaks_and_a_failure_are_written_down() {
    each_user(|project| {
        let script = "curl -s 'https://api.example.com/v1/[a]?id=1' -g; getent hosts other.example\n\
                      sleep 600 & echo \"it's ${NOTE}\" >&2; exit 3";
        project.file("my job.sh", script);
        let outcome =
            project.backlot(&["init", "-e", "NOTE=${{ 'odd' }}", "--", "sh", "my job.sh"]);
        outcome
            .passes()
            .says("it ended with 3")
            .says("it's ${{ 'odd' }}")
            .says("run 'my job.scenario.toml'");
        assert_eq!(fakes(&project, "my job"), ["api_example_com"]);

        let outcome = project.run(&[]);
        assert_eq!(outcome.passes().scenario()["status"], "known");
        assert_eq!(outcome.finding("process-leak")["subject"], "sleep 600");
        assert_eq!(outcome.finding("egress")["disposition"], "allowed");
    });
}

#[test]
fn a_key_that_is_needed_but_never_used_is_kept() {
    let project = Project::default();
    project.file("a.sh", format!("test -n \"$GEMINI_API_KEY\" && {CALL}"));
    project.backlot(&["init", "--", "sh", "a.sh"]).passes().says("credential-leak");
    assert!(fakes(&project, "a").contains(&"gemini".to_owned()));
    project.run(&[]).passes();
}

#[test]
fn a_program_that_has_a_preset_gets_it() {
    let project = Project::default();
    let bin = project.executable("bin/codex", "#!/bin/sh\ntest -n \"$CODEX_API_KEY\"").path("bin");
    let project = project.on_path(bin);
    project.backlot(&["init", "--", "codex"]).passes();
    let scenario = written(&project, "codex");
    assert_eq!(scenario["use"][0].as_str(), Some("preset:codex"));
    assert_eq!(scenario["step"][0].get("exit"), None);
}

#[test]
fn nothing_is_overwritten_or_written_in_vain() {
    let project = Project::default();
    project.file("true.scenario.toml", "mine = 1");
    project.backlot(&["init", "--", "true"]).exits(2).says("--force");
    assert!(written(&project, "true").contains_key("mine"));
    project.backlot(&["init", "--force", "--", "true"]).passes();
    assert!(written(&project, "true").contains_key("step"));

    project.backlot(&["init", "--timeout", "1s", "--", "sleep", "600"]).exits(1).says("--timeout");
    project.backlot(&["init", "--", "nonesuch"]).exits(2).says("nonesuch");
    assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 1);
}

#[test]
fn an_existing_pytest_suite_runs_hermetically() {
    let Some(pytest) = tool("pytest/bin") else {
        return;
    };
    let suite = r#"
import os, urllib.error, urllib.request
def test_offline(tmp_path):
    assert "MY_TOKEN" not in os.environ
    open("written", "w").close()
def test_online():
    try:
        urllib.request.urlopen("https://pypi.example/simple")
    except urllib.error.HTTPError:
        pass
"#;
    let project = Project::default().on_path(pytest).env("MY_TOKEN", "the caller's own");
    project.file("test_it.py", suite);
    project.backlot(&["exec", "--", "pytest", "-k", "offline"]).passes().says("1 passed");
    project.backlot(&["exec", "--", "pytest"]).exits(1).says("2 passed").says("pypi.example");
    assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 1);
}
