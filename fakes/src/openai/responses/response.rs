use std::time::Duration;

use backlot_clock::Clock;
use serde_json::{Value, json};

use super::request::Request;
use crate::date::unix_seconds;
use crate::model::{Block, Completion, Content, Issued, IssuedCall, Playlist, Refusal};
use crate::openai::errors;
use crate::{ErrorKind, Finish};

pub(super) fn item_id(completion: &Completion, index: usize, block: &Block) -> String {
    let prefix = match &block.content {
        Content::Text => "msg",
        Content::Reasoning { .. } => "rs",
        Content::Call(call) if call.is_custom => "ctc",
        Content::Call(_) => "fc",
    };
    format!("{prefix}_{}{index:02}", completion.nonce)
}

/// A response that has only begun.
fn opening(request: &Request, id: &str, model: &str, created: i64) -> Value {
    json!({
        "id": id,
        "object": "response",
        "created_at": created,
        "status": "in_progress",
        "error": null,
        "incomplete_details": null,
        "model": model,
        "output": [],
        "parallel_tool_calls": true,
        "previous_response_id": request.previous,
        "store": request.store,
        "tool_choice": "auto",
        "tools": [],
        "usage": null,
    })
}

fn usage(input: u64, output: u64) -> Value {
    json!({
        "input_tokens": input,
        "input_tokens_details": { "cached_tokens": 0, "cache_write_tokens": 0 },
        "output_tokens": output,
        "output_tokens_details": { "reasoning_tokens": 0 },
        "total_tokens": input + output,
    })
}

/// The answer to `generate: false`: a response with nothing in it.
pub(super) fn prewarm(request: &Request, id: &str, clock: &Clock) -> Playlist {
    let mut response = opening(request, id, &request.conversation.model, unix_seconds(clock));
    let mut events = Events::new(clock);
    events.plain("created", json!({ "response": response }));
    response["status"] = "completed".into();
    response["usage"] = usage(0, 0);
    events.plain("completed", json!({ "response": response }));
    events.list
}

pub(super) struct Writer<'a> {
    request: &'a Request,
    completion: &'a Completion,
    opening: Value,
    /// The one item that stands for the whole reply, if the request asks for a summary.
    compaction: Option<Value>,
}

impl<'a> Writer<'a> {
    pub fn new(request: &'a Request, completion: &'a Completion, issued: &Issued) -> Self {
        let compaction = request.compacts.then(|| {
            let summary: String = completion.blocks.iter().map(Block::text).collect();
            let content = issued.sign(&summary, completion.fixed_signature.as_deref());
            let id = format!("cmp_{}", completion.nonce);
            json!({ "id": id, "type": "compaction", "encrypted_content": content })
        });
        Self {
            compaction,
            request,
            completion,
            opening: opening(
                request,
                &completion.id("resp_"),
                &completion.model,
                completion.created,
            ),
        }
    }

    pub fn finished(&self, finish: Finish) -> Value {
        let completion = self.completion;
        let cut_short = match finish {
            Finish::MaxTokens | Finish::ContextWindow => Some("max_output_tokens"),
            Finish::Safety | Finish::Recitation | Finish::PromptBlocked => Some("content_filter"),
            _ => None,
        };
        let blocks = completion.blocks.iter().enumerate();
        let mut response = self.opening.clone();
        response["status"] = cut_short.map_or("completed", |_| "incomplete").into();
        response["incomplete_details"] = cut_short.map(|why| json!({ "reason": why })).into();
        response["output"] = match &self.compaction {
            Some(item) => json!([item]),
            None => blocks.map(|(at, block)| self.item(at, block, true)).collect(),
        };
        response["usage"] = usage(completion.input_tokens, completion.output_tokens);
        response
    }

    fn failed(&self, refusal: &Refusal) -> Value {
        let (_, body) = errors::describe(refusal);
        let code = match (refusal.error.kind(), &body["error"]["code"]) {
            (ErrorKind::InvalidRequest, Value::Null) => "invalid_prompt".into(),
            (_, Value::Null) => "server_error".into(),
            (_, code) => code.clone(),
        };
        let mut response = self.opening.clone();
        response["status"] = "failed".into();
        response["error"] = json!({ "code": code, "message": body["error"]["message"] });
        response
    }

    pub fn stream(&self) -> Playlist {
        let mut events = Events::new(&self.completion.clock);
        events.plain("created", json!({ "response": self.opening }));
        events.plain("in_progress", json!({ "response": self.opening }));
        if let Some(item) = &self.compaction {
            let data = json!({ "output_index": 0, "item": item });
            events.plain("output_item.added", data.clone());
            let pauses = self.completion.duration().saturating_sub(self.completion.last_pause);
            events.delta(pauses, "output_item.done", data);
        }
        let blocks = self.completion.blocks.iter().filter(|_| self.compaction.is_none());
        for (index, block) in blocks.enumerate() {
            let item = |is_done| {
                let item = self.item(index, block, is_done);
                json!({ "output_index": index, "item": item })
            };
            events.plain("output_item.added", item(false));
            self.stream_content(&mut events, index, block);
            events.plain("output_item.done", item(true));
        }
        events.list.pause(self.completion.last_pause);
        let response = match self.completion.finish() {
            Ok(finish) => self.finished(finish),
            Err(refusal) => self.failed(&refusal),
        };
        let ending = response["status"].as_str().unwrap_or_default();
        events.plain(ending, json!({ "response": response }));
        events.list
    }

    fn stream_content(&self, events: &mut Events, index: usize, block: &Block) {
        let mut place =
            json!({ "item_id": item_id(self.completion, index, block), "output_index": index });
        let (part, series, whole) = match &block.content {
            Content::Text if self.is_refusal() => {
                (Some(("content_part", "content_index")), "refusal", "refusal")
            }
            Content::Text => (Some(("content_part", "content_index")), "output_text", "text"),
            Content::Reasoning { .. } => (
                Some(("reasoning_summary_part", "summary_index")),
                "reasoning_summary_text",
                "text",
            ),
            // A search has no events for its arguments.
            Content::Call(call) if self.is_search(call) => {
                return block.deltas.iter().for_each(|delta| events.list.pause(delta.pause));
            }
            Content::Call(call) if call.is_custom => (None, "custom_tool_call_input", "input"),
            Content::Call(_) => (None, "function_call_arguments", "arguments"),
        };
        let with = |place: &Value, key: &str, value: Value| {
            let mut data = place.clone();
            data[key] = value;
            data
        };
        if let Some((part, index_key)) = part {
            place[index_key] = 0.into();
            events.plain(&format!("{part}.added"), with(&place, "part", self.part(block, "")));
        }
        let text_place = match series {
            "output_text" => with(&place, "logprobs", json!([])),
            _ => place.clone(),
        };
        for delta in &block.deltas {
            let data = with(&text_place, "delta", delta.text.as_str().into());
            events.delta(delta.pause, &format!("{series}.delta"), data);
        }
        let text = block.text();
        events.plain(&format!("{series}.done"), with(&text_place, whole, text.as_str().into()));
        if let Some((part, _)) = part {
            events.plain(&format!("{part}.done"), with(&place, "part", self.part(block, &text)));
        }
    }

    fn item(&self, index: usize, block: &Block, is_done: bool) -> Value {
        let id = item_id(self.completion, index, block);
        let text = if is_done { block.text() } else { String::new() };
        let parts = Vec::from_iter(is_done.then(|| self.part(block, &text)));
        let status = if is_done { "completed" } else { "in_progress" };
        match &block.content {
            Content::Text => json!({
                "id": id, "type": "message", "status": status,
                "role": "assistant", "content": parts,
            }),
            Content::Reasoning { signature } => {
                let mut item = json!({ "id": id, "type": "reasoning", "summary": parts });
                if self.request.wants_encrypted_reasoning {
                    item["encrypted_content"] = signature.as_str().into();
                }
                item
            }
            Content::Call(call) if self.is_search(call) => json!({
                "id": id, "type": "tool_search_call", "status": status,
                "call_id": call.id, "execution": "client", "arguments": call.input(),
            }),
            Content::Call(call) => {
                let (kind, input) = match call.is_custom {
                    true => ("custom_tool_call", "input"),
                    false => ("function_call", "arguments"),
                };
                let mut item = json!({
                    "id": id, "type": kind, "status": status,
                    "call_id": call.id, "name": call.name, input: text,
                });
                if let Some(namespace) = &call.namespace {
                    item["namespace"] = namespace.as_str().into();
                }
                item
            }
        }
    }

    fn part(&self, block: &Block, text: &str) -> Value {
        match block.content {
            Content::Reasoning { .. } => json!({ "type": "summary_text", "text": text }),
            _ if self.is_refusal() => json!({ "type": "refusal", "refusal": text }),
            _ => json!({ "type": "output_text", "text": text, "annotations": [], "logprobs": [] }),
        }
    }

    fn is_search(&self, call: &IssuedCall) -> bool {
        self.request.is_search(call)
    }

    fn is_refusal(&self) -> bool {
        self.completion.end == Ok(Finish::Refusal)
    }
}

/// Gives each event its full name and its number.
struct Events {
    list: Playlist,
    count: u64,
}

impl Events {
    fn new(clock: &Clock) -> Self {
        Self { list: Playlist::new(clock), count: 0 }
    }

    fn plain(&mut self, name: &str, data: Value) {
        let (name, data) = self.stamp(name, data);
        self.list.plain(&name, data);
    }

    fn delta(&mut self, pause: Duration, name: &str, data: Value) {
        let (name, data) = self.stamp(name, data);
        self.list.delta(pause, &name, data);
    }

    fn stamp(&mut self, name: &str, mut data: Value) -> (String, Value) {
        let name = format!("response.{name}");
        data["type"] = name.as_str().into();
        data["sequence_number"] = self.count.into();
        self.count += 1;
        (name, data)
    }
}
