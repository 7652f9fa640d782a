//! `[service.NAME]`.

use crate::support::{Project, each_user};

const WEB: &str = r#"
[service.web]
start = ["python3", "-m", "http.server", "8000"]
ready = { port = 8000 }
"#;

#[test]
fn services_surround_the_steps_which_keep_their_numbers() {
    let project = Project::default();
    project.file("base.toml", "[service.first]\nstart = 'false'\nready = { output = 'on' }");
    let outcome = project.scenario(
        r#"
use = "base.toml"

[[step]]
run = "echo ${{ var.port }}"
stdout = { equals = "4321\n" }
capture = { word = '(\d+)' }

[[step]]
send = "second"
text = "got ${{ var.word }}\n"

[[step]]
until = "second"
output = "4321 too\ngot 4321"

[[step]]
run = "false"

[service.first]
start = "echo on 4321; exec sleep 60"
capture = { port = 'on (\d+)' }

[service.second]
start = "echo ${{ var.port }} too; exec cat"
"#,
    );
    let steps = outcome.fails_with(&["step"]).scenario()["steps"].as_array().unwrap();
    let names: Vec<_> = steps.iter().map(|step| step["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["first", "second", "#1", "#2", "#3", "#4"]);
    assert_eq!(outcome.findings().len(), 1, "{outcome}");
    assert_eq!(outcome.finding("step")["step"], "#4");
    outcome.says("test.scenario.toml:17");
    assert!(steps[0]["signal"].as_str().unwrap().contains("TERM"), "{steps:?}");
}

#[test]
fn exec_has_the_services_of_a_used_file() {
    each_user(|project| {
        project.file("web.toml", WEB).file("page", "served");
        let curl = ["exec", "--use", "web.toml", "--", "curl", "-fsS", "localhost:8000/page"];
        let outcome = project.backlot(&curl);
        assert_eq!((&*outcome.passes().stdout, &*outcome.stderr), ("served", ""));
    });
}

#[test]
fn a_service_is_audited() {
    let project = Project::default();
    let outcome = project.scenario(
        "[service.db]\nstart = 'sleep 60 & echo up; exec sleep 61'\nready.output = 'up'\n[[step]]\nrun = 'true'",
    );
    assert_eq!(outcome.fails_with(&["process-leak"]).finding("process-leak")["step"], "db");
    outcome.says("test.scenario.toml:2");

    project.file("db.toml", "[service.db]\nstart = 'echo no disk; exit 4'\nready.port = 1");
    let outcome = project.backlot(&["exec", "--use", "db.toml", "--", "echo", "ran"]);
    assert_eq!(outcome.exits(1).says("the service `db` failed").says("| no disk").stdout, "");
}

#[test]
fn mistakes_are_located() {
    let project = Project::default();
    for (text, message, line) in [
        ("[service.a]\nrun = 'x'", "a service has no `run`", 2),
        ("[service.a]\nstart = 'x'\nname = 'b'", "a service has no `name`", 3),
        ("[service.a]\nready.port = 1", "needs `start`", 1),
        ("[[service]]\nstart = 'x'", "write `[service.NAME]`", 1),
        ("[service]\nstart = 'x'", "write `[service.NAME]`", 2),
        ("[service.a]\nstart = 'x'\nready.port = 0", "a port is from 1", 3),
        ("[service.a]\nstart = '${{ var.v }}'", "step #1 captures it", 2),
        ("[service.last]\nstart = 'x'", "two steps are called `last`", 4),
    ] {
        let step = "[[step]]\nname = 'last'\nrun = 'true'\ncapture.v = '(.)'";
        let outcome = project.scenario(&format!("{text}\n{step}"));
        outcome.exits(2).says(message).says(&format!("test.scenario.toml:{line}"));
    }
    project.scenario(WEB).exits(2).says("has no steps");
}

#[test]
fn a_sweep_keeps_the_services_in_its_reproductions() {
    let project = Project::default();
    project.file(
        "order.scenario.toml",
        r#"
service.echo.start = ["cat"]
fake.shop = { kind = "http", hosts = ["shop.example"], routes = [{ body = "ok" }] }

[[step]]
send = "echo"
text = "hi"

[[step]]
run = "curl -s https://shop.example/ || true"
stdout = "ok"
"#,
    );
    let outcome =
        project.backlot(&["sweep", "--fault", "nxdomain", "--out", "out", "order.scenario.toml"]);
    outcome.exits(1);
    let written = "out/1-silent-after-nxdomain.scenario.toml";
    let text = std::fs::read_to_string(project.path(written)).expect(&outcome.stdout);
    assert!(text.contains("[service.echo]") && text.contains("send = \"echo\""), "{text}");
    assert_eq!(project.run(&[written]).fails_with(&["step"]).finding("step")["step"], "#2");
}
