//! Faults on a WebSocket and on a stand-in's stdio, where each message is a request.

use super::{assert_delayed, assert_held_until_healed, before_during_and_after, delays};
use crate::network::python;
use crate::support::{Outcome, Project, tool};

/// Prints each delta of one response, and then how it ended.
const WEBSOCKET_CLIENT: &str = r#"
import json, os
from websockets.exceptions import ConnectionClosedError, ConnectionClosedOK
from websockets.sync.client import connect

key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
with connect("wss://api.openai.com/v1/responses", additional_headers=key) as socket:
    socket.send(json.dumps({"type": "response.create", "model": "gpt-4.1", "input": "count"}))
    try:
        while True:
            pieces = list(socket.recv_streaming())
            event = json.loads("".join(pieces))
            if event["type"] == "response.output_text.delta":
                print(event["delta"], end="", flush=True)
            elif event["type"] in ("response.completed", "error"):
                break
        print(event["type"], "in pieces" if len(pieces) > 1 else "whole")
    except ConnectionClosedOK:
        print("closed")
    except ConnectionClosedError as error:
        print("lost" if error.rcvd is None else error.rcvd)
    except json.JSONDecodeError:
        print("garbled")
"#;

fn with_sdks() -> Option<Project> {
    Some(Project::default().on_path(tool("sdks/bin")?))
}

fn over_websocket(project: &Project, fault: &str, steps: &str) -> Outcome {
    with_websocket(project, &format!("[fault.it]\nfake = 'openai'\n{fault}\n{steps}"))
}

fn with_websocket(project: &Project, rest: &str) -> Outcome {
    let scenario = format!(
        r#"
[sandbox]
programs = ["python"]

[files]
"client.py" = {{ from = "client.py" }}

[fake.openai]
replies = [{{ events = [{{ text = "one " }}, {{ text = "two " }}], times = "any" }}]

{rest}"#
    );
    project.file("client.py", WEBSOCKET_CLIENT).scenario(&scenario)
}

#[test]
fn each_fault_shows_on_a_websocket() {
    let Some(project) = with_sdks() else { return };
    let step = "[[step]]\nrun = ['python', 'client.py']";
    let healthy = "stdout = 'one two response.completed whole'";
    for (fault, symptom) in [
        ("action = 'reset'\nafter_events = 1", "one lost"),
        ("action = 'truncate'\nafter_events = 1", "one closed"),
        ("action = 'corrupt'\nafter_events = 1", "one garbled"),
        ("action = 'slice'\nsize = '64B'", "one two response.completed in pieces"),
        ("action = 'error'", "error whole"),
    ] {
        let steps = before_during_and_after(step, healthy, &format!("stdout = '{symptom}'"));
        over_websocket(&project, fault, &steps).passes();
    }
}

#[test]
fn a_websocket_stalls_until_healed() {
    let steps = r#"
[[step]]
name = "client"
start = ["python", "client.py"]
ready = { output = "one" }

[[step]]
heal = "it"

[[step]]
wait = "client"
stdout = "one two response.completed"
"#;
    let Some(project) = with_sdks() else { return };
    assert_held_until_healed(&over_websocket(
        &project,
        "action = 'stall'\nafter_events = 1",
        steps,
    ));
}

#[test]
fn delays_hold_a_websocket_up() {
    let Some(project) = with_sdks() else { return };
    let step = "[[step]]\nrun = ['python', 'client.py']\nstdout = 'one two response.completed'";
    assert_delayed(&with_websocket(&project, &delays("openai", "5KiB/s", step)));
}

/// Calls a tool once, and prints what came back and how the server ended.
const STDIO_CLIENT: &str = r#"
import json, subprocess
server = subprocess.Popen(["tools"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
me = {"name": "test", "version": "1"}
send(id=1, method="initialize", params={"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": me})
server.stdout.readline()
send(method="notifications/initialized")
send(id=2, method="tools/call", params={"name": "greet", "arguments": {}})
line = server.stdout.readline()
server.stdin.close()
try:
    said = "result" if "hello" in json.dumps(json.loads(line)) else "error"
except ValueError:
    said = "garbled" if line.endswith("\n") else f"{len(line)} bytes"
print(said, "then exit", server.wait())
"#;
const TOOLS: &str =
    "[fake.tools]\nkind = 'mcp'\ntools.greet.replies = [{ text = 'hello', times = 'any' }]";

#[test]
fn delays_hold_stdio_up() {
    let step = python(STDIO_CLIENT) + "stdout = 'result then exit 0'";
    let scenario = format!("{TOOLS}\n{}", delays("tools", "250B/s", &step));
    assert_delayed(&Project::default().scenario(&scenario));
}

#[test]
fn each_fault_shows_on_stdio() {
    let client = python(STDIO_CLIENT);
    let healthy = "stdout = 'result then exit 0'";
    for (fault, symptom) in [
        ("action = 'crash'\nafter_bytes = 7\nexit = 3", "7 bytes then exit 3"),
        ("action = 'crash'\nsignal = 'KILL'", "0 bytes then exit -9"),
        ("action = 'truncate'\nafter_bytes = 7", "7 bytes then exit 0"),
        ("action = 'reset'\nafter_bytes = 7", "7 bytes then exit 0"),
        ("action = 'corrupt'", "garbled then exit 0"),
        ("action = 'error'", "error then exit 0"),
        ("action = 'slice'", "result then exit 0"),
    ] {
        let steps = before_during_and_after(&client, healthy, &format!("stdout = '{symptom}'"));
        let scenario = format!("{TOOLS}\n[fault.it]\nfake = 'tools'\n{fault}\n{steps}");
        Project::default().scenario(&scenario).passes();
    }
}
