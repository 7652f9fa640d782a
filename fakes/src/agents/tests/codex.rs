use serde_json::{Value, json};

use super::{Bench, Client, all, until};

const COMMAND: &str = "item/commandExecution/requestApproval";

async fn initialized(bench: &Bench) -> Client {
    let client = bench.start("codex app-server");
    let client_info = json!({ "name": "test", "version": "1" });
    let info = json!({ "clientInfo": client_info, "capabilities": { "experimentalApi": true } });
    assert!(client.call("initialize", info).await["result"].is_object());
    client
}

async fn in_thread(table: &str) -> (Bench, Client, Value) {
    let bench = Bench::new("codex-app-server", table);
    let client = initialized(&bench).await;
    let thread = client.call("thread/start", json!({})).await["result"]["thread"]["id"].take();
    let turn = json!({ "threadId": thread, "input": [{ "type": "text", "text": "hi" }] });
    (bench, client, turn)
}

#[tokio::test]
async fn mistakes_get_the_real_servers_words_and_use_up_no_reply() {
    let (bench, client, turn) = in_thread(r#"replies = ["unused"]"#).await;
    let stranger = bench.start("codex app-server");
    let id = &turn["threadId"];
    let cases = [
        (&stranger, "thread/start", json!({}), "Not initialized", "codex.handshake"),
        (
            &stranger,
            "initialize",
            json!({ "clientInfo": { "name": "a" } }),
            "Invalid request: missing field `version`",
            "codex.params",
        ),
        (
            &client,
            "initialize",
            json!({ "clientInfo": { "name": "a", "version": "1" } }),
            "Already initialized",
            "codex.handshake",
        ),
        (
            &client,
            "thread/start",
            json!({ "sandbox": "readOnly" }),
            "Invalid request: unknown variant `readOnly`",
            "codex.params",
        ),
        (
            &client,
            "turn/start",
            json!({ "input": [] }),
            "Invalid request: missing field `threadId`",
            "codex.params",
        ),
        (
            &client,
            "turn/start",
            json!({ "threadId": id, "input": [{ "type": "text" }] }),
            "Invalid request: missing field `text`",
            "codex.params",
        ),
        (
            &client,
            "turn/start",
            json!({ "threadId": "x", "input": [] }),
            "thread not found: x",
            "codex.thread",
        ),
    ];
    for (client, method, params, words, rule) in cases {
        let response = client.call(method, params).await;
        assert_eq!(response["error"]["code"], -32600);
        assert!(response["error"]["message"].as_str().unwrap().starts_with(words), "{response}");
        assert_eq!(response.get("jsonrpc"), None);
        assert_eq!(bench.complaints(), [rule]);
    }
    assert_eq!(bench.fake.unused().len(), 1);
}

#[tokio::test]
async fn a_thread_resumes_in_another_process_from_its_first_turn_until_a_restart() {
    let (bench, first, turn) = in_thread(r#"replies = ["remembered"]"#).await;
    let second = initialized(&bench).await;
    let resume =
        async || second.call("thread/resume", json!({ "threadId": turn["threadId"] })).await;
    assert!(resume().await["error"].is_object());

    first.call("turn/start", turn.clone()).await;
    let past = &resume().await["result"]["thread"]["turns"][0];
    assert_eq!(
        (&past["status"], &past["items"][1]["text"]),
        (&json!("completed"), &json!("remembered"))
    );

    bench.fake.restart();
    assert!(resume().await["error"].is_object());
    assert!(bench.complaints().is_empty());
}

#[tokio::test]
async fn answers_are_checked_against_the_protocol_and_the_scenario() {
    let asking = |method, result| {
        format!(r#"replies = [{{ events = [{{ request = "{method}", result = "{result}" }}] }}]"#)
    };
    let cases: [(_, _, &[&str]); 4] = [
        (asking(COMMAND, "accept"), json!({ "decision": "accept" }), &[]),
        (asking(COMMAND, "accept"), json!({ "decision": "decline" }), &["ask.result"]),
        (asking(COMMAND, "approved"), json!({ "decision": "approved" }), &["ask.shape"]),
        (
            asking("item/permissions/requestApproval", "decline"),
            json!({ "decision": "decline" }),
            &["ask.shape"],
        ),
    ];
    for (table, result, complaints) in cases {
        let (bench, client, turn) = in_thread(&table).await;
        let mut answer = client.begin("turn/start", turn).await;
        let method = table.split('"').nth(1).unwrap();
        let asked = until(&mut answer, method).await;
        assert_eq!(bench.fake.unused().len(), 1, "an answer that never comes is no pass");
        client.respond(&asked, result).await;
        assert_eq!(bench.complaints(), complaints);
        assert_eq!(bench.fake.unused(), []);
        until(&mut answer, "turn/completed").await;
    }
}

#[tokio::test]
async fn a_late_answer_is_reported_and_counts_as_declined() {
    let table =
        format!(r#"replies = [{{ events = [{{ request = "{COMMAND}", within = "1ms" }}] }}]"#);
    let (bench, client, turn) = in_thread(&table).await;
    let messages = all(client.begin("turn/start", turn).await).await;
    assert!(messages.iter().any(|it| it["params"]["item"]["status"] == "declined"));
    assert_eq!(bench.complaints(), ["ask.within"]);
}

#[tokio::test]
async fn an_interrupt_ends_a_turn_that_waits() {
    let (_bench, client, turn) = in_thread(r#"replies = [{ shell = "ls", text = "never" }]"#).await;
    let mut answer = client.begin("turn/start", turn).await;
    let ids = until(&mut answer, COMMAND).await["params"].take();
    assert_eq!(client.call("turn/interrupt", ids.clone()).await["result"], json!({}));
    let completed = until(&mut answer, "turn/completed").await;
    assert_eq!(completed["params"]["turn"]["status"], "interrupted");
    let again = client.call("turn/interrupt", ids).await;
    assert_eq!(again["error"]["message"], "no active turn to interrupt");
}

#[tokio::test]
async fn an_error_is_retried_unless_it_comes_last() {
    let table = r#"replies = [{ events = [{ error = "overloaded" }, { error = "rate_limit" }] }]"#;
    let (bench, client, turn) = in_thread(table).await;
    let mut answer = client.begin("turn/start", turn.clone()).await;
    assert_eq!(until(&mut answer, "error").await["params"]["willRetry"], true);
    assert_eq!(until(&mut answer, "error").await["params"]["willRetry"], false);
    let ended = until(&mut answer, "turn/completed").await["params"]["turn"].take();
    assert_eq!(ended["status"], "failed");
    assert_eq!(ended["error"]["codexErrorInfo"], "rateLimitExceeded");

    client.call("turn/start", turn).await;
    assert_eq!(bench.complaints(), ["unscripted"]);
}

#[tokio::test]
async fn only_a_tool_that_the_client_declared_is_called() {
    let (bench, client, mut turn) = in_thread(r#"replies = [{ tool = "look", times = 2 }]"#).await;
    client.call("turn/start", turn.clone()).await;
    assert_eq!(bench.complaints(), ["undeclared"]);

    let started =
        client.call("thread/start", json!({ "dynamicTools": [{ "name": "look" }] })).await;
    turn["threadId"] = started["result"]["thread"]["id"].clone();
    let asked = until(&mut client.begin("turn/start", turn).await, "item/tool/call").await;
    assert_eq!(asked["params"]["tool"], "look");
}

#[tokio::test]
async fn a_side_reply_supplies_a_method_that_the_stand_in_lacks() {
    let table = r#"side = [{ when = { method = "config/read" }, json = { config = 1 } }]"#;
    let (bench, client, _) = in_thread(table).await;
    assert_eq!(client.call("config/read", json!({})).await["result"]["config"], 1);
    assert_eq!(client.call("skills/list", json!({})).await["error"]["code"], -32600);
    assert!(bench.complaints().is_empty());
}
