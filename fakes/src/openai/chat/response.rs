use std::time::Duration;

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
        stream(request, completion, style).server_sent(unnamed_event)
    } else {
        completion.whole(&whole(request, completion, completion.finish()?, style))
    };
    Ok(answer.with_reply(completion.reply.clone()))
}

fn whole(request: &ChatRequest, completion: &Completion, finish: Finish, style: &Style) -> Value {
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
    let spoken = completion.blocks.iter().filter(|block| matches!(block.content, Content::Text));
    let tokens = spoken.flat_map(|block| &block.deltas).map(|delta| delta.text.as_str());
    let (logprobs, reason) = (logprobs(request, tokens), finish_reason(finish));
    let choices = (0..request.choices).map(|index| {
        json!({ "index": index, "message": message, "logprobs": logprobs, "finish_reason": reason })
    });
    let mut body = envelope(completion, "chat.completion", choices.collect());
    body["usage"] = usage(completion);
    body
}

/// Each delta counts as a token, of which the model was certain.
fn logprobs<'a>(request: &ChatRequest, tokens: impl Iterator<Item = &'a str>) -> Value {
    let Some(wants_likeliest) = request.logprobs else {
        return Value::Null;
    };
    let entry = |token: &str| {
        let mut entry = json!({ "token": token, "logprob": 0.0, "bytes": token.as_bytes() });
        entry["top_logprobs"] = wants_likeliest.then(|| entry.clone()).into_iter().collect();
        entry
    };
    json!({ "content": tokens.map(entry).collect::<Value>(), "refusal": null })
}

fn stream(request: &ChatRequest, completion: &Completion, style: &Style) -> Playlist {
    let with_choices = |choices| envelope(completion, "chat.completion.chunk", choices);
    // A chunk carries one choice.
    let chunks = |delta: Value, finish: Option<&str>| -> Vec<Value> {
        let token = delta["content"].as_str().filter(|text| !text.is_empty());
        let logprobs = token.map(|token| logprobs(request, std::iter::once(token)));
        let choice = |index: usize| json!([{ "index": index, "delta": delta, "logprobs": logprobs, "finish_reason": finish }]);
        (0..request.choices).map(choice).map(with_choices).collect()
    };
    let plain = |list: &mut Playlist, delta: Value, finish: Option<&str>| {
        chunks(delta, finish).into_iter().for_each(|chunk| list.plain("", chunk));
    };
    let mut list = Playlist::new(&completion.clock);
    plain(&mut list, json!({ "role": "assistant", "content": "" }), None);
    let mut calls = 0;
    for block in &completion.blocks {
        let index = calls;
        if let Content::Call(call) = &block.content {
            let mut opening = tool_call(call, "", index, style);
            opening["index"] = index.into();
            plain(&mut list, json!({ "tool_calls": [opening] }), None);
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
            list.pause(delta.pause);
            for chunk in chunks(content, None) {
                list.delta(Duration::ZERO, "", chunk);
            }
        }
    }
    list.pause(completion.last_pause);
    match completion.finish() {
        Err(refusal) => list.plain("", (style.error)(&refusal)),
        Ok(finish) => {
            plain(&mut list, json!({}), Some(finish_reason(finish)));
            if request.includes_usage {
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
        "prompt_tokens_details": { "cached_tokens": 0, "audio_tokens": 0 },
        "completion_tokens_details": { "reasoning_tokens": 0, "audio_tokens": 0 },
    })
}
