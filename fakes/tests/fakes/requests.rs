//! One valid request in each format: a finished tool turn with reasoning, about to be continued.

use backlot_fakes::Api;
use serde_json::{Value, json};

use crate::harness::Bench;

pub const ALL: [Api; 7] = [
    Api::Chat,
    Api::Responses,
    Api::Messages,
    Api::Gemini,
    Api::Vertex,
    Api::GoogleChat,
    Api::Converse,
];

/// The reply that [`continuation`] continues, and then text for ever.
pub const SCRIPT: &str = r#"replies = [
    { reasoning = "Think", signature = "c2ln", tool = "add", args = { a = 1 }, id = "call_1" },
    { text = "Done now", times = "any" },
]"#;

pub fn kind(api: Api) -> &'static str {
    match api {
        Api::Chat | Api::Responses => "openai",
        Api::Azure => "azure-openai",
        Api::Messages => "anthropic",
        Api::Gemini => "gemini",
        Api::Vertex | Api::GoogleChat => "vertex",
        Api::Converse => "bedrock",
    }
}

pub fn url(api: Api) -> String {
    let vertex = "https://aiplatform.googleapis.com/v1/projects/backlot-project/locations/global";
    match api {
        Api::Chat => "https://api.openai.com/v1/chat/completions".into(),
        Api::Azure => {
            "https://a.openai.azure.com/openai/deployments/d/chat/completions?api-version=1".into()
        }
        Api::Responses => "https://api.openai.com/v1/responses".into(),
        Api::Messages => "https://api.anthropic.com/v1/messages".into(),
        Api::Gemini => {
            "https://generativelanguage.googleapis.com/v1beta/models/gemini-3-pro:generateContent"
                .into()
        }
        Api::Vertex => format!("{vertex}/publishers/google/models/gemini-3-pro:generateContent"),
        Api::GoogleChat => format!("{vertex}/endpoints/openapi/chat/completions"),
        Api::Converse => {
            "https://bedrock-runtime.us-east-1.amazonaws.com/model/amazon.nova%3A0/converse".into()
        }
    }
}

/// The same request, asking for a stream.
pub fn streamed(api: Api, mut body: Value) -> (String, Value) {
    let url = url(api)
        .replace(":generateContent", ":streamGenerateContent?alt=sse")
        .replace("/converse", "/converse-stream");
    if !matches!(api, Api::Gemini | Api::Vertex | Api::Converse) {
        body["stream"] = true.into();
    }
    (url, body)
}

/// The key of the list of messages.
pub fn history(api: Api) -> &'static str {
    match api {
        Api::Responses => "input",
        Api::Gemini | Api::Vertex => "contents",
        _ => "messages",
    }
}

/// Only the user's question, with the tool declared.
pub fn opening(api: Api) -> Value {
    let mut body = continuation(api);
    body[history(api)].as_array_mut().unwrap().truncate(1);
    body.as_object_mut().unwrap().remove("thinking");
    body
}

/// A fake that has served the first reply of [`SCRIPT`], and that answer.
pub fn opened(api: Api, keys: &str) -> (Bench, Value) {
    let bench = Bench::new(kind(api), &format!("{SCRIPT}\n{keys}"));
    let answer = bench.post(&url(api), &opening(api)).json();
    (bench, answer)
}

pub fn continuation(api: Api) -> Value {
    let schema = json!({ "type": "object", "properties": { "a": { "type": "integer" } } });
    match api {
        Api::Chat | Api::GoogleChat | Api::Azure => json!({
            "model": "google/gemini-3-pro",
            "messages": [
                { "role": "user", "content": "Hi" },
                { "role": "assistant", "content": null, "tool_calls": [{
                    "id": "call_1", "type": "function", "function": { "name": "add", "arguments": "{}" },
                    "extra_content": { "google": { "thought_signature": "c2ln" } },
                }] },
                { "role": "tool", "tool_call_id": "call_1", "content": "2" },
            ],
            "tools": [{ "type": "function", "function": { "name": "add", "parameters": schema } }],
        }),
        Api::Responses => json!({
            "model": "gpt-5",
            "input": [
                { "role": "user", "content": [{ "type": "input_text", "text": "Hi" }] },
                { "type": "reasoning", "summary": [], "encrypted_content": "c2ln" },
                { "type": "function_call", "call_id": "call_1", "name": "add", "arguments": "{}" },
                { "type": "function_call_output", "call_id": "call_1", "output": "2" },
            ],
            "tools": [{ "type": "function", "name": "add", "parameters": schema }],
        }),
        Api::Messages => json!({
            "model": "claude", "max_tokens": 2000, "thinking": { "type": "enabled", "budget_tokens": 1024 },
            "messages": [
                { "role": "user", "content": [{ "type": "text", "text": "Hi" }] },
                { "role": "assistant", "content": [
                    { "type": "thinking", "thinking": "Think", "signature": "c2ln" },
                    { "type": "tool_use", "id": "call_1", "name": "add", "input": {} },
                ] },
                { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "call_1", "content": "2" }] },
            ],
            "tools": [{ "name": "add", "input_schema": schema }],
        }),
        Api::Gemini | Api::Vertex => json!({
            "contents": [
                { "role": "user", "parts": [{ "text": "Hi" }] },
                { "role": "model", "parts": [
                    { "functionCall": { "id": "call_1", "name": "add", "args": {} }, "thoughtSignature": "c2ln" },
                ] },
                { "role": "user", "parts": [{ "functionResponse": { "id": "call_1", "name": "add", "response": {} } }] },
            ],
            "tools": [{ "functionDeclarations": [{ "name": "add", "parameters": schema }] }],
        }),
        Api::Converse => json!({
            "messages": [
                { "role": "user", "content": [{ "text": "Hi" }] },
                { "role": "assistant", "content": [
                    { "reasoningContent": { "reasoningText": { "text": "Think", "signature": "c2ln" } } },
                    { "toolUse": { "toolUseId": "call_1", "name": "add", "input": {} } },
                ] },
                { "role": "user", "content": [{ "toolResult": { "toolUseId": "call_1", "content": [{ "text": "2" }] } }] },
            ],
            "toolConfig": { "tools": [{ "toolSpec": { "name": "add", "inputSchema": { "json": schema } } }] },
        }),
    }
}

/// Sets the value at a JSON pointer. Null removes it, and `+N` inserts into a list.
pub fn edit(body: &mut Value, pointer: &str, value: Value) {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    match (body.pointer_mut(parent).unwrap(), value) {
        (Value::Array(items), value) if key.starts_with('+') => {
            items.insert(key.parse().unwrap(), value)
        }
        (Value::Array(items), Value::Null) => drop(items.remove(key.parse().unwrap())),
        (Value::Array(items), value) => items[key.parse::<usize>().unwrap()] = value,
        (Value::Object(members), Value::Null) => drop(members.remove(key).unwrap()),
        (parent, value) => parent[key] = value,
    }
}
