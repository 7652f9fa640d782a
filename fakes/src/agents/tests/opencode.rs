use serde_json::{Value, json};

use super::{Bench, all, until};
use crate::{Answer, Launch, Minted};

async fn post(bench: &Bench, path: &str, body: Value) -> (u16, Value) {
    let answer = bench.http(&format!("POST {path}"), &[], &body).await;
    (answer.status.as_u16(), all(answer).await.pop().unwrap_or_default())
}

/// The path of a session whose turn has begun, and the event stream.
async fn prompted(bench: &Bench) -> (String, Answer) {
    let events = bench.http("GET /event", &[], &Value::Null).await;
    let session = post(bench, "/session", json!({})).await.1;
    let session = format!("/session/{}", session["id"].as_str().unwrap());
    let prompt = json!({ "parts": [{ "type": "text", "text": "hi" }] });
    assert_eq!(post(bench, &format!("{session}/prompt_async"), prompt).await.0, 204);
    (session, events)
}

async fn asked(events: &mut Answer, topic: &str) -> String {
    let event = until(events, &format!("{topic}.asked")).await;
    format!("/{topic}/{}/reply", event["properties"]["id"].as_str().unwrap())
}

#[tokio::test]
async fn bad_payloads_are_findings_and_missing_things_are_not() {
    let bench = Bench::new("opencode-server", r#"replies = ["hello"]"#);
    let prompt = format!("{}/prompt_async", prompted(&bench).await.0);
    let cases = [
        ("/session", json!({ "title": 1 }), 400),
        (&prompt, json!({}), 400),
        (&prompt, json!({ "parts": [{ "type": "image" }] }), 400),
        (&prompt, json!({ "parts": [], "model": "a/b" }), 400),
        (&prompt, json!({ "parts": [], "messageID": "1" }), 400),
        ("/permission/per_x/reply", json!({ "reply": "yes" }), 400),
        ("/question/que_x/reply", json!({ "answers": ["a"] }), 400),
        ("/mcp", json!({ "name": "x" }), 400),
        ("/session/ses_x/prompt_async", json!({ "parts": [] }), 404),
        ("/permission/per_x/reply", json!({ "reply": "once" }), 404),
        ("/mcp/x/disconnect", json!({}), 404),
    ];
    for (path, body, status) in cases {
        assert_eq!(post(&bench, path, body).await.0, status, "{path}");
        assert_eq!(bench.complaints().len(), usize::from(status == 400), "{path}");
    }
}

#[tokio::test]
async fn a_password_is_demanded() {
    let minted = Minted { value: "pw".into(), ..Minted::default() };
    let bench = Bench::guarded("opencode-server", "", Some(minted));
    for (header, status) in [("Basic b3BlbmNvZGU6cHc=", 200), ("Basic b3BlbmNvZGU6", 401)] {
        let answer =
            bench.http("GET /global/health", &[("authorization", header)], &Value::Null).await;
        assert_eq!(answer.status, status);
    }
}

#[tokio::test]
async fn several_asks_are_open_at_once_and_are_answered_in_any_order() {
    let table = r#"replies = [{ events = [
        { request = "permission.asked", result = "always", wait = false },
        { request = "question.asked", result = "blue" },
        { text = "done" },
    ] }]"#;
    let bench = Bench::new("opencode-server", table);
    let (_, mut events) = prompted(&bench).await;
    let permission = asked(&mut events, "permission").await;
    let question = asked(&mut events, "question").await;
    assert_eq!(post(&bench, &question, json!({ "answers": [["red"]] })).await.0, 200);
    assert_eq!(post(&bench, &permission, json!({ "reply": "always" })).await.0, 200);
    assert_eq!(until(&mut events, "message.part.delta").await["properties"]["delta"], "done");
    assert_eq!(bench.complaints(), ["ask.result"]);
}

#[tokio::test]
async fn one_rejection_rejects_the_sessions_other_permissions_and_ends_the_turn() {
    let bench = Bench::new(
        "opencode-server",
        r#"replies = [{ tools = [{ shell = "a" }, { shell = "b" }] }]"#,
    );
    let (_, mut events) = prompted(&bench).await;
    let (first, second) =
        (asked(&mut events, "permission").await, asked(&mut events, "permission").await);
    assert_eq!(post(&bench, &first, json!({ "reply": "reject" })).await.0, 200);
    assert_eq!(post(&bench, &second, json!({ "reply": "once" })).await.0, 404);
    until(&mut events, "session.idle").await;
}

#[tokio::test]
async fn an_abort_ends_the_turn_with_an_error() {
    let bench = Bench::new("opencode-server", r#"replies = [{ shell = "ls" }]"#);
    let (session, mut events) = prompted(&bench).await;
    asked(&mut events, "permission").await;
    post(&bench, &format!("{session}/abort"), json!({})).await;
    let error = until(&mut events, "session.error").await;
    assert_eq!(error["properties"]["error"]["name"], "MessageAbortedError");
    until(&mut events, "session.idle").await;
}

#[test]
fn the_command_line_says_where_to_listen() {
    let bench = Bench::new("opencode-server", "");
    let Launch::Serve { address, .. } = bench.launch("opencode serve --hostname=0.0.0.0 --port 81")
    else {
        panic!("no server");
    };
    assert_eq!(address.to_string(), "0.0.0.0:81");
    assert!(matches!(bench.launch("opencode run hi"), Launch::Exit { code: 2, .. }));
}
