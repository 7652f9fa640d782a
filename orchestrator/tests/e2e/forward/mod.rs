//! A real server behind `forward`, over HTTP and over raw TCP.

use crate::support::{Project, each_user};

/// Port 8000 streams three events, badly cut, and shows what it was sent. Port 7000 echoes.
const SERVERS: &str = r#"
[sandbox]
programs = ["python3"]

[files]
"servers.py" = '''
import http.server, socketserver, threading
class Events(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(201)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {self.headers['host']}{self.path}\n\ndata: ".encode())
        self.wfile.write(body + b"\n\ndata: last\n\n")
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)
threading.Thread(target=socketserver.ThreadingTCPServer(("", 7000), Echo).serve_forever).start()
http.server.ThreadingHTTPServer(("", 8000), Events).serve_forever()
'''
"dial.py" = '''
import socket, sys
try:
    with socket.create_connection((sys.argv[1], int(sys.argv[2]))) as server:
        server.sendall(b"0123456789")
        server.shutdown(socket.SHUT_WR)
        while data := server.recv(99):
            print(data.decode("latin-1"), end="", flush=True)
    print(" closed")
except OSError as error:
    print("", type(error).__name__)
'''

[[step]]
name = "servers"
start = ["python3", "servers.py"]
ready = { port = 8000 }
"#;

const HTTP: &str = "[fake.api]\nkind = 'forward'\nport = 8000\nhosts = ['api.test']\nlisten = 8001";
const TCP: &str = "[fake.db]\nkind = 'forward'\nprotocol = 'tcp'\nport = 7000\nhosts = ['db.test']\nlisten = 7001";

fn run(fake: &str, rest: &str) -> crate::support::Outcome {
    Project::default().scenario(&format!("{SERVERS}\n{fake}\n{rest}"))
}

#[test]
fn a_restart_two_clients_and_a_wrong_bearer_are_scenarios() {
    each_user(|project| assert_eq!(project.examples("forward").passes().scenarios().len(), 3));
}

#[test]
fn requests_arrive_as_they_were_sent_and_are_checked_like_any_fakes() {
    run(HTTP, r#"
        [[step]]
        run = "curl -s --http2 -d one 'https://api.test/a?b=c' && curl -s -d two -H 'Transfer-Encoding: chunked' 127.0.0.1:8001/d"
        stdout = { in_order = ["data: api.test/a?b=c\n\ndata: one\n\n", "data: 127.0.0.1:8001/d\n\ndata: two\n\ndata: last"] }
        [[step]]
        requests = "api"
        statuses = [201, 201]
        body = { matches = "^(one|two)$" }
    "#).passes();
}

#[test]
fn a_stream_is_cut_between_its_events() {
    run(
        HTTP,
        r#"
        [fault.it]
        fake = "api"
        action = "reset"
        after_events = 2
        [[step]]
        run = "curl -s --http1.1 -d second https://api.test/"
        exit = 56
        stdout = { contains = "data: second\n\n", lacks = "last" }
    "#,
    )
    .passes();
}

#[test]
fn the_port_is_the_sandboxs_and_never_the_hosts() {
    let on_the_host = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    on_the_host.set_nonblocking(true).unwrap();
    let port = on_the_host.local_addr().unwrap().port();
    Project::default()
        .scenario(&format!(
            r#"
        fake.api = {{ kind = "forward", port = {port}, listen = 8001 }}
        [[step]]
        run = "curl -s 127.0.0.1:8001"
        exit = 56
    "#
        ))
        .passes();
    assert!(on_the_host.accept().is_err());
}

#[test]
fn a_credential_for_another_host_is_caught_on_raw_tcp() {
    run(
        TCP,
        r#"
        [credential.deploy]
        env = "TOKEN"
        [[step]]
        run = ["bash", "-c", 'exec 3<>/dev/tcp/db.test/7000; echo "$TOKEN" >&3; read -u 3']
    "#,
    )
    .fails_with(&["credential-leak"]);
}

#[test]
fn each_fault_on_raw_tcp_shows_its_symptom_until_healed() {
    let cases = [
        ("action = 'refuse'", "equals = ' ConnectionRefusedError'"),
        ("action = 'reset', after_bytes = 4", "equals = '0123 ConnectionResetError'"),
        ("action = 'truncate', after_bytes = 4", "equals = '0123 closed'"),
        ("action = 'corrupt', after_bytes = 4", "contains = '0123', lacks = '456789'"),
        ("action = 'slice', size = '3B'", "equals = '0123456789 closed'"),
        ("action = 'throttle', rate = '1KB/s'", "equals = '0123456789 closed'"),
        ("action = 'latency', duration = '10ms'", "equals = '0123456789 closed'"),
    ];
    let (mut faults, mut steps) = ("[fault]\n".to_owned(), String::new());
    for (index, (fault, symptom)) in cases.iter().enumerate() {
        faults += &format!("f{index} = {{ fake = 'db', {fault} }}\n");
        steps += &format!("[[step]]\ninject = 'f{index}'\n");
        for address in ["db.test 7000", "127.0.0.1 7001"] {
            steps += &format!(
                "[[step]]\nrun = 'python3 -S dial.py {address}'\nstdout = {{ {symptom} }}\n"
            );
        }
        steps += &format!("[[step]]\nheal = 'f{index}'\n");
    }
    let healthy = "[[step]]\nrun = 'python3 dial.py db.test 7000'\nstdout = '0123456789 closed'";
    run(TCP, &format!("{faults}{steps}{healthy}")).passes();
}

#[test]
fn a_stalled_tcp_stream_goes_on_when_healed() {
    run(
        TCP,
        r#"
        [fault.it]
        fake = "db"
        action = "stall"
        after_bytes = 4
        [[step]]
        name = "client"
        start = "python3 dial.py db.test 7000"
        [[step]]
        until = "client"
        output = { equals = "0123" }
        within = "30s"
        [[step]]
        heal = "it"
        [[step]]
        wait = "client"
        stdout = "0123456789 closed"
    "#,
    )
    .passes();
}
