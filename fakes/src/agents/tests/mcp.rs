use serde_json::{Value, json};

use super::{Bench, all, request};
use crate::Minted;

const TOOLS: &str = r#"
[tools.add]
schema = { type = "object", required = ["a"] }
replies = ["3"]
"#;
const USUAL: [(&str, &str); 2] =
    [("accept", "application/json, text/event-stream"), ("content-type", "application/json")];

fn handshake() -> Value {
    let client = json!({ "name": "test", "version": "1" });
    json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client })
}

fn stateless(revision: &str) -> Value {
    json!({ "_meta": {
        "io.modelcontextprotocol/protocolVersion": revision,
        "io.modelcontextprotocol/clientCapabilities": {},
    } })
}

/// The status, and the error's code.
async fn post(bench: &Bench, more: &[(&str, &str)], message: &Value) -> (u16, Option<i64>) {
    let usual = USUAL.iter().filter(|(name, _)| more.iter().all(|it| it.0 != *name));
    let headers: Vec<_> = usual.chain(more).copied().collect();
    let answer = bench.http("POST /mcp", &headers, message).await;
    (answer.status.as_u16(), all(answer).await[0]["error"]["code"].as_i64())
}

async fn session(bench: &Bench) -> String {
    let answer = bench.http("POST /mcp", &USUAL, &request("initialize", handshake())).await;
    answer.headers["mcp-session-id"].to_str().unwrap().into()
}

#[tokio::test]
async fn on_stdio_a_call_needs_a_handshake_a_known_tool_and_fitting_arguments() {
    let bench = Bench::new("mcp", TOOLS);
    let client = bench.start("mcp");
    let call = async |name, arguments| {
        client.call("tools/call", json!({ "name": name, "arguments": arguments })).await
    };
    assert_eq!(call("add", json!({ "a": 1 })).await["error"]["code"], -32602);
    let agreed = client.call("initialize", handshake()).await;
    assert_eq!(agreed["result"]["protocolVersion"], "2025-06-18");
    assert_eq!(call("sub", json!({})).await["error"]["code"], -32602);
    assert_eq!(call("add", json!({})).await["result"]["isError"], true);
    assert_eq!(call("add", json!({ "a": 1 })).await["result"]["content"][0]["text"], "3");
    assert_eq!(call("add", json!({ "a": 1 })).await["result"]["isError"], true);
    assert_eq!(bench.complaints(), ["mcp.handshake", "mcp.tool", "mcp.arguments", "unscripted"]);
}

#[tokio::test]
async fn over_http_a_session_is_needed_and_a_restart_forgets_it() {
    let bench = Bench::new("mcp", TOOLS);
    let id = session(&bench).await;
    let (list, within) = (request("tools/list", json!({})), ("mcp-session-id", id.as_str()));
    let cases: [(&[_], _, _); 5] = [
        (&[], 400, "mcp.session"),
        (&[within, ("accept", "application/json")], 406, "mcp.accept"),
        (&[within, ("content-type", "text/plain")], 415, "mcp.content-type"),
        (&[within, ("origin", "https://elsewhere.test")], 403, "mcp.origin"),
        (&[within, ("mcp-protocol-version", "1999-01-01")], 400, "mcp.headers"),
    ];
    for (headers, status, rule) in cases {
        assert_eq!(post(&bench, headers, &list).await, (status, Some(-32000)));
        assert_eq!(bench.complaints(), [rule]);
    }
    assert_eq!(post(&bench, &[within], &list).await, (200, None));

    let stream = bench.http("GET /mcp", &[within, USUAL[0]], &Value::Null).await;
    bench.fake.restart();
    assert_eq!(futures_util::StreamExt::count(stream.frames).await, 1, "the stream ends");
    assert_eq!(post(&bench, &[within], &list).await, (404, Some(-32001)));
    assert!(bench.complaints().is_empty());
}

#[tokio::test]
async fn a_stateless_request_needs_its_envelope_and_headers_that_agree() {
    let bench = Bench::new("mcp", TOOLS);
    let cases = [
        ("2026-07-28", "tools/list", request("tools/list", stateless("2026-07-28")), (200, None)),
        ("2026-07-28", "tools/list", request("tools/list", json!({})), (400, Some(-32602))),
        (
            "2026-07-28",
            "tools/call",
            request("tools/list", stateless("2026-07-28")),
            (400, Some(-32020)),
        ),
        (
            "2030-01-01",
            "tools/list",
            request("tools/list", stateless("2030-01-01")),
            (400, Some(-32022)),
        ),
        ("2026-07-28", "ping", request("ping", stateless("2026-07-28")), (404, Some(-32601))),
    ];
    for (revision, method, message, expected) in cases {
        let headers = [("mcp-protocol-version", revision), ("mcp-method", method)];
        assert_eq!(post(&bench, &headers, &message).await, expected, "{message}");
    }
    assert_eq!(bench.complaints(), ["mcp.envelope", "mcp.headers"]);
}

#[tokio::test]
async fn a_wrong_bearer_gets_the_rejection_alone() {
    let minted = Minted::generic().unwrap();
    let right = format!("Bearer {}", minted.value);
    let bench = Bench::guarded("mcp", TOOLS, Some(minted));
    let hello = request("initialize", handshake());
    assert_eq!(post(&bench, &[("authorization", "Bearer wrong")], &hello).await.0, 401);
    assert_eq!(post(&bench, &[("authorization", &right)], &hello).await.0, 200);
    assert!(bench.complaints().is_empty());
}
