use super::{python, subjects, with_api};
use crate::support::{Project, each_user};

#[test]
fn names_resolve_alike_over_udp_and_tcp() {
    each_user(|project| {
        let step = python(
            r#"
import os, socket, subprocess
over_udp = socket.gethostbyname("API.example.com")
assert over_udp == "198.18.0.1", over_udp
assert socket.gethostbyaddr(over_udp)[0] == "api.example.com"
assert {it[0] for it in socket.getaddrinfo("api.example.com", 443)} == {socket.AF_INET}
use_tcp = {**os.environ, "RES_OPTIONS": "use-vc"}
over_tcp = subprocess.check_output(["getent", "ahosts", "api.example.com"], env=use_tcp)
assert over_tcp.split()[0].decode() == over_udp, over_tcp
"#,
        );
        with_api(&project, &step).passes();
    });
}

#[test]
fn a_program_with_a_name_server_of_its_own_is_answered_from_that_address() {
    let step = python(
        r#"
import socket
query = b"\x12\x34\x01\0\0\1\0\0\0\0\0\0\3api\7example\3com\0\0\1\0\1"
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.sendto(query, ("192.0.2.53", 53))
answer, sender = udp.recvfrom(512)
assert sender == ("192.0.2.53", 53) and answer.endswith(bytes([198, 18, 0, 1])), (sender, answer)
tcp = socket.create_connection(("192.0.2.53", 53)).makefile("rwb")
for _ in range(2):
    tcp.write(len(query).to_bytes(2, "big") + query)
    tcp.flush()
    assert tcp.read(int.from_bytes(tcp.read(2), "big")) == answer
"#,
    );
    with_api(&Project::default(), &step).passes();
}

#[test]
fn a_query_for_the_settings_of_a_host_is_a_look_up_of_that_host() {
    let step = python(
        r#"
import socket
A, TXT, SRV, HTTPS = 1, 16, 33, 65
udp = socket.socket(type=socket.SOCK_DGRAM)
for kind, name in [
    (HTTPS, "_8443._https.api.example.com"),
    (TXT, "_grpc_config.api.example.com"),
    (SRV, "_grpclb._tcp.api.example.com"),
    (HTTPS, "_8443._https.other.example.com"),
    (HTTPS, "_data._https.api.example.com"),
    (A, "_80._https.api.example.com"),
]:
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    udp.sendto(b"\0\7\1\0\0\1\0\0\0\0\0\0" + labels + bytes([0, 0, kind, 0, 1]), ("192.0.2.53", 53))
    udp.recv(512)
"#,
    );
    let outcome = with_api(&Project::default(), &step);
    assert_eq!(
        subjects(outcome.fails_with(&["egress"]), "egress"),
        ["_80._https.api.example.com", "_data._https.api.example.com", "other.example.com"]
    );
}

#[test]
fn subnet_chooses_the_addresses() {
    let rest = r#"
[sandbox]
subnet = "203.0.113.0/24"

[[step]]
run = "curl -sS https://api.example.com/hello -w ' from %{remote_ip}'"
stdout = "hello, world from 203.0.113.1"
"#;
    with_api(&Project::default(), rest).passes();
}

#[test]
fn a_look_up_alone_is_egress_but_local_names_are_not() {
    let step = python(
        r#"
import socket
assert socket.gethostbyname("app.localhost") == "127.0.0.1"
socket.gethostbyname(socket.gethostname())
socket.getfqdn()
socket.gethostbyname("beacon.example.net")
"#,
    );
    let outcome = with_api(&Project::default(), &step);
    assert_eq!(subjects(outcome.fails_with(&["egress"]), "egress"), ["beacon.example.net"]);
}
