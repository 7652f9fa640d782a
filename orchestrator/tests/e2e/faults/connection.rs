//! Faults that strike before there is a request: look-ups, connections and certificates.

use super::before_during_and_after;
use crate::network::{python, with_api};
use crate::support::{Outcome, Project, each_user};

const CURL: &str = "[[step]]\nrun = 'curl -sS https://api.example.com/hello'";
const HELLO: &str = "stdout = 'hello, world'";

fn fault(action: &str) -> String {
    format!("[fault.it]\nhost = '*.example.com'\naction = '{action}'\n")
}

fn assert_symptom(
    project: &Project,
    action: &str,
    step: &str,
    healthy: &str,
    symptom: &str,
) -> Outcome {
    let outcome =
        with_api(project, &(fault(action) + &before_during_and_after(step, healthy, symptom)));
    assert_eq!(outcome.passes().events("fault-fired")[0]["action"], action);
    outcome
}

fn look_up() -> String {
    python(
        r#"
import socket
try:
    print(socket.getaddrinfo("api.example.com", 443)[0][4][0])
except socket.gaierror as error:
    print({socket.EAI_NONAME: "no such name", socket.EAI_AGAIN: "try again"}[error.errno])
"#,
    )
}

#[test]
fn nxdomain_and_servfail_give_the_resolvers_two_errors() {
    each_user(|project| {
        let resolved = "stdout = '198.18.0.1'";
        assert_symptom(&project, "nxdomain", &look_up(), resolved, "stdout = 'no such name'");
        assert_symptom(&project, "servfail", &look_up(), resolved, "stdout = 'try again'");
    });
}

#[test]
fn dns_timeout_sends_no_answer() {
    // Queries are answered in order, so the second one's answer shows that the first has none.
    let step = python(
        r#"
import socket
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.connect(("192.0.2.53", 53))
for name in [b"\3api\7example\3com", b"\x09localhost"]:
    udp.send(udp.getsockname()[1].to_bytes(2, "big") + b"\1\0\0\1\0\0\0\0\0\0" + name + b"\0\0\1\0\1")
print("answered" if b"example" in udp.recv(512) else "silence")
"#,
    );
    assert_symptom(
        &Project::default(),
        "dns-timeout",
        &step,
        "stdout = 'answered'",
        "stdout = 'silence'",
    );
}

#[test]
fn nth_counts_look_ups_and_not_their_queries() {
    let step = look_up();
    let steps = ["198.18", "try again", "198.18"].map(|it| format!("{step}stdout = '{it}'\n"));
    let scenario = format!("{}nth = 2\n{}", fault("servfail"), steps.concat());
    with_api(&Project::default(), &scenario).passes();
}

#[test]
fn refuse_fails_the_connect_itself() {
    each_user(|project| {
        assert_symptom(&project, "refuse", CURL, HELLO, "exit = 7");
    });
}

#[test]
fn nth_counts_connections() {
    let steps = [7, 7, 0].map(|exit| format!("{CURL}\nexit = {exit}\n"));
    let scenario = format!("{}nth = [1, 2]\n{}", fault("refuse"), steps.concat());
    with_api(&Project::default(), &scenario).passes();
}

#[test]
fn offline_fails_look_ups_and_leaves_no_route() {
    each_user(|project| {
        assert_symptom(&project, "offline", CURL, HELLO, "exit = 6");
        let connect = python(
            "import errno, socket\nprint(errno.errorcode.get(socket.socket().connect_ex(('198.18.0.1', 443)), 'connected'))",
        );
        let steps =
            before_during_and_after(&connect, "stdout = 'connected'", "stdout = 'ENETUNREACH'");
        with_api(&project, &format!("{}{CURL}\n{steps}", fault("offline"))).passes();
    });
}

#[test]
fn a_black_hole_answers_no_syn_until_it_is_healed() {
    each_user(|project| {
        // SYNs are answered in order, so a second connection shows that the first has had its turn.
        let scenario = r#"
[fake.other]
kind = "http"
hosts = ["other.example.net"]
routes = [{ body = "up" }]

[[step]]
name = "client"
start = ["/usr/bin/python3", "-uc", '''
import select, socket, urllib.request
hole = socket.socket()
hole.setblocking(False)
hole.connect_ex(("api.example.com", 443))
urllib.request.urlopen("http://other.example.net/")
SYN_SENT = 2
assert hole.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == SYN_SENT
print("unanswered")
select.select([], [hole], [])
assert hole.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0
''']
ready = { output = "unanswered" }

[[step]]
heal = "it"

[[step]]
wait = "client"
"#;
        with_api(&project, &(fault("blackhole") + scenario)).passes();
    });
}

#[test]
fn an_outage_does_not_spare_a_connection_that_is_already_open() {
    let scenario = r#"
[[step]]
name = "client"
start = ["/usr/bin/python3", "-uc", '''
import http.client
connection = http.client.HTTPConnection("api.example.com")
for _ in range(2):
    connection.request("GET", "/hello")
    print(connection.getresponse().read())
    input()
''']
ready = { output = "hello" }

[[step]]
inject = "it"

[[step]]
send = "client"
text = "\n\n"

[[step]]
wait = "client"
exit = 1
stderr = "ConnectionResetError"
"#;
    with_api(&Project::default(), &(fault("refuse") + scenario)).passes();
}

#[test]
fn a_fake_on_loopback_refuses_too() {
    each_user(|project| {
        let fake = "[fake.local]\nkind = 'http'\nlisten = 8080\nroutes = [{ body = 'up' }]\n";
        let fault = "[fault.it]\nfake = 'local'\naction = 'refuse'\n";
        let curl = "[[step]]\nrun = 'curl -sS http://127.0.0.1:8080/'";
        let steps = before_during_and_after(curl, "stdout = 'up'", "exit = 7");
        project.scenario(&format!("{fake}{fault}{steps}")).passes();
    });
}

#[test]
fn each_bad_certificate_is_refused_for_its_own_reason_and_is_no_finding() {
    for (action, reason) in [
        ("cert-expired", "certificate has expired"),
        ("cert-wrong-host", "no alternative certificate subject name"),
        ("cert-untrusted", "unable to get local issuer"),
    ] {
        let symptom = format!("exit = 60\nstderr = '{reason}'");
        assert_symptom(&Project::default(), action, CURL, HELLO, &symptom);
    }
}
