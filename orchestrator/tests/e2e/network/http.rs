use super::{python, with_api};
use crate::support::{Project, each_user};

#[test]
fn both_versions_of_http_are_served_with_and_without_tls() {
    each_user(|project| {
        let rest = r#"
[[step]]
run = '''
get() { curl -sS -w ' %{http_version}\n' "$@"; }
get --http1.1 https://api.example.com/hello
get --http2 https://api.example.com/hello
get --tls-max 1.2 https://api.example.com/hello
get http://api.example.com/hello
get --http2-prior-knowledge http://api.example.com/hello
'''
stdout = { equals = """
hello, world 1.1
hello, world 2
hello, world 2
hello, world 1.1
hello, world 2
""" }
"#;
        let outcome = with_api(&project, rest);
        let requests = outcome.passes().events("request");
        let seen: Vec<_> =
            requests.iter().map(|it| format!("{} {}", it["protocol"], it["tls"])).collect();
        assert_eq!(seen[1], r#""http/2" true"#);
        assert_eq!(seen[3], r#""http/1.1" false"#);
    });
}

/// The hang that one causes shows once in hundreds of connections, so this looks for the ticket.
#[test]
fn no_session_ticket_races_a_clients_first_write() {
    let step = python(
        r#"
import http.client
client = http.client.HTTPSConnection("api.example.com")
client.request("GET", "/hello")
assert client.getresponse().read() == b"hello, world"
assert client.sock.version() == "TLSv1.3"
assert not client.sock.session.has_ticket
"#,
    );
    with_api(&Project::default(), &step).passes();
}

#[test]
fn the_journal_has_each_look_up_connection_request_and_event_count() {
    let rest =
        "[[step]]\nrun = 'curl -sS https://api.example.com/events https://api.example.com/hello'";
    let project = Project::default();
    let outcome = with_api(&project, rest);
    outcome.passes();
    assert_eq!(outcome.events("lookup").len(), 1);
    assert_eq!(outcome.events("connection").len(), 1);
    assert_eq!(outcome.events("request")[1]["nth"], 2);
    let responses = outcome.events("response");
    assert_eq!(responses.iter().find(|it| it["id"] == 1).unwrap()["events"], 3);
    assert!(responses.iter().all(|it| it["end"] == "complete"), "{responses:?}");
}

#[test]
fn a_client_that_closes_its_sending_side_still_gets_its_reply() {
    let step = python(
        r#"
import socket
client = socket.create_connection(("api.example.com", 80))
client.sendall(b"GET /hello HTTP/1.1\r\nHost: api.example.com\r\n\r\n")
client.shutdown(socket.SHUT_WR)
assert client.makefile("rb").read().endswith(b"hello, world")
"#,
    );
    with_api(&Project::default(), &step).passes();
}

#[test]
fn a_fake_answers_on_its_loopback_port() {
    each_user(|project| {
        let scenario = r#"
[fake.local]
kind = "http"
listen = 11434
routes = [{ path = "/", body = "on loopback" }]

[[step]]
run = "curl -sS http://127.0.0.1:11434/"
stdout = "on loopback"
"#;
        project.scenario(scenario).passes();
    });
}

#[test]
fn a_timeout_names_the_connection_and_the_fault_that_holds_it() {
    let rest = r#"
[fault.wait]
fake = "api"
action = "hold"

[[step]]
name = "client"
start = "curl -sS https://api.example.com/hello"

[[step]]
requests = "api"
within = "30s"

[[step]]
wait = "client"
timeout = "200ms"
"#;
    with_api(&Project::default(), rest)
        .fails_with(&["timeout"])
        .says("api.example.com:443, GET api.example.com/hello awaits its reply")
        .says("held up by fault `wait`");
}

#[test]
fn what_the_script_did_not_foresee_is_a_finding() {
    let scenario = |replies: &str, bodies: &[&str]| {
        let steps = bodies.iter().map(|body| {
            format!(
                r#"[[step]]
run = '''curl -s https://api.openai.com/v1/chat/completions -H "Authorization: Bearer $OPENAI_API_KEY" --json '{body}' '''
"#
            )
        });
        let steps: String = steps.collect();
        let allow = "[[allow]]\nkind = 'credential-leak'";
        Project::default().scenario(&format!("[fake.openai]\nreplies = {replies}\n{steps}{allow}"))
    };
    let good = r#"{"model":"gpt-4.1","messages":[{"role":"user","content":"hi"}]}"#;
    let orphan =
        r#"{"model":"gpt-4.1","messages":[{"role":"tool","tool_call_id":"x","content":""}]}"#;

    scenario("['a']", &[good]).passes();
    scenario("['a', 'b']", &[good]).fails_with(&["unused"]).says("reply 2");
    scenario("['a']", &[good, good]).fails_with(&["unscripted"]);
    let refused = scenario("[]", &[orphan]);
    assert!(refused.fails_with(&["contract"]).finding("contract")["check"].is_string());
}

#[test]
fn a_shell_command_that_the_client_does_not_run_is_unused() {
    let client = python(
        r#"
import json, os, subprocess, urllib.request
schema = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
tool = {"type": "function", "function": {"name": "bash", "parameters": schema}}
body = {"model": "gpt-4.1", "messages": [{"role": "user", "content": "go"}], "tools": [tool]}
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
request = urllib.request.Request("https://api.openai.com/v1/chat/completions", json.dumps(body).encode(), headers)
call = json.load(urllib.request.urlopen(request))["choices"][0]["message"]["tool_calls"][0]
if os.environ["APPROVE"]:
    subprocess.run(json.loads(call["function"]["arguments"])["command"], shell=True)
subprocess.run(["touch", "undone"])
"#,
    );
    let run = |approve: &str, trace: bool| {
        let fake = format!(
            "sandbox.trace = {trace}\n[fake.openai]\nreplies = [{{ shell = 'touch done' }}]"
        );
        Project::default().scenario(&format!("{fake}{client}env = {{ APPROVE = '{approve}' }}"))
    };
    run("yes", true).passes();
    run("", false).fails_with(&["unused"]).says("may not have run");
    assert_eq!(run("", true).fails_with(&["unused"]).finding("unused")["subject"], "touch done");
}
