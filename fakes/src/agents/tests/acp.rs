use serde_json::{Value, json};

use super::{Bench, Client, all, until};

const PERMISSION: &str = "session/request_permission";

async fn initialized(bench: &Bench) -> Client {
    let client = bench.start("copilot --acp --stdio");
    let offer =
        json!({ "protocolVersion": 1, "clientCapabilities": { "fs": { "readTextFile": true } } });
    assert_eq!(client.call("initialize", offer).await["result"]["protocolVersion"], 1);
    client
}

fn workspace() -> Value {
    json!({ "cwd": "/workspace", "mcpServers": [] })
}

async fn in_session(table: &str) -> (Bench, Client, Value) {
    let bench = Bench::new("acp", table);
    let client = initialized(&bench).await;
    let id = client.call("session/new", workspace()).await["result"]["sessionId"].take();
    let prompt = json!({ "sessionId": id, "prompt": [{ "type": "text", "text": "hi" }] });
    (bench, client, prompt)
}

#[tokio::test]
async fn what_the_protocol_forbids_is_refused() {
    let (bench, client, prompt) = in_session("").await;
    let stranger = bench.start("copilot --acp");
    let id = &prompt["sessionId"];
    let cases = [
        (&stranger, "session/new", workspace(), -32600, "acp.handshake"),
        (&stranger, "initialize", json!({ "protocolVersion": "1" }), -32602, "acp.params"),
        (&client, "session/new", json!({ "cwd": "/workspace" }), -32602, "acp.params"),
        (&client, "session/new", json!({ "cwd": ".", "mcpServers": [] }), -32602, "acp.params"),
        (
            &client,
            "session/prompt",
            json!({ "sessionId": id, "prompt": "hi" }),
            -32602,
            "acp.params",
        ),
        (
            &client,
            "session/prompt",
            json!({ "sessionId": "x", "prompt": [] }),
            -32002,
            "acp.session",
        ),
        (
            &client,
            "session/set_config_option",
            json!({ "sessionId": id, "configId": "model", "value": "x" }),
            -32602,
            "acp.option",
        ),
    ];
    for (client, method, params, code, rule) in cases {
        assert_eq!(client.call(method, params).await["error"]["code"], code, "{method}");
        assert_eq!(bench.complaints(), [rule]);
    }
    let bare = json!({ "id": 1, "method": "session/list" });
    assert_eq!(all(client.send(&bare).await).await[0]["error"]["code"], -32600);
    assert_eq!(bench.complaints(), ["rpc.message"]);
}

#[tokio::test]
async fn signed_out_it_shakes_hands_but_opens_no_session() {
    let bench = Bench::new("acp", "signed_out = true");
    let response = initialized(&bench).await.call("session/new", workspace()).await;
    assert_eq!(response["error"], json!({ "code": -32000, "message": "Authentication required" }));
    assert!(bench.complaints().is_empty());
}

#[tokio::test]
async fn a_permission_must_name_an_option_that_was_offered() {
    for (option, status, complaints) in
        [("allow_once", "completed", 0), ("reject_once", "failed", 0), ("yes", "failed", 1)]
    {
        let (bench, client, prompt) = in_session(r#"replies = [{ shell = "ls" }]"#).await;
        let mut answer = client.begin("session/prompt", prompt).await;
        let asked = until(&mut answer, PERMISSION).await;
        client
            .respond(&asked, json!({ "outcome": { "outcome": "selected", "optionId": option } }))
            .await;
        assert_eq!(
            until(&mut answer, "session/update").await["params"]["update"]["status"],
            status
        );
        assert_eq!(bench.complaints().len(), complaints);
    }
}

#[tokio::test]
async fn a_capability_that_the_client_lacks_is_not_used() {
    let table = r#"replies = [{ events = [{ request = "fs/write_text_file" }] }]"#;
    let (bench, client, prompt) = in_session(table).await;
    assert_eq!(all(client.begin("session/prompt", prompt).await).await.len(), 1);
    assert_eq!(bench.complaints(), ["undeclared"]);
}

#[tokio::test]
async fn cancelling_stops_the_prompt() {
    let table = r#"replies = [{ events = [{ text = "a" }, { pause = "1h" }, { text = "b" }] }]"#;
    let (_bench, client, prompt) = in_session(table).await;
    let mut answer = client.begin("session/prompt", prompt.clone()).await;
    until(&mut answer, "session/update").await;
    client.send(&json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": prompt })).await;
    let rest = all(answer).await;
    assert_eq!((rest.len(), &rest[0]["result"]["stopReason"]), (1, &json!("cancelled")));
}

#[tokio::test]
async fn a_chunk_can_trail_the_result_and_a_load_replays_it() {
    let table = r#"replies = [{ events = [{ finish = "max_tokens" }, { text = "late" }] }]"#;
    let (bench, client, prompt) = in_session(table).await;
    let messages = all(client.begin("session/prompt", prompt.clone()).await).await;
    assert_eq!(messages[0]["result"]["stopReason"], "max_tokens");
    assert_eq!(messages[1]["params"]["update"]["content"]["text"], "late");

    let mut load = workspace();
    load["sessionId"] = prompt["sessionId"].clone();
    let replay = all(initialized(&bench).await.begin("session/load", load).await).await;
    let texts: Vec<_> =
        replay.iter().map(|it| it["params"]["update"]["content"]["text"].as_str()).collect();
    assert_eq!(texts, [Some("hi"), Some("late"), None]);
}
