//! Large and hostile clients.

use super::{python, with_api};
use crate::support::Project;

#[test]
fn large_uploads_at_once_all_arrive() {
    let rest = r#"
[[step]]
run = '''
head -c 20000000 /dev/zero | tr '\0' x > body
for version in --http1.1 --http2 --http1.1; do
  curl -sS $version --data-binary @body https://api.example.com/upload &
done
wait
'''
stdout = { contains = "stored", count = 3 }

[[step]]
requests = "api"
count = 3
same_body_as = 1

[[step]]
name = "the oldest body"
requests = "api"
nth = 1
body = { lacks = "y" }
"#;
    let outcome = with_api(&Project::default(), rest);
    outcome.fails_with(&["step"]).says("it was dropped");
    assert_eq!(outcome.finding("step")["step"], "the oldest body");
}

#[test]
fn a_body_without_end_is_refused() {
    let rest = r#"
[[step]]
run = "curl -s -T - http://api.example.com/upload < /dev/zero"
exit = "any"

[[step]]
run = "head -c 68000000 /dev/zero | curl -sS --http2 -T - -w '%{http_code}' https://api.example.com/upload"
stdout = "413"

[[step]]
requests = "api"
statuses = [413, 413]
"#;
    let outcome = with_api(&Project::default(), rest);
    outcome.fails_with(&["limit"]).says("over 64 MiB");
}

#[test]
fn connections_beyond_the_limit_are_reset_and_the_network_recovers() {
    let flood = python(
        r#"
import resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
address = (socket.gethostbyname("api.example.com"), 80)
held = [socket.create_connection(address) for _ in range(1024)]
try:
    socket.create_connection(address).recv(1)
    raise SystemExit("one too many was served")
except ConnectionResetError:
    pass
"#,
    );
    let after = "[[step]]\nrun = 'curl -sS https://api.example.com/hello'";
    let outcome = with_api(&Project::default(), &format!("{flood}{after}"));
    outcome.fails_with(&["limit"]).says("more than 1024 connections");
    assert_eq!(outcome.findings().len(), 1, "{outcome}");
}
