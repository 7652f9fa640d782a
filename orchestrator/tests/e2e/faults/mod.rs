//! Network and process faults.

mod connection;
mod cue;
mod healing;
mod messages;
mod reply;
mod tcp;

use serde_json::Value;

use crate::support::Outcome;

/// A scenario's steps that see `healthy`, inject the fault `it`, see `symptom`, heal it, and see
/// `healthy` again. `step` is a step without its expectations.
fn before_during_and_after(step: &str, healthy: &str, symptom: &str) -> String {
    format!(
        "{step}\n{healthy}\n[[step]]\ninject = 'it'\n{step}\n{symptom}\n[[step]]\nheal = 'it'\n{step}\n{healthy}\n"
    )
}

fn seq(event: &Value) -> u64 {
    event["seq"].as_u64().unwrap()
}

/// The request that the fault struck first had its reply finished only after the healing.
#[track_caller]
fn assert_held_until_healed(outcome: &Outcome) {
    let fired = &outcome.passes().events("fault-fired")[0];
    let responses = outcome.events("response");
    let response = responses.iter().find(|it| it["id"] == fired["request"]).unwrap();
    assert_eq!(response["end"], "complete");
    assert!(seq(response) > seq(&outcome.events("fault-healed")[0]), "{outcome}");
}

/// Four faults on `fake` that each make a reply take 200 ms or more, for which `rate` must be slow
/// enough. `step` expects a whole reply, and runs under each fault and after its healing.
fn delays(fake: &str, rate: &str, step: &str) -> String {
    let (wait, rate) = ("duration = '200ms'", format!("rate = '{rate}'"));
    let faults = [("latency", wait), ("hold", wait), ("stall", wait), ("throttle", &rate)];
    let each = faults.into_iter().map(|(action, keys)| {
        let fault = format!("[fault.{action}]\nfake = '{fake}'\naction = '{action}'\n{keys}");
        let [inject, heal] =
            ["inject", "heal"].map(|verb| format!("[[step]]\n{verb} = '{action}'"));
        format!("{fault}\n{inject}\n{step}\n{heal}\n{step}\n")
    });
    each.collect()
}

/// A lower bound on time holds on any machine, however busy.
#[track_caller]
fn assert_delayed(outcome: &Outcome) {
    let firings = outcome.passes().events("fault-fired");
    assert_eq!(firings.len(), 4, "each fires once, and not after its healing");
    for fired in firings {
        let at = |name| {
            let events = outcome.events(name);
            let event = events.iter().find(|it| it["id"] == fired["request"]);
            event.unwrap()["at_us"].as_u64().unwrap()
        };
        assert!(at("response") - at("request") >= 199_000, "{fired}");
    }
}
