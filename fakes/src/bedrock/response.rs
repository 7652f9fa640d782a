use serde_json::{Value, json};

use super::errors;
use crate::Finish;
use crate::model::{Block, Completion, Content, Playlist, Refusal};

pub(super) fn whole(completion: &Completion) -> Result<Value, Refusal> {
    let content: Value = completion.blocks.iter().map(whole_block).collect();
    let mut body = metadata(completion);
    body["output"] = json!({ "message": { "role": "assistant", "content": content } });
    body["stopReason"] = stop_reason(completion.finish()?).into();
    Ok(body)
}

pub(super) fn stream(completion: &Completion) -> Playlist {
    let mut list = Playlist::new(&completion.clock);
    list.plain("messageStart", json!({ "role": "assistant" }));
    for (index, block) in completion.blocks.iter().enumerate() {
        let at = |key: &str, value: Value| json!({ "contentBlockIndex": index, key: value });
        // Text and reasoning have no start event.
        if let Content::Call(call) = &block.content {
            let start = json!({ "toolUse": { "toolUseId": call.id, "name": call.name } });
            list.plain("contentBlockStart", at("start", start));
        }
        for delta in &block.deltas {
            let content = match block.content {
                Content::Text => json!({ "text": delta.text }),
                Content::Reasoning { .. } => json!({ "reasoningContent": { "text": delta.text } }),
                Content::Call(_) => json!({ "toolUse": { "input": delta.text } }),
            };
            list.delta(delta.pause, "contentBlockDelta", at("delta", content));
        }
        if let Content::Reasoning { signature } = &block.content {
            let content = json!({ "reasoningContent": { "signature": signature } });
            list.plain("contentBlockDelta", at("delta", content));
        }
        list.plain("contentBlockStop", json!({ "contentBlockIndex": index }));
    }
    list.pause(completion.last_pause);
    match completion.finish() {
        Ok(finish) => {
            list.plain("messageStop", json!({ "stopReason": stop_reason(finish) }));
            list.plain("metadata", metadata(completion));
        }
        Err(refusal) => {
            let (name, payload) = errors::exception(&refusal);
            list.plain(name, payload);
        }
    }
    list
}

fn whole_block(block: &Block) -> Value {
    match &block.content {
        Content::Text => json!({ "text": block.text() }),
        Content::Reasoning { signature } => {
            let signed = json!({ "text": block.text(), "signature": signature });
            json!({ "reasoningContent": { "reasoningText": signed } })
        }
        Content::Call(call) => {
            json!({ "toolUse": { "toolUseId": call.id, "name": call.name, "input": call.input() } })
        }
    }
}

fn metadata(completion: &Completion) -> Value {
    json!({
        "usage": {
            "inputTokens": completion.input_tokens,
            "outputTokens": completion.output_tokens,
            "totalTokens": completion.total_tokens(),
        },
        "metrics": { "latencyMs": 1 },
    })
}

fn stop_reason(finish: Finish) -> &'static str {
    match finish {
        Finish::ToolUse => "tool_use",
        Finish::MaxTokens => "max_tokens",
        Finish::ContextWindow => "model_context_window_exceeded",
        Finish::PromptBlocked => "guardrail_intervened",
        Finish::Safety | Finish::Refusal | Finish::Recitation => "content_filtered",
        Finish::MalformedCall => "malformed_tool_use",
        _ => "end_turn",
    }
}
