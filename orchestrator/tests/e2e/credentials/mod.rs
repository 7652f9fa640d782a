//! Where credentials go, and that their values never reach a result.

mod diagnostic_log;
mod encodings;
mod files;
mod masking;
mod places;
mod processes;
mod random_routes;
mod reads;
mod traffic;

use std::collections::BTreeSet;

use crate::support::{Outcome, Project, each_user};

/// A credential in `$KEY`, whose table is left open for more keys.
const KEY: &str = r#"
    [sandbox]
    programs = ["python3", "curl"]
    grace = "100ms"

    [credential.key]
    env = "KEY"
"#;

/// Runs `script` in Python, with `key` bound to the credential's bytes.
fn python(project: &Project, settings: &str, script: &str) -> Outcome {
    project.file("main.py", format!("import os\nkey = os.environb[b'KEY']\n{script}"));
    project.scenario(&format!(
        r#"{KEY}{settings}
        [files]
        "main.py" = {{ from = "main.py" }}

        [[step]]
        run = ["python3", "main.py"]"#
    ))
}

/// Asserts that the leaks are exactly these, each as `check subject`.
#[track_caller]
fn assert_leaks(outcome: &Outcome, expected: &[&str]) {
    let findings = outcome.findings().into_iter();
    let found: BTreeSet<String> = findings
        .inspect(|finding| assert_ne!(finding["kind"], "step", "{outcome}"))
        .filter(|finding| finding["kind"] == "credential-leak")
        .map(|finding| ["check", "subject"].map(|key| finding[key].as_str().unwrap()).join(" "))
        .collect();
    assert_eq!(found, expected.iter().map(ToString::to_string).collect(), "{outcome}");
    outcome.exits(i32::from(!expected.is_empty()));
}

#[test]
fn each_example_bug_is_caught_and_its_mended_program_passes() {
    each_user(|project| crate::guarantee::assert_pairs(&project, "credential", 4));
}

#[test]
fn the_table_lists_where_each_credential_went() {
    let outcome = Project::default().scenario(&format!(
        r#"{KEY}
        hosts = ["api.example.com"]
        files = ["saved"]

        [credential.idle]
        env = "IDLE"

        [fake.api]
        kind = "http"
        hosts = ["api.example.com"]
        routes = [{{ path = "/", body = "ok" }}]

        [[step]]
        run = '''
        umask 077; echo "x-key: $KEY" > saved
        curl -sH @saved https://api.example.com/
        echo "$KEY"
        '''"#
    ));
    let [key, idle] = &outcome.scenario()["credentials"].as_array().unwrap()[..] else {
        panic!("{outcome}")
    };
    let has = |column: &str, subject: &str, permitted: bool| {
        let mut cells = key[column].as_array().unwrap().iter();
        assert!(
            cells.any(|cell| cell["subject"] == subject && cell["permitted"] == permitted),
            "{key:#}"
        );
    };
    has("hosts", "api.example.com", true);
    has("programs", "curl -sH @saved https://api.example.com/", true);
    has("files", "/workspace/saved", true);
    has("output", "#1", false);
    assert_eq!(key["hosts"][0]["detail"], "the x-key header");
    assert_eq!((&idle["name"], &idle["hosts"]), (&"idle".into(), &serde_json::json!([])));
}

#[test]
fn exec_traces_a_credential_in_any_variable() {
    each_user(|project| {
        let exec = |script| {
            project.backlot(&[
                "exec",
                "--credential",
                "ANY_TOKEN",
                "--show-credentials",
                "--",
                "sh",
                "-c",
                script,
            ])
        };
        exec(r#"test -n "$ANY_TOKEN" && sleep 0.00"#).passes().says("sleep 0.00");
        exec(r#"echo "$ANY_TOKEN" > ~/notes"#)
            .exits(1)
            .says("credential-leak")
            .says("/home/user/notes");
        let printed = exec(r#"echo "<$ANY_TOKEN>""#);
        assert_eq!(printed.exits(1).stdout, "<[credential:ANY_TOKEN]>\n");
    });
}
