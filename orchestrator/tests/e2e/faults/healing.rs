//! A healed fault does nothing more to an exchange that it had already begun on.

use crate::network::{python, with_api};
use crate::support::Project;

#[test]
fn healing_lets_a_sliced_reply_flow() {
    let scenario = r#"
[fault.it]
fake = "api"
action = "slice"
duration = "1h"

[[step]]
name = "client"
start = "curl -sSN -D /dev/stdout http://api.example.com/hello"
ready = { output = "200 OK" }

[[step]]
heal = "it"

[[step]]
wait = "client"
stdout = "hello, world"
"#;
    with_api(&Project::default(), scenario).passes();
}

#[test]
fn a_cut_that_is_reached_after_the_healing_is_not_struck() {
    for action in ["reset", "truncate", "corrupt", "stall"] {
        let scenario = format!(
            r#"
[fault.pause]
fake = "api"
action = "stall"
after_bytes = 5

[fault.it]
fake = "api"
action = "{action}"
after_bytes = 7

[[step]]
name = "client"
start = "curl -sSN http://api.example.com/hello"
ready = {{ output = "hello" }}

[[step]]
heal = "it"

[[step]]
heal = "pause"

[[step]]
wait = "client"
stdout = "hello, world"
"#
        );
        let outcome = with_api(&Project::default(), &scenario);
        assert_eq!(outcome.fails_with(&["unused"]).finding("unused")["subject"], "it");
    }
}

#[test]
fn a_query_that_is_repeated_after_the_healing_is_answered() {
    let client = python(
        r#"
import socket
udp = socket.socket(type=socket.SOCK_DGRAM)
def ask():
    udp.sendto(b"\x12\x34\1\0\0\1\0\0\0\0\0\0\3api\7example\3com\0\0\1\0\1", ("10.254.254.1", 53))
    print("code", udp.recv(512)[3] & 15)
ask()
input()
ask()
"#,
    );
    let client = client.replace("run =", "name = 'client'\nstart =");
    let rest = r#"ready = { output = "code 2" }

[[step]]
heal = "it"

[[step]]
send = "client"
text = "\n"

[[step]]
wait = "client"
stdout = "code 0"

[fault.it]
fake = "api"
action = "servfail"
"#;
    with_api(&Project::default(), &(client + rest)).passes();
}
