//! Faults on forwarded TCP, in front of a real echo server.

use super::{assert_delayed, before_during_and_after, delays};
use crate::network::python;
use crate::support::{Outcome, Project};

const ECHO: &str = r#"
[fake.echo]
kind = "forward"
protocol = "tcp"
hosts = ["echo.example.com"]
port = 7000

[[step]]
name = "server"
start = ["/usr/bin/python3", "-uc", """
import socketserver
class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile:
            print("heard", line.decode())
            self.wfile.write(line)
socketserver.ThreadingTCPServer(("127.0.0.1", 7000), Echo).serve_forever()
"""]
ready = { port = 7000 }
"#;

fn with_echo(fault: &str, steps: &str) -> Outcome {
    Project::default().scenario(&format!("{ECHO}{steps}\n[fault.it]\nfake = 'echo'\n{fault}"))
}

/// Says one line, and prints what came back and how the connection ended.
const CLIENT: &str = r#"
import socket
heard = b""
try:
    client = socket.create_connection(("echo.example.com", 7000))
    client.sendall(b"abcdefgh\n")
    client.shutdown(socket.SHUT_WR)
except ConnectionRefusedError:
    raise SystemExit(print("refused"))
except OSError:
    pass
try:
    while chunk := client.recv(99):
        heard += chunk
    print(heard, "ended")
except ConnectionResetError:
    print(heard, "reset")
"#;
const WHOLE: &str = r"b'abcdefgh\n' ended";

#[test]
fn delays_hold_a_connection_up() {
    let step = format!("{}stdout = '''{WHOLE}'''", python(CLIENT));
    let scenario = format!("{ECHO}{}", delays("echo", "40B/s", &step));
    assert_delayed(&Project::default().scenario(&scenario));
}

#[test]
fn each_fault_shows_on_a_new_connection() {
    let client = python(CLIENT);
    for (fault, symptom) in [
        ("action = 'refuse'", "refused"),
        ("action = 'reset'\nafter_bytes = 3", "b'abc' reset"),
        ("action = 'truncate'\nafter_bytes = 3", "b'abc' ended"),
        ("action = 'corrupt'\nafter_bytes = 3", r"b'abc\x01\x01\x01\x01h\n' ended"),
        ("action = 'slice'", WHOLE),
    ] {
        let [healthy, symptom] = [WHOLE, symptom].map(|it| format!("stdout = '''{it}'''"));
        with_echo(fault, &before_during_and_after(&client, &healthy, &symptom)).passes();
    }
}

/// The client has talked once, the fault is injected, and the server has heard its second line.
const OPEN_CONNECTION: &str = r#"
[[step]]
name = "client"
start = ["/usr/bin/python3", "-uc", '''
import socket
client = socket.create_connection(("echo.example.com", 7000))
client.sendall(b"first\n")
print(client.recv(99))
client.sendall(input().encode() + b"\n")
print(client.recv(99))
''']
ready = { output = "first" }

[[step]]
inject = "it"

[[step]]
send = "client"
text = "second\n"

[[step]]
until = "server"
output = "heard second"
"#;

#[test]
fn a_reset_reaches_a_connection_that_was_open_before_it() {
    let end = "[[step]]\nwait = 'client'\nexit = 1\nstderr = 'ConnectionResetError'";
    with_echo("action = 'reset'", &format!("{OPEN_CONNECTION}{end}")).passes();
}

#[test]
fn hold_lets_the_bytes_take_effect_and_keeps_the_answer_back() {
    let end = "[[step]]\nwait = 'client'\ntimeout = '500ms'";
    with_echo("action = 'hold'", &format!("{OPEN_CONNECTION}{end}"))
        .fails_with(&["timeout"])
        .says("has had 6 bytes of its reply");
}
