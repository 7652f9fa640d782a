//! The `requests` check.

use super::with_api;
use crate::support::Project;

const TRAFFIC: &str = r#"
[[step]]
name = "first"
run = """curl -s https://api.example.com/upload -H 'X-Try: 1' -d '{"n": 1}' """

[[step]]
name = "second"
run = """
curl -s https://api.example.com/upload -H 'X-Try: 2' -d '{"n": 1}'
curl -s 'https://api.example.com/hello?to=you'
"""
"#;

fn checks(checks: &[&str]) -> String {
    let step = |(index, keys)| {
        format!("[[step]]\nname = 'check {index}'\nalways = true\nrequests = 'api'\n{keys}\n")
    };
    TRAFFIC.to_owned() + &checks.iter().enumerate().map(step).collect::<String>()
}

#[test]
fn checks_that_hold_pass() {
    let holding = checks(&[
        "count = 3\nstatuses = [201, 201, 200]\nmethods = ['POST', 'POST', 'GET']",
        "during = 'first'\ncount = 1\nheaders = 'x-try: 1'",
        "during = 'second'\nnth = -1\npath = '/hello?to=you'",
        "when = { method = 'POST' }\nnth = 2\nsame_body_as = 1\nbody = { json = { '$.n' = 1 } }",
        "when = 'absent'\ncount = 0",
    ]);
    with_api(&Project::default(), &holding).passes();
}

#[test]
fn each_key_fails_under_its_own_name() {
    let cases = [
        ("count", "count = 2"),
        ("requests", "when = { path = '/absent' }"),
        ("nth", "nth = -4"),
        ("statuses", "statuses = [201, 201]"),
        ("methods", "during = 'second'\nmethods = ['GET', 'POST']"),
        ("same_body_as", "nth = 3\nsame_body_as = 1"),
        ("same_body_as", "during = 'first'\nsame_body_as = 1"),
        ("path", "path = '/upload'"),
        ("headers", "when = { method = 'POST' }\nheaders = 'x-try: 1'"),
        ("body", "nth = 1\nbody = { json = { '$.n' = 2 } }"),
    ];
    let outcome = with_api(&Project::default(), &checks(&cases.map(|(_, keys)| keys)));
    let findings = outcome.fails_with(&["step"]).findings();
    let failed: Vec<_> = findings.iter().map(|it| it["check"].as_str().unwrap()).collect();
    assert_eq!(failed, cases.map(|(key, _)| key), "{outcome}");
}
