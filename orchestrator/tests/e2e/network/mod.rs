//! DNS, TLS, HTTP and trust.

mod bounds;
mod dns;
mod egress;
mod http;
mod requests;
mod trust;
mod unexplained;

use crate::support::{Outcome, Project};

/// A fake with a whole body, a stream and a sink, none of which has to be asked for.
pub const API: &str = r#"
[fake.api]
kind = "http"
hosts = ["api.example.com"]
routes = [
  { path = "/hello", body = "hello, world", times = "any" },
  { path = "/events", events = ["one", "two", "three"], times = "any" },
  { path = "/upload", status = 201, body = "stored", times = "any" },
]
"#;

/// A step that runs `code`, and fails if it raises.
pub fn python(code: &str) -> String {
    format!("\n[[step]]\nrun = ['/usr/bin/python3', '-uc', '''\n{code}\n''']\n")
}

/// Runs `rest` in a scenario that has [`API`].
pub fn with_api(project: &Project, rest: &str) -> Outcome {
    project.scenario(&format!("{API}\n{rest}"))
}

/// The subjects of the findings of one kind, sorted.
pub fn subjects<'a>(outcome: &'a Outcome, kind: &str) -> Vec<&'a str> {
    let of_kind = outcome.findings().into_iter().filter(|it| it["kind"] == kind);
    let mut subjects: Vec<_> = of_kind.map(|it| it["subject"].as_str().unwrap()).collect();
    subjects.sort_unstable();
    subjects
}

/// Each `buggy` example shows its pinned bug, and each `mended` one passes.
fn assert_pairs(folder: &str, pairs: usize) {
    let outcome = Project::default().examples(folder);
    assert_eq!(outcome.passes().scenarios().len(), 2 * pairs, "{outcome}");
    for scenario in outcome.scenarios() {
        let is_buggy = scenario["name"].as_str().unwrap().ends_with("buggy");
        assert_eq!(scenario["status"], if is_buggy { "known" } else { "passed" }, "{outcome}");
    }
}

#[test]
fn the_network_examples_tell_the_bug_from_its_fix() {
    assert_pairs("network", 4);
}

#[test]
fn the_trust_example_tells_the_bug_from_its_fix() {
    assert_pairs("trust", 1);
}
