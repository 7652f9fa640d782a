//! Network and process faults.

mod connection;
mod cue;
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
    let response = responses
        .iter()
        .find(|it| it["id"] == fired["request"])
        .unwrap();
    assert_eq!(response["end"], "complete");
    assert!(
        seq(response) > seq(&outcome.events("fault-healed")[0]),
        "{outcome}"
    );
}
