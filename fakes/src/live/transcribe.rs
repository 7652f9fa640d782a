//! From a vendor's response, whole or streamed, to a vendor-neutral reply.
//!
//! The formats share no names that matter, so one reader tries them all on each document.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::Answered;

const INPUT_TOKENS: [&str; 6] = [
    "/usage/prompt_tokens",
    "/usage/input_tokens",
    "/usage/inputTokens",
    "/usageMetadata/promptTokenCount",
    "/message/usage/input_tokens",
    "/response/usage/input_tokens",
];
const OUTPUT_TOKENS: [&str; 5] = [
    "/usage/completion_tokens",
    "/usage/output_tokens",
    "/usage/outputTokens",
    "/usageMetadata/candidatesTokenCount",
    "/response/usage/output_tokens",
];
const STOP_REASONS: [&str; 7] = [
    "/choices/0/finish_reason",
    "/incomplete_details/reason",
    "/response/incomplete_details/reason",
    "/stop_reason",
    "/delta/stop_reason",
    "/candidates/0/finishReason",
    "/stopReason",
];

pub(super) fn transcribe(answer: &Answered) -> Result<Value, String> {
    let documents = documents(answer);
    if !answer.status.is_success() {
        let status = answer.status.as_u16();
        return Ok(match serde_json::from_slice::<Value>(&answer.body) {
            Ok(body) => json!({ "error": { "status": status, "json": body } }),
            Err(_) => json!({ "error": { "status": status } }),
        });
    }
    let mut reply = Transcript::default();
    documents.iter().for_each(|document| reply.read(document));
    reply.finish()
}

fn documents(answer: &Answered) -> Vec<Value> {
    let parse = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).ok();
    if answer.content_type.contains("amazon.eventstream") {
        // `InvokeModel` wraps the model's own events once more.
        let unwrap = |event: Value| match event["bytes"].as_str() {
            Some(encoded) => parse(&STANDARD.decode(encoded).ok()?),
            None => Some(event),
        };
        return payloads(&answer.body).filter_map(parse).filter_map(unwrap).collect();
    }
    match parse(&answer.body) {
        Some(Value::Array(documents)) => documents,
        Some(document) => vec![document],
        None => (answer.body.split(|&byte| byte == b'\n'))
            .filter_map(|line| parse(line.strip_prefix(b"data:")?))
            .collect(),
    }
}

/// A message is two lengths, a checksum, headers, the payload and another checksum.
fn payloads(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = |at: usize| Some(u32::from_be_bytes(*rest.get(at..)?.first_chunk()?) as usize);
        let (whole, headers) = (length(0)?, length(4)?);
        let payload = rest.get(headers.checked_add(12)?..whole.checked_sub(4)?)?;
        rest = rest.get(whole..)?;
        Some(payload)
    })
}

#[derive(Default)]
struct Transcript {
    text: String,
    reasoning: String,
    /// By their index in the stream.
    calls: IndexMap<u64, ToolCall>,
    finish: Option<&'static str>,
    usage: [Option<u64>; 2],
    error: Option<String>,
}

#[derive(Default)]
struct ToolCall {
    name: String,
    /// JSON, which comes in pieces.
    arguments: String,
}

impl Transcript {
    fn read(&mut self, document: &Value) {
        let first = |pointers: &[&str]| {
            let mut values = pointers.iter().filter_map(|it| document.pointer(it));
            values.find(|value| !value.is_null())
        };
        for (count, pointers) in self.usage.iter_mut().zip([&INPUT_TOKENS[..], &OUTPUT_TOKENS]) {
            *count = first(pointers).and_then(Value::as_u64).or(*count);
        }
        let reason = first(&STOP_REASONS).and_then(Value::as_str);
        let blocked = first(&["/promptFeedback/blockReason"]).map(|_| "prompt_blocked");
        self.finish = reason.map(finish_named).or(blocked).or(self.finish);
        let error = first(&["/error/message", "/response/error/message", "/message"]);
        self.error = error.and_then(Value::as_str).map(Into::into).or(self.error.take());

        self.read_chat(&document["choices"][0]);
        self.read_responses(document);
        self.read_blocks(document);
        self.read_block_delta(document);
    }

    fn read_chat(&mut self, choice: &Value) {
        let message = choice.get("delta").unwrap_or(&choice["message"]);
        self.text += text(&message["content"]);
        self.reasoning += text(message.get("reasoning_content").unwrap_or(&message["reasoning"]));
        for call in list(&message["tool_calls"]) {
            let function = &call["function"];
            self.add_to_call(&call["index"], &function["name"], text(&function["arguments"]));
        }
    }

    fn read_responses(&mut self, document: &Value) {
        let is_done = document["type"] == "response.output_item.done";
        for item in list(&document["output"]).iter().chain(is_done.then(|| &document["item"])) {
            match text(&item["type"]) {
                "message" => {
                    self.text.extend(list(&item["content"]).iter().map(|it| text(&it["text"])))
                }
                "reasoning" => {
                    self.reasoning.extend(list(&item["summary"]).iter().map(|it| text(&it["text"])))
                }
                "function_call" => {
                    self.add_to_call(&Value::Null, &item["name"], text(&item["arguments"]))
                }
                "custom_tool_call" => {
                    self.add_to_call(&Value::Null, &item["name"], &item["input"].to_string())
                }
                _ => {}
            }
        }
    }

    /// Whole blocks, as Anthropic, Bedrock and Google send them.
    fn read_blocks(&mut self, document: &Value) {
        let lists = ["/content", "/output/message/content", "/candidates/0/content/parts"];
        for block in lists.iter().filter_map(|it| document.pointer(it)).flat_map(list) {
            match block["thought"] == true {
                true => self.reasoning += text(&block["text"]),
                false => self.text += text(&block["text"]),
            }
            self.reasoning += text(&block["thinking"]);
            self.reasoning += text(&block["reasoningContent"]["reasoningText"]["text"]);
            let inline = (block["type"] == "tool_use").then_some(block);
            if let Some(call) = inline.or(block.get("toolUse")).or(block.get("functionCall")) {
                let arguments = call.get("input").or(call.get("args")).map(Value::to_string);
                self.add_to_call(&Value::Null, &call["name"], &arguments.unwrap_or_default());
            }
        }
    }

    /// Pieces of blocks, as Anthropic and Bedrock stream them.
    fn read_block_delta(&mut self, event: &Value) {
        let Some(index) = event.get("index").or(event.get("contentBlockIndex")) else {
            return;
        };
        let delta = &event["delta"];
        self.text += text(&delta["text"]);
        self.reasoning += text(&delta["thinking"]);
        self.reasoning += text(&delta["reasoningContent"]["text"]);
        let opened = event.get("content_block").filter(|it| it["type"] == "tool_use");
        let name = &opened.unwrap_or(&event["start"]["toolUse"])["name"];
        let arguments = delta.get("partial_json").unwrap_or(&delta["toolUse"]["input"]);
        self.add_to_call(index, name, text(arguments));
    }

    /// A name starts a call. With no index, the call is whole.
    fn add_to_call(&mut self, index: &Value, name: &Value, arguments: &str) {
        let index = index.as_u64().unwrap_or(u64::MAX - self.calls.len() as u64);
        if !text(name).is_empty() {
            self.calls.entry(index).or_default().name = text(name).into();
        }
        if let Some(call) = self.calls.get_mut(&index) {
            call.arguments += arguments;
        }
    }

    fn finish(self) -> Result<Value, String> {
        let said = |text: String| (!text.is_empty()).then_some(text);
        let (text, reasoning) = (said(self.text), said(self.reasoning));
        if let Some(message) = self.error {
            let said = text.map(|text| json!({ "text": text }));
            let events = said.into_iter().chain([json!({ "error": { "message": message } })]);
            return Ok(json!({ "events": events.collect::<Value>() }));
        }
        let [input, output] = self.usage;
        let calls: Vec<_> = self.calls.into_values().map(ToolCall::into_json).collect();
        if text.is_none() && calls.is_empty() && self.finish.is_none() && output.is_none() {
            return Err("an answer is in no format that backlot knows".into());
        }
        Ok(json!({
            "reasoning": reasoning,
            "text": text,
            "tools": (!calls.is_empty()).then_some(calls),
            "finish": self.finish.filter(|it| *it != "stop"),
            "usage": input.or(output).map(|_| json!({ "input": input, "output": output })),
        }))
    }
}

impl ToolCall {
    /// Arguments that TOML cannot hold, or that are not JSON at all, are kept as text.
    fn into_json(self) -> Value {
        let parsed = serde_json::from_str::<Value>(&self.arguments).ok();
        let args = match parsed.filter(|it| toml::Value::try_from(it).is_ok() && !has_null(it)) {
            None if self.arguments.is_empty() => json!({}),
            parsed => parsed.unwrap_or(self.arguments.into()),
        };
        json!({ "tool": self.name, "args": args })
    }
}

fn has_null(value: &Value) -> bool {
    let mut members = value.as_object().into_iter().flat_map(|it| it.values());
    value.is_null() || list(value).iter().any(has_null) || members.any(has_null)
}

fn finish_named(reason: &str) -> &'static str {
    match reason.to_ascii_lowercase().as_str() {
        "length" | "max_tokens" | "max_output_tokens" => "max_tokens",
        "content_filter" | "content_filtered" | "guardrail_intervened" | "safety" => "safety",
        "model_context_window_exceeded" => "context_window",
        "malformed_function_call" | "malformed_tool_use" => "malformed_call",
        "recitation" => "recitation",
        "refusal" => "refusal",
        _ => "stop",
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
