//! A stand-in is a real process.

use std::fs;

use crate::support::{Project, each_user};

pub const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;

#[test]
fn each_answers_version_and_help_and_refuses_other_uses() {
    Project::default().scenario(r#"
        [fake]
        codex-app-server = { version = "0.150.0" }
        acp = {}
        opencode-server = {}
        mcp = { program = "/opt/tools/mcp-server" }

        [[step]]
        run = "codex --version && copilot --version && opencode --version && /opt/tools/mcp-server --version"
        stdout = { equals = "codex-cli 0.150.0\nGitHub Copilot CLI 1.0.45\n1.19.5\nmcp 1.0.0" }
        [[step]]
        run = "copilot --help"
        stdout = "--acp"
        [[step]]
        run = "codex exec hello"
        exit = 2
        [[step]]
        processes = "codex --version"
        count = 1
    "#).passes();
}

#[test]
fn it_runs_in_an_image_that_has_no_files_or_a_foreign_c_library() {
    each_user(|project| {
        fs::create_dir(project.path("empty")).unwrap();
        project.own(&project.path("empty"));
        // Any use of the image's loader or libraries would fail.
        for path in ["lib64/ld-linux-x86-64.so.2", "lib/libc.so.6", "lib/libgcc_s.so.1"] {
            project.executable(format!("foreign/{path}"), "not a library");
        }
        let outcome = project.scenario(&format!(
            r#"
            matrix.image = ["empty", "foreign"]
            sandbox.image = "dir:${{{{ matrix.image }}}}"
            env.LD_LIBRARY_PATH = "/lib"
            fake.mcp = {{}}
            [[step]]
            run = ["mcp"]
            stdin = '{PING}'
            stdout = {{ json = {{ "$.id" = 1 }} }}
        "#
        ));
        assert_eq!(outcome.passes().scenarios().len(), 2);
    });
}

#[test]
fn a_wedged_one_outlives_its_host_and_the_report_says_what_it_was_sent() {
    let scenario = |ignore: &str| {
        format!(
            r#"
        fake.mcp.ignore = {ignore}
        [[step]]
        run = ["bash", "-c", '''coproc mcp; echo '{PING}' >&${{COPROC[1]}}; read -u ${{COPROC[0]}}; kill $COPROC_PID''']
    "#
        )
    };
    let project = Project::default();
    project.scenario(&scenario(r#"["TERM"]"#)).passes();
    project.scenario(&scenario(r#"["eof"]"#)).passes();
    let outcome = project.scenario(&scenario(r#"["TERM", "eof"]"#));
    let leak = outcome.fails_with(&["process-leak"]).says("SIGTERM").finding("process-leak");
    assert_eq!(leak["subject"], "mcp");
}

#[test]
fn its_child_escapes_a_signal_to_the_group() {
    let outcome = Project::default().scenario(
        r#"
        sandbox.grace = "200ms"
        fake.opencode-server.spawn = ["sleep", "600"]
        [[step]]
        name = "server"
        start = ["opencode", "serve"]
        ready = { output = "listening on http://127.0.0.1:4096" }
        [[step]]
        stop = "server"
        group = true
    "#,
    );
    let leak = outcome.fails_with(&["process-leak"]).finding("process-leak");
    assert_eq!(leak["subject"], "sleep 600");
}

#[test]
fn a_server_holds_its_port_while_it_lives_and_its_sessions_outlive_it() {
    let outcome = Project::default().scenario(r#"
        sandbox.grace = "200ms"
        env.OPENCODE_SERVER_PASSWORD = "sesame"
        fake.opencode-server = {}
        [[step]]
        name = "first"
        start = ["opencode", "serve", "--port", "5000"]
        ready = { port = 5000 }
        [[step]]
        run = "curl -sw '%{http_code}' 127.0.0.1:5000/session && curl -su opencode:sesame --json '{\"title\":\"kept\"}' 127.0.0.1:5000/session"
        stdout = { in_order = ["401", "kept"] }
        [[step]]
        run = ["opencode", "serve", "--port", "5000"]
        exit = 1
        stderr = "in use"
        [[step]]
        stop = "first"
        signal = "KILL"
        [[step]]
        run = "(opencode serve --port 5000 &) | head -n 1 && curl -su opencode:sesame 127.0.0.1:5000/session"
        stdout = "kept"
    "#);
    outcome.fails_with(&["process-leak", "listener-leak"]);
}

#[test]
fn a_credential_is_traced_into_its_stdin_and_its_environment() {
    let project = Project::default();
    let scenario = |credential: &str, command: &str| {
        format!(
            r#"
        fake.mcp = {{}}
        credential.deploy = {{ env = "TOKEN"{credential} }}
        [[step]]
        run = '''{command} | mcp'''
    "#
        )
    };
    let sent = format!(r#"printf '{}' "$TOKEN""#, PING.replace('}', r#","params":{"key":"%s"}}"#));
    project.scenario(&scenario("", "true")).passes();
    project.scenario(&scenario("", &sent)).fails_with(&["credential-leak"]);
    project.scenario(&scenario(", programs = []", "true")).fails_with(&["credential-leak"]);
}

#[test]
fn a_long_message_arrives_whole_and_an_endless_one_is_a_limit() {
    let project = Project::default();
    project.scenario(r#"
        fake.mcp = {}
        [[step]]
        run = '''{ printf '{"jsonrpc":"2.0","method":"ping","id":"'; head -c 1000000 /dev/zero | tr '\0' x; echo '"}'; } | mcp | tr -cd x | wc -c'''
        stdout = { equals = "1000000" }
    "#).passes();
    project
        .scenario(
            r#"
        fake.mcp = {}
        [[step]]
        run = "mcp </dev/zero"
        exit = 1
    "#,
        )
        .fails_with(&["limit"]);
}

#[test]
fn a_line_that_is_no_message_is_a_contract_finding() {
    let outcome = Project::default().scenario(
        r#"
        fake.acp = {}
        [[step]]
        run = "echo debugging output | copilot --acp"
        stdout = "-32700"
    "#,
    );
    assert_eq!(outcome.fails_with(&["contract"]).finding("contract")["check"], "rpc.json");
}
