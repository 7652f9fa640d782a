use serde_json::{Value, json};

use crate::Finish;
use crate::model::{Block, Completion, Content, Playlist, Refusal};

pub(crate) fn whole(completion: &Completion) -> Result<Value, Refusal> {
    let mut message = opening(completion);
    message["stop_reason"] = stop_reason(completion.finish()?).into();
    message["content"] = completion.blocks.iter().map(whole_block).collect();
    message["usage"]["output_tokens"] = completion.output_tokens.into();
    Ok(message)
}

/// `error` gives the name and the data of the event for an error in mid-stream.
pub(crate) fn stream(
    completion: &Completion,
    error: impl Fn(&Refusal) -> (&'static str, Value),
) -> Playlist {
    let plain = |list: &mut Playlist, name: &str, data| list.plain(name, typed(name, data));
    let mut list = Playlist::new(&completion.clock);
    plain(&mut list, "message_start", json!({ "message": opening(completion) }));
    for (index, block) in completion.blocks.iter().enumerate() {
        let (start, kind, key) = match &block.content {
            Content::Text => (json!({ "type": "text", "text": "" }), "text_delta", "text"),
            Content::Reasoning { .. } => (
                json!({ "type": "thinking", "thinking": "", "signature": "" }),
                "thinking_delta",
                "thinking",
            ),
            Content::Call(call) => (
                json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": {} }),
                "input_json_delta",
                "partial_json",
            ),
        };
        plain(&mut list, "content_block_start", json!({ "index": index, "content_block": start }));
        for delta in &block.deltas {
            let name = "content_block_delta";
            let data = json!({ "index": index, "delta": { "type": kind, key: delta.text } });
            list.delta(delta.pause, name, typed(name, data));
        }
        if let Content::Reasoning { signature } = &block.content {
            let delta = json!({ "type": "signature_delta", "signature": signature });
            plain(&mut list, "content_block_delta", json!({ "index": index, "delta": delta }));
        }
        plain(&mut list, "content_block_stop", json!({ "index": index }));
    }
    list.pause(completion.last_pause);
    match completion.finish() {
        Ok(finish) => {
            let delta = json!({ "stop_reason": stop_reason(finish), "stop_sequence": null });
            let usage = json!({ "output_tokens": completion.output_tokens });
            plain(&mut list, "message_delta", json!({ "delta": delta, "usage": usage }));
            plain(&mut list, "message_stop", json!({}));
        }
        Err(refusal) => {
            let (name, data) = error(&refusal);
            list.plain(name, data);
        }
    }
    list
}

fn typed(name: &str, mut data: Value) -> Value {
    if let Some(members) = data.as_object_mut() {
        members.shift_insert(0, "type".into(), name.into());
    }
    data
}

fn opening(completion: &Completion) -> Value {
    json!({
        "id": completion.id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": completion.model,
        "content": [],
        "stop_reason": null,
        "stop_sequence": null,
        "usage": {
            "input_tokens": completion.input_tokens,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
            "output_tokens": 1,
        },
    })
}

fn whole_block(block: &Block) -> Value {
    match &block.content {
        Content::Text => json!({ "type": "text", "text": block.text() }),
        Content::Reasoning { signature } => {
            json!({ "type": "thinking", "thinking": block.text(), "signature": signature })
        }
        Content::Call(call) => {
            json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.input() })
        }
    }
}

fn stop_reason(finish: Finish) -> &'static str {
    match finish {
        Finish::ToolUse => "tool_use",
        Finish::MaxTokens => "max_tokens",
        Finish::ContextWindow => "model_context_window_exceeded",
        Finish::Safety | Finish::Refusal | Finish::Recitation | Finish::PromptBlocked => "refusal",
        Finish::MalformedCall => "schema_enforcement_failed",
        _ => "end_turn",
    }
}
