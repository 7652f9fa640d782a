//! The Interactions API: a list of steps, which the server keeps unless told not to.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::errors;
use crate::model::{
    Block, Completion, Content, Conversation, Core, Node, Playlist, Refusal, Routed, Thread, Tool,
    json_answer, named_event,
};
use crate::{Answer, Api, ErrorKind, Finish, RequestView, Rule};

#[derive(Default)]
struct Request {
    conversation: Conversation,
    previous: Option<String>,
    store: bool,
    calls: HashSet<String>,
    results: Vec<String>,
    signatures: Vec<String>,
}

pub(super) fn create(core: &Core, api: Api, view: &RequestView) -> Result<Answer, Refusal> {
    let contract = core.contract(api);
    let mut request = contract.read(view, read, errors::misshapen)?;
    let model = &request.conversation.model;
    contract.check_model(model, || errors::unknown_model(model))?;
    if let Some(id) = &request.previous {
        let previous = core.kept.thread(id).ok_or(ErrorKind::NotFound)?;
        request.calls.extend(previous.open_calls.iter().cloned());
    }
    contract.check(Rule::ToolResultOrphan, || {
        let id = request.results.iter().find(|id| !request.calls.contains(*id))?;
        Some(format!("The function result `{id}` matches no function call before it."))
    })?;
    contract.check(Rule::Signature, || {
        let mut signatures = request.signatures.iter();
        let is_forged = signatures.any(|it| !super::rules::is_genuine(&core.issued, it));
        is_forged.then_some("Corrupted thought signature.")
    })?;

    let completion = core.complete(view, &request.conversation, "call_")?;
    if let Ok(finish) = completion.end
        && request.store
    {
        let (id, thread) =
            (completion.id("v1_"), Thread::after(&request.conversation, &completion));
        core.kept.documents.insert(id.clone(), Some(Arc::new(whole(&completion, finish))));
        core.kept.threads.insert(id, Some(Arc::new(thread)));
    }
    let answer = if request.conversation.stream {
        stream(&completion).server_sent(named_event)
    } else {
        completion.whole(&whole(&completion, completion.finish()?))
    };
    Ok(answer.with_reply(completion.reply))
}

/// Gives an earlier interaction, or deletes it.
pub(super) fn stored(core: &Core, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let interaction = core.kept.document(call.part("id")).ok_or(ErrorKind::NotFound)?;
    if call.view.method == "DELETE" {
        core.kept.delete(call.part("id"));
        return json_answer(json!({}));
    }
    if call.view.parameter("stream").as_deref() == Some("true") {
        return Err("backlot: this fake does not stream an interaction a second time.".into());
    }
    json_answer(Value::clone(&interaction))
}

fn read(body: Node<'_, '_>) -> Request {
    let agent = body.get("agent");
    let model = if agent.exists() { agent } else { body.need("model") }.string();
    let tool = |(index, tool): (usize, Node<'_, '_>)| {
        let name = tool.get("name").text().filter(|_| tool.get("type").text() == Some("function"));
        let schema = tool.get("parameters").value.cloned().unwrap_or_default();
        Some(Tool { index, name: name?.into(), schema, ..Tool::default() })
    };
    let tools = body.get("tools").items().enumerate().filter_map(tool).collect();
    let stream = body.get("stream").is_true();
    let mut request = Request {
        conversation: Conversation { model, stream, turns: Vec::new(), tools },
        previous: body.get("previous_interaction_id").text().map(Into::into),
        store: body.get("store").boolean().unwrap_or(true),
        ..Request::default()
    };
    let input = body.get("input");
    let steps = if input.if_text().is_some() { Vec::new() } else { input.repeated() };
    for step in steps {
        match step.get("type").text() {
            Some("function_call") => _ = request.calls.insert(step.need("id").string()),
            Some("function_result") => request.results.push(step.need("call_id").string()),
            Some("thought") => {
                request.signatures.extend(step.get("signature").text().map(Into::into))
            }
            _ => {}
        }
    }
    request
}

fn head(completion: &Completion, finish: Option<Finish>) -> Value {
    let status = match finish {
        None => "in_progress",
        Some(Finish::Stop) => "completed",
        Some(Finish::ToolUse) => "requires_action",
        Some(Finish::MaxTokens | Finish::ContextWindow) => "incomplete",
        Some(_) => "failed",
    };
    let mut head = json!({
        "id": completion.id("v1_"),
        "object": "interaction",
        "model": completion.model,
        "status": status,
    });
    if finish.is_some() {
        head["usage"] = json!({
            "total_input_tokens": completion.input_tokens,
            "total_output_tokens": completion.output_tokens,
            "total_tokens": completion.total_tokens(),
        });
    }
    head
}

fn whole(completion: &Completion, finish: Finish) -> Value {
    let step = |block: &Block| {
        let content = json!([{ "type": "text", "text": block.text() }]);
        let mut step = opening(block);
        match &block.content {
            Content::Text => step["content"] = content,
            Content::Reasoning { signature } => {
                step["summary"] = content;
                step["signature"] = signature.as_str().into();
            }
            Content::Call(call) => step["arguments"] = call.input(),
        }
        step
    };
    let mut interaction = head(completion, Some(finish));
    interaction["steps"] = completion.blocks.iter().map(step).collect();
    interaction
}

fn opening(block: &Block) -> Value {
    match &block.content {
        Content::Text => json!({ "type": "model_output" }),
        Content::Reasoning { .. } => json!({ "type": "thought" }),
        Content::Call(call) => {
            json!({ "type": "function_call", "id": call.id, "name": call.name, "arguments": {} })
        }
    }
}

fn stream(completion: &Completion) -> Playlist {
    let typed = |name: &str, mut data: Value| {
        data["event_type"] = name.into();
        data
    };
    let plain = |list: &mut Playlist, name: &str, data| list.plain(name, typed(name, data));
    let mut list = Playlist::new(&completion.clock);
    plain(&mut list, "interaction.created", json!({ "interaction": head(completion, None) }));
    for (index, block) in completion.blocks.iter().enumerate() {
        plain(&mut list, "step.start", json!({ "index": index, "step": opening(block) }));
        for piece in &block.deltas {
            let text = json!({ "type": "text", "text": piece.text });
            let delta = match block.content {
                Content::Text => text,
                Content::Reasoning { .. } => json!({ "type": "thought_summary", "content": text }),
                Content::Call(_) => json!({ "type": "arguments_delta", "arguments": piece.text }),
            };
            let data = json!({ "index": index, "delta": delta });
            list.delta(piece.pause, "step.delta", typed("step.delta", data));
        }
        if let Content::Reasoning { signature } = &block.content {
            let delta = json!({ "type": "thought_signature", "signature": signature });
            plain(&mut list, "step.delta", json!({ "index": index, "delta": delta }));
        }
        plain(&mut list, "step.stop", json!({ "index": index }));
    }
    list.pause(completion.last_pause);
    match completion.finish() {
        Ok(finish) => {
            let data = json!({ "interaction": head(completion, Some(finish)) });
            plain(&mut list, "interaction.completed", data);
        }
        Err(refusal) => plain(&mut list, "error", json!({ "error": error(&refusal) })),
    }
    list
}

/// Here the code is a word, and not the status.
fn error(refusal: &Refusal) -> Value {
    let usual = &errors::describe(refusal).1["error"];
    let code = usual["status"].as_str().map(str::to_ascii_lowercase);
    json!({ "code": code, "message": usual["message"] })
}

pub(super) fn error_answer(refusal: &Refusal) -> Answer {
    Answer::json(errors::describe(refusal).0, &refusal.body_or(json!({ "error": error(refusal) })))
}
