//! Faults on a reply, over HTTP/1.1 and HTTP/2.

use super::{assert_delayed, assert_held_until_healed, before_during_and_after, delays};
use crate::network::{python, with_api};
use crate::support::{Outcome, Project, each_user};

const VERSIONS: [&str; 2] = ["--http1.1", "--http2"];
const ALL_EVENTS: &str = r#"stdout = { equals = "data: one\n\ndata: two\n\ndata: three\n\n" }"#;
const TWO_EVENTS: &str = r#"stdout = { equals = "data: one\n\ndata: two\n\n" }"#;
const HELLO: &str = "stdout = { equals = 'hello, world' }";

fn assert_symptom(project: &Project, fault: &str, path: &str, symptom: &str) -> [Outcome; 2] {
    let healthy = if path == "events" { ALL_EVENTS } else { HELLO };
    VERSIONS.map(|version| {
        let curl = format!("[[step]]\nrun = 'curl -sS {version} https://api.example.com/{path}'");
        let steps = before_during_and_after(&curl, healthy, symptom);
        let outcome = with_api(project, &format!("[fault.it]\nfake = 'api'\n{fault}\n{steps}"));
        assert_eq!(outcome.passes().events("fault-fired")[0]["request"], 2);
        outcome
    })
}

#[test]
fn reset_is_an_rst_after_exactly_what_came_before_it() {
    let reset = "exit = 56\nstderr = 'reset by peer'";
    each_user(|project| {
        let fault = "action = 'reset'\nafter_events = 2";
        assert_symptom(&project, fault, "events", &format!("{reset}\n{TWO_EVENTS}"));
    });
    let project = Project::default();
    let five_bytes = format!("{reset}\nstdout = {{ equals = 'hello' }}");
    assert_symptom(&project, "action = 'reset'\nafter_bytes = 5", "hello", &five_bytes);
    for outcome in assert_symptom(&project, "action = 'reset'", "hello", reset) {
        let responses = outcome.events("response");
        let lost = responses.iter().find(|it| it["end"] == "reset").unwrap();
        assert!(lost["status"].is_null());
    }
}

#[test]
fn a_reset_waits_for_a_slow_reader_of_a_large_body() {
    let body = "x".repeat(6_000_000);
    let scenario = format!(
        r#"
[fake.files]
kind = "http"
hosts = ["files.example.com"]
routes = [{{ body = "{body}" }}]

[fault.it]
fake = "files"
action = "reset"
after_bytes = 5999999

[[step]]
run = "for v in --http1.1 --http2; do curl -s $v --limit-rate 30M https://files.example.com | wc -c; done"
stdout = {{ contains = "5999999", count = 2 }}
"#
    );
    Project::default().scenario(&scenario).passes();
}

#[test]
fn truncate_ends_cleanly() {
    let project = Project::default();
    assert_symptom(&project, "action = 'truncate'\nafter_events = 2", "events", TWO_EVENTS);
    let fault = "action = 'truncate'\nafter_bytes = 5";
    assert_symptom(&project, fault, "hello", "stdout = { equals = 'hello' }");
}

#[test]
fn corrupt_overwrites_a_few_bytes_and_delivers_the_rest() {
    let symptom = r#"stdout = { equals = "he\u0001\u0001\u0001\u0001 world" }"#;
    assert_symptom(&Project::default(), "action = 'corrupt'\nafter_bytes = 2", "hello", symptom);
}

#[test]
fn error_answers_in_place_of_the_fake() {
    let fault = "action = 'error'\nerror = { status = 503, message = 'come back later' }";
    let symptom = "stdout = 'come back later'\n[[step]]\nrequests = 'api'\nstatuses = [200, 503]";
    assert_symptom(&Project::default(), fault, "hello", symptom);
}

#[test]
fn delays_take_at_least_their_time() {
    for version in VERSIONS {
        let curl =
            format!("[[step]]\nrun = 'curl -sS {version} https://api.example.com/hello'\n{HELLO}");
        assert_delayed(&with_api(&Project::default(), &delays("api", "50B/s", &curl)));
    }
}

#[test]
fn healing_ends_a_latency_or_throttle_that_would_outlast_the_scenario() {
    for fault in ["action = 'latency'\nduration = '1h'", "action = 'throttle'\nrate = '1B/s'"] {
        let steps = r#"
[fake.files]
kind = "http"
hosts = ["files.example.com"]
routes = [{ body = "BODY" }]

[[step]]
name = "client"
start = "curl -sS https://files.example.com"

[[step]]
requests = "files"
within = "30s"

[[step]]
heal = "it"

[[step]]
wait = "client"
stdout = { contains = "x", count = 1000 }
"#;
        let steps = steps.replace("BODY", &"x".repeat(1000));
        let scenario = format!("[fault.it]\nfake = 'files'\n{fault}\n{steps}");
        assert_held_until_healed(&Project::default().scenario(&scenario));
    }
}

#[test]
fn slice_delivers_everything_in_small_pieces() {
    let fault = "action = 'slice'\nsize = '2B'";
    assert_symptom(&Project::default(), fault, "events", ALL_EVENTS);
    let largest_read = python(
        r#"
import http.client
connection = http.client.HTTPSConnection("api.example.com")
connection.request("GET", "/hello")
print(max(map(len, iter(connection.getresponse().read1, b""))), "at once")
"#,
    );
    let sizes = ["stdout = '12 at once'", "stdout = { matches = '^2 at once' }"];
    let steps = before_during_and_after(&largest_read, sizes[0], sizes[1]);
    with_api(&Project::default(), &format!("[fault.it]\nfake = 'api'\n{fault}\n{steps}")).passes();
}

#[test]
fn hold_and_stall_keep_a_reply_back_until_healed() {
    let stall = "action = 'stall'\nafter_events = 2";
    let waits = [
        ("action = 'hold'", "requests = 'api'\nwithin = '30s'"),
        (stall, "until = 'client'\noutput = 'two'"),
    ];
    for version in VERSIONS {
        for (fault, wait) in waits {
            let scenario = format!(
                r#"
[fault.it]
fake = "api"
nth = 1
{fault}

[[step]]
name = "client"
start = "curl -sSN {version} https://api.example.com/events"

[[step]]
{wait}

[[step]]
name = "others are served meanwhile"
run = "curl -sS https://api.example.com/hello"

[[step]]
heal = "it"

[[step]]
wait = "client"
{ALL_EVENTS}
"#
            );
            assert_held_until_healed(&with_api(&Project::default(), &scenario));
        }
    }
}

#[test]
fn a_reply_that_did_not_arrive_whole_is_served_again() {
    // The client leaves as soon as it has a head, and its next request is a different one.
    let client = python(
        r#"
import http.client
def ask(body):
    connection = http.client.HTTPConnection("queue.example.com")
    connection.request("POST", "/", body)
    return connection, connection.getresponse()
try:
    for it in ask("1"):
        it.close()
except OSError:
    pass
print(ask("2")[1].read(), ask("3")[1].read())
"#,
    );
    for action in ["reset", "truncate", "corrupt", "stall"] {
        let scenario = format!(
            r#"
[fake.queue]
kind = "http"
hosts = ["queue.example.com"]
routes = [{{ body = "first", times = 1 }}, {{ body = "second", times = 1 }}]

[fault.it]
fake = "queue"
nth = 1
action = "{action}"
{client}
stdout = "b'first' b'second'"
"#
        );
        Project::default().scenario(&scenario).passes();
    }
}
