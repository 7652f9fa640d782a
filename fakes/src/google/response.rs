use std::time::Duration;

use serde_json::{Value, json};

use super::errors;
use crate::model::{Block, Completion, Content, Playlist, Refusal};
use crate::{Answer, Api, Finish};

/// The name of a stream's last event.
const LAST: &str = "last";

pub(super) struct Writer<'a> {
    pub completion: &'a Completion,
    /// Goes on the first function call, or else on the last part.
    pub signature: Option<String>,
    pub candidates: usize,
    pub api: Api,
}

impl Writer<'_> {
    pub fn whole(&self) -> Result<Value, Refusal> {
        let finish = self.completion.finish()?;
        let blocks = self.completion.blocks.iter();
        let mut parts: Vec<_> = blocks.map(|block| self.part(block, &block.text())).collect();
        self.sign(parts.iter_mut());
        Ok(self.chunk(parts, Some(finish)))
    }

    pub fn stream(&self) -> Playlist {
        let completion = self.completion;
        let blocks = completion.blocks.iter();
        let mut parts: Vec<_> = blocks.flat_map(|block| self.timed_parts(block)).collect();
        self.sign(parts.iter_mut().map(|(_, part)| part));
        let mut list = Playlist::new(&self.completion.clock);
        if completion.end != Ok(Finish::PromptBlocked) {
            for (pause, part) in parts {
                list.delta(pause, "", self.chunk(vec![part], None));
            }
        }
        list.pause(completion.last_pause);
        let last = match completion.finish() {
            Ok(finish) if completion.blocks.is_empty() => self.chunk(Vec::new(), Some(finish)),
            Ok(finish) => self.chunk(vec![json!({ "text": "" })], Some(finish)),
            Err(refusal) => errors::describe(&refusal).1,
        };
        list.plain(LAST, last);
        list
    }

    /// A function call is never split.
    fn timed_parts(&self, block: &Block) -> Vec<(Duration, Value)> {
        let count = if matches!(block.content, Content::Call(_)) { 1 } else { usize::MAX };
        let deltas = block.deltas.iter().take(count);
        deltas.map(|delta| (delta.pause, self.part(block, &delta.text))).collect()
    }

    fn part(&self, block: &Block, text: &str) -> Value {
        match &block.content {
            Content::Text => json!({ "text": text }),
            Content::Reasoning { .. } => json!({ "text": text, "thought": true }),
            Content::Call(call) => {
                let mut function = json!({ "name": call.name, "args": call.input() });
                if self.api == Api::Gemini {
                    function["id"] = call.id.as_str().into();
                }
                json!({ "functionCall": function })
            }
        }
    }

    fn sign<'p>(&self, parts: impl Iterator<Item = &'p mut Value>) {
        let is_call = |part: &Value| part.get("functionCall").is_some();
        let bearer = parts.reduce(|chosen, next| if is_call(chosen) { chosen } else { next });
        if let (Some(part), Some(signature)) = (bearer, &self.signature) {
            part["thoughtSignature"] = signature.as_str().into();
        }
    }

    fn chunk(&self, parts: Vec<Value>, finish: Option<Finish>) -> Value {
        let completion = self.completion;
        let mut candidate = json!({ "index": 0 });
        if !parts.is_empty() {
            candidate["content"] = json!({ "role": "model", "parts": parts });
        }
        if let Some(finish) = finish {
            candidate["finishReason"] = finish_reason(finish).into();
        }
        let candidates = (0..self.candidates).map(|index| {
            let mut copy = candidate.clone();
            copy["index"] = index.into();
            copy
        });
        let mut chunk = match finish {
            Some(Finish::PromptBlocked) => json!({ "promptFeedback": { "blockReason": "SAFETY" } }),
            _ => json!({ "candidates": candidates.collect::<Value>() }),
        };
        if finish.is_some() {
            chunk["usageMetadata"] = json!({
                "promptTokenCount": completion.input_tokens,
                "candidatesTokenCount": completion.output_tokens,
                "totalTokenCount": completion.total_tokens(),
            });
        }
        chunk["modelVersion"] = completion.model.as_str().into();
        chunk["responseId"] = completion.id("").into();
        chunk
    }
}

/// Without `alt=sse`, a stream is one JSON array that arrives item by item.
pub(super) fn as_array(list: Playlist) -> Answer {
    let mut separator = "[";
    list.play("application/json; charset=UTF-8", |name, chunk| {
        let before = std::mem::replace(&mut separator, ",\r\n");
        let after = if name == LAST { "]" } else { "" };
        format!("{before}{chunk}{after}").into()
    })
}

fn finish_reason(finish: Finish) -> &'static str {
    match finish {
        Finish::MaxTokens | Finish::ContextWindow => "MAX_TOKENS",
        Finish::Safety | Finish::Refusal => "SAFETY",
        Finish::Recitation => "RECITATION",
        Finish::MalformedCall => "MALFORMED_FUNCTION_CALL",
        _ => "STOP",
    }
}
