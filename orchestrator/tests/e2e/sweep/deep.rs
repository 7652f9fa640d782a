//! `--deep`.

use super::{cells, reproducers, sweep_text};
use crate::storage::with_fuse_once;
use crate::support::Project;

#[test]
fn a_file_that_was_valid_must_stay_valid() {
    let scenario = |save: &str| {
        format!(
            r#"files = {{ "~/a.json" = "{{}}", "b.toml" = "a = 1", "c.yml" = "a: 1", "~/d.json" = "{{" }}
            step = [{{ run = '''set -e; save() {{ {save}; }}
                save '[1, 2]' ~/a.json; save 'a = 22' b.toml; save 'a: [1, 2]' c.yml; save '[1]' ~/d.json''' }}]"#
        )
    };
    with_fuse_once(|project| {
        let args = ["--deep", "--fault", "enospc"];
        let outcome = sweep_text(&project, &scenario(r#"echo "$1" >$2"#), &args);
        outcome
            .exits(1)
            .says("distinct defects: 3")
            .says("valid json")
            .says("valid toml")
            .says("valid yaml");
        project.run(&[reproducers(&outcome)[0].to_str().unwrap()]).fails_with(&["step"]);
        let mended = scenario(r#"echo "$1" >$2.new; mv $2.new $2"#);
        sweep_text(&project, &mended, &["--deep", "--fault", "partial-write"]).passes();
    });
}

#[test]
fn valid_tells_a_damaged_database_from_a_whole_one() {
    let scenario = |damage: &str| {
        format!(
            r#"sandbox.programs = ["python3"]
            step = [
                {{ run = ["python3", "-Sc", "import sqlite3; sqlite3.connect('db').execute('create table t (a)')"] }},
                {{ run = "{damage}" }},
                {{ file = "db", valid = "sqlite" }},
            ]"#
        )
    };
    Project::default().scenario(&scenario("true")).passes();
    for damage in ["truncate -s 4096 db", "echo text >db", ": >db"] {
        Project::default().scenario(&scenario(damage)).fails_with(&["step"]);
    }
}

#[test]
fn the_same_command_must_work_again_with_the_same_replies() {
    let scenario = |lock: &str| {
        format!(
            r#"fake.a = {{ kind = "http", hosts = ["a.example"], routes = [{{ body = "ok", times = 1 }}] }}
            step = [{{ run = "set -e; {lock}; curl -fs http://a.example/; rm -r lock" }}]"#
        )
    };
    let (project, args) = (Project::default(), ["--deep", "--fault", "error"]);
    let outcome = sweep_text(&project, &scenario("mkdir lock"), &args);
    let written = reproducers(outcome.exits(1).says("step `again: #1`"));
    project.run(&[written[0].to_str().unwrap()]).fails_with(&["step"]);
    sweep_text(&project, &scenario("mkdir -p lock"), &args).passes().says("1 failed loudly");
    let once_only = scenario("mkdir lock project");
    sweep_text(&project, &once_only, &args).passes().says("running it again is not checked");
}

#[test]
fn a_second_fault_strikes_the_recovery_from_the_first() {
    let scenario = r#"
        fake.a = { kind = "http", hosts = ["a.example"], routes = [{ body = "the answer" }] }
        step = [{ run = "curl -fs http://a.example/ || curl -s http://a.example/", stdout = "the answer" }]"#;
    let project = Project::default();
    sweep_text(&project, scenario, &["--fault", "error"]).passes();
    let outcome = sweep_text(&project, scenario, &["--fault", "error", "--deep"]);
    let second = "a request #2, after error at a request #1 / error / silent";
    assert_eq!(
        cells(outcome.exits(1)),
        ["a request #1 / error / recovered", second].map(String::from).into()
    );
    project.run(&[reproducers(&outcome)[0].to_str().unwrap()]).fails_with(&["step"]);
}
