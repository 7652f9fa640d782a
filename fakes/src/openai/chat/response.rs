use serde_json::{Value, json};

use super::ChatRequest;
use crate::model::{Completion, Content, IssuedCall, Playlist, Refusal, unnamed_event};
use crate::{Answer, Finish};

/// What differs between the vendors that serve this format.
pub(crate) struct Style {
    pub reasoning_key: &'static str,
    /// Google's thought signature, which goes with the first tool call.
    pub signature: Option<String>,
    /// The body of an error in mid-stream.
    pub error: fn(&Refusal) -> Value,
}

pub(crate) fn write(
    request: &ChatRequest,
    completion: &Completion,
    style: &Style,
) -> Result<Answer, Refusal> {
    let answer = if request.conversation.stream {
        stream(completion, style, request.includes_usage).server_sent(unnamed_event)
    } else {
        completion.whole(&whole(completion, completion.finish()?, style))
    };
    Ok(answer.with_reply(completion.reply.clone()))
}

fn whole(completion: &Completion, finish: Finish, style: &Style) -> Value {
    let mut message = json!({ "role": "assistant", "content": null, "refusal": null });
    let mut calls = Vec::new();
    for block in &completion.blocks {
        let key = match &block.content {
            Content::Text => text_key(completion),
            Content::Reasoning { .. } => style.reasoning_key,
            Content::Call(call) => {
                calls.push(tool_call(call, &block.text(), calls.len(), style));
                continue;
            }
        };
        let before = message[key].as_str().unwrap_or_default();
        message[key] = format!("{before}{}", block.text()).into();
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    let choice = json!({
        "index": 0,
        "message": message,
        "logprobs": null,
        "finish_reason": finish_reason(finish),
    });
    let mut body = envelope(completion, "chat.completion", json!([choice]));
    body["usage"] = usage(completion);
    body
}

fn stream(completion: &Completion, style: &Style, includes_usage: bool) -> Playlist {
    let with_choices = |choices| envelope(completion, "chat.completion.chunk", choices);
    let chunk = |delta: Value, finish: Option<&str>| {
        with_choices(
            json!([{ "index": 0, "delta": delta, "logprobs": null, "finish_reason": finish }]),
        )
    };
    let mut list = Playlist::new(&completion.clock);
    list.plain("", chunk(json!({ "role": "assistant", "content": "" }), None));
    let mut calls = 0;
    for block in &completion.blocks {
        let index = calls;
        if let Content::Call(call) = &block.content {
            let mut opening = tool_call(call, "", index, style);
            opening["index"] = index.into();
            list.plain("", chunk(json!({ "tool_calls": [opening] }), None));
            calls += 1;
        }
        for delta in &block.deltas {
            let content = match &block.content {
                Content::Text => json!({ text_key(completion): delta.text }),
                Content::Reasoning { .. } => json!({ style.reasoning_key: delta.text }),
                Content::Call(call) => {
                    let (kind, input) = call_keys(call);
                    json!({ "tool_calls": [{ "index": index, kind: { input: delta.text } }] })
                }
            };
            list.delta(delta.pause, "", chunk(content, None));
        }
    }
    list.pause(completion.last_pause);
    match completion.finish() {
        Err(refusal) => list.plain("", (style.error)(&refusal)),
        Ok(finish) => {
            list.plain("", chunk(json!({}), Some(finish_reason(finish))));
            if includes_usage {
                let mut last = with_choices(json!([]));
                last["usage"] = usage(completion);
                list.plain("", last);
            }
            list.plain("", "[DONE]".into());
        }
    }
    list
}

fn envelope(completion: &Completion, object: &str, choices: Value) -> Value {
    json!({
        "id": completion.id("chatcmpl-"),
        "object": object,
        "created": completion.created,
        "model": completion.model,
        "choices": choices,
    })
}

fn text_key(completion: &Completion) -> &'static str {
    match completion.end {
        Ok(Finish::Refusal) => "refusal",
        _ => "content",
    }
}

fn call_keys(call: &IssuedCall) -> (&'static str, &'static str) {
    if call.is_custom { ("custom", "input") } else { ("function", "arguments") }
}

fn tool_call(call: &IssuedCall, arguments: &str, index: usize, style: &Style) -> Value {
    let (kind, input) = call_keys(call);
    let mut value =
        json!({ "id": call.id, "type": kind, kind: { "name": call.name, input: arguments } });
    if let Some(signature) = style.signature.as_ref().filter(|_| index == 0) {
        value["extra_content"] = json!({ "google": { "thought_signature": signature } });
    }
    value
}

fn finish_reason(finish: Finish) -> &'static str {
    match finish {
        Finish::ToolUse => "tool_calls",
        Finish::MaxTokens | Finish::ContextWindow => "length",
        Finish::Safety | Finish::Recitation | Finish::PromptBlocked => "content_filter",
        _ => "stop",
    }
}

fn usage(completion: &Completion) -> Value {
    json!({
        "prompt_tokens": completion.input_tokens,
        "completion_tokens": completion.output_tokens,
        "total_tokens": completion.total_tokens(),
    })
}
