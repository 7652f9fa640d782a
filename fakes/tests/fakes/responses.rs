//! What the Responses API keeps between requests, over HTTP and WebSocket.

use backlot_fakes::{Api, Class, Session};
use serde_json::{Value, json};

use crate::harness::{Bench, Reply, answer, request, with};
use crate::requests::{opened, url};

fn upgrade(bench: &Bench) -> Reply {
    let request = with(request("GET", &url(Api::Responses), ""), "upgrade", "websocket");
    bench.send(bench.authorized(request))
}

/// The class of a `response.create`, and the last message that answers it.
fn create(socket: &dyn Session, mut message: Value) -> (Class, Value) {
    message["type"] = "response.create".into();
    message["model"] = "gpt-5".into();
    message["store"] = false.into();
    let call = socket.receive(message.to_string().into());
    (call.class(), answer(call).events().pop().unwrap())
}

#[test]
fn the_calls_of_the_previous_response_must_be_answered() {
    let (bench, first) = opened(Api::Responses, "");
    let next = |input: Value| {
        bench.post(
            &url(Api::Responses),
            &json!({ "model": "m", "previous_response_id": first["id"], "input": input }),
        )
    };
    next("Never mind".into()).is(400, "No tool output found for function call call_1.");
    next(json!([{ "type": "function_call_output", "call_id": "call_1", "output": "2" }]))
        .is(200, "Done now");

    bench.fake.restart();
    next("Again".into()).is(400, "previous_response_not_found");
    assert_eq!(bench.violations(), ["tool-result-missing"], "a restart is not the client's fault");
}

#[test]
fn a_prewarm_uses_no_reply_and_its_tools_stay_declared() {
    let bench = Bench::new("openai", r#"replies = [{ shell = 'echo "hi"' }]"#);
    let socket = upgrade(&bench).session.unwrap();
    let exec = json!({ "type": "namespace", "name": "functions", "tools": [{ "type": "custom", "name": "exec" }] });
    let input = json!([{ "type": "additional_tools", "tools": [exec] }]);
    let (class, warmed) = create(&*socket, json!({ "generate": false, "input": input }));
    assert_eq!((class, bench.fake.unused().len()), (Class::Prewarm, 1));

    let next =
        json!({ "previous_response_id": warmed["response"]["id"], "input": [], "stream_id": "a" });
    let (class, done) = create(&*socket, next);
    assert_eq!((class, &done["stream_id"]), (Class::Model, &json!("a")));
    let call = &done["response"]["output"][0];
    assert_eq!(
        (&call["type"], &call["namespace"]),
        (&json!("custom_tool_call"), &json!("functions"))
    );
    assert!(
        call["input"].as_str().unwrap().contains(r#"tools.exec_command({"cmd":"echo \"hi\""})"#)
    );
}

#[test]
fn an_unstored_response_is_known_only_on_its_own_socket() {
    let bench = Bench::new("openai", "replies = ['Hi']");
    let (_, first) = create(&*upgrade(&bench).session.unwrap(), json!({ "input": "x" }));
    let next = json!({ "previous_response_id": first["response"]["id"], "input": "y" });
    let (_, error) = create(&*upgrade(&bench).session.unwrap(), next);
    assert_eq!((&error["type"], &error["status"]), (&json!("error"), &json!(400)));
    assert_eq!(error["error"]["code"], "previous_response_not_found");
    assert!(bench.violations().is_empty());
}

#[test]
fn an_upgrade_can_be_refused_so_that_clients_fall_back() {
    let refused = upgrade(&Bench::new("openai", "websocket = false"));
    assert!(refused.is(426, "").session.is_none());
}
