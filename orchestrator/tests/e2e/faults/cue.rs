//! When a fault fires: `nth`, `probability`, `when` and `after`.

use super::before_during_and_after;
use super::seq;
use crate::network::{API, with_api};
use crate::support::{Project, each_user};

const ERROR: &str = "[fault.it]\nfake = 'api'\naction = 'error'";

/// A step that asks `count` times, and a check of the statuses that it got.
fn ask(count: usize, statuses: &str) -> String {
    format!(
        "[[step]]\nrun = 'curl -s \"https://api.example.com/hello?[1-{count}]\"'\n\
         [[step]]\nrequests = 'api'\nstatuses = [{statuses}]\n"
    )
}

#[test]
fn nth_and_when_choose_among_requests() {
    let project = Project::default();
    with_api(&project, &format!("{ERROR}\nnth = [1, 3]\n{}", ask(4, "500, 200, 500, 200")))
        .passes();
    let when = "when = { path = '/hello?[23]' }\nnth = 2";
    with_api(&project, &format!("{ERROR}\n{when}\n{}", ask(4, "200, 200, 500, 200"))).passes();
}

#[test]
fn after_spares_the_request_that_arms_it() {
    let after = "after = { fake = 'api', nth = 2 }";
    with_api(&Project::default(), &format!("{ERROR}\n{after}\n{}", ask(4, "200, 200, 500, 500")))
        .passes();
}

#[test]
fn a_fault_is_armed_before_the_program_that_triggers_it_runs() {
    let steps = r#"
after = { exec = "curl * second" }

[[step]]
run = """
curl -s https://api.example.com/hello -A first
curl -s https://api.example.com/hello -A second
"""

[[step]]
requests = "api"
statuses = [200, 500]
"#;
    with_api(&Project::default(), &format!("{ERROR}{steps}")).passes();
}

#[test]
fn probability_replays_from_the_seed() {
    let project = Project::default();
    let step = "[[step]]\nrun = 'curl -s \"https://api.example.com/hello?[1-40]\"'";
    project.file("dice.scenario.toml", format!("{API}{ERROR}\nprobability = 0.5\n{step}"));
    let struck = |seed| -> Vec<_> {
        let firings = project.run(&["--seed", seed]).passes().events("fault-fired");
        firings.iter().map(|it| it["request"].as_u64().unwrap()).collect()
    };
    let first = struck("7");
    assert!((8..=32).contains(&first.len()), "{first:?}");
    assert_eq!(first, struck("7"));
    assert_ne!(first, struck("8"));
}

#[test]
fn a_fault_that_never_fires_fails_the_scenario() {
    let project = Project::default();
    let once = ask(1, "200");
    let beyond_the_end = "[fault.it]\nfake = 'api'\naction = 'reset'\nafter_events = 1";
    for (fault, reason) in [
        (format!("{ERROR}\nnth = 2"), "fewer matches than `nth`"),
        (format!("{ERROR}\nafter = {{ exec = 'absent' }}"), "never happened"),
        (beyond_the_end.to_owned(), "ended before its cut"),
    ] {
        let outcome = with_api(&project, &format!("{fault}\n{once}"));
        outcome.fails_with(&["unused"]).says(reason);
        assert_eq!(outcome.finding("unused")["subject"], "it");
    }
}

#[test]
fn a_signal_arrives_before_the_reply_that_triggers_it() {
    each_user(|project| {
        let rest = r#"
[fault.it]
step = "client"
action = "signal"
signal = "KILL"
after = { fake = "api", nth = 2 }

[[step]]
name = "client"
run = ["curl", "-sN", "https://api.example.com/hello?[1-3]"]
exit = "KILL"
stdout = { equals = "hello, world" }
"#;
        let outcome = with_api(&project, rest);
        let fired = &outcome.passes().events("fault-fired")[0];
        assert!(seq(fired) > seq(&outcome.events("request")[1]));
    });
}

#[test]
fn an_injected_signal_reaches_a_started_step_once_for_each_injection() {
    let scenario = r#"
[fault.reload]
step = "server"
action = "signal"
signal = "HUP"

[[step]]
name = "server"
start = ["/usr/bin/python3", "-uc", """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
for number in range(2):
    print("waiting", number)
    signal.sigwait([signal.SIGHUP])
"""]
ready = { output = "waiting 0" }

[[step]]
inject = "reload"

[[step]]
until = "server"
output = "waiting 1"

[[step]]
heal = "reload"

[[step]]
inject = "reload"

[[step]]
wait = "server"
"#;
    let project = Project::default();
    let outcome = project.scenario(scenario);
    assert_eq!(outcome.passes().events("fault-fired").len(), 2);
}

/// Asks Vertex twice. The client fetches a new token and asks again after a 401, up to twice.
const VERTEX_CLIENT: &str = r#"
[[step]]
run = ["python", "-c", """
import google.auth
from google.auth.transport.requests import AuthorizedSession
credentials, project = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
model = f"projects/{project}/locations/global/publishers/google/models/gemini-2.5-flash"
body = {"contents": [{"role": "user", "parts": [{"text": "there?"}]}]}
session = AuthorizedSession(credentials)
for _ in range(2):
    answer = session.post(f"https://aiplatform.googleapis.com/v1/{model}:generateContent", json=body)
    print(answer.status_code, end=" ")
"""]
"#;

fn passes_with_expiry(choice: &str, steps: &str) {
    let Some(sdks) = crate::support::tool("sdks/bin") else {
        return;
    };
    let scenario = format!(
        r#"
sandbox.programs = ["python"]
fake.vertex.replies = [{{ text = "yes", times = "any" }}]
fault.it = {{ fake = "vertex", action = "expire", {choice} }}
{steps}"#
    );
    Project::default().on_path(sdks).scenario(&scenario).passes();
}

#[test]
fn expire_makes_a_token_that_worked_fail_and_a_new_one_work() {
    let check = "[[step]]\nrequests = 'vertex'\nstatuses = [200, 401, 200]";
    passes_with_expiry("nth = 2", &format!("{VERTEX_CLIENT}{check}"));
}

#[test]
fn tokens_stop_expiring_once_healed() {
    let steps = before_during_and_after(VERTEX_CLIENT, "stdout = '200 200'", "stdout = '401 401'");
    passes_with_expiry("probability = 1", &steps);
}
