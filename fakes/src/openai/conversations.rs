//! `/conversations`: lists of items on the server, to which each response that names one adds.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{OpenAi, errors};
use crate::date::unix_seconds;
use crate::model::{Issued, Node, Refusal, Routed, body_of, items, json_answer};
use crate::{Answer, Api, ErrorKind, RequestView};

/// How much JSON all conversations together may ever be given.
const MOST_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Store {
    all: Mutex<HashMap<String, Conversation>>,
    bytes: Mutex<usize>,
}

struct Conversation {
    head: Value,
    items: Vec<Value>,
}

impl Store {
    /// Counts a request that adds to the store. It and each of its items cost a kibibyte more.
    fn charge(&self, view: &RequestView) -> Result<(), Refusal> {
        let count = items(&body_of(view)["items"]).len() + items(&body_of(view)["input"]).len();
        let mut bytes = self.bytes.lock();
        *bytes = bytes.saturating_add(view.body().len() + 1024 * (count + 1));
        let message = format!("backlot: conversations hold {} MiB at most.", MOST_BYTES >> 20);
        if *bytes > MOST_BYTES { Err(Refusal::new(ErrorKind::TooLarge, message)) } else { Ok(()) }
    }

    fn with(
        &self,
        call: &Routed<'_>,
        visit: impl FnOnce(&mut Conversation) -> Option<Value>,
    ) -> Result<Answer, Refusal> {
        let (id, item) = (call.part("id"), call.part("item"));
        let missing = |what: &str, id: &str| {
            Refusal::new(ErrorKind::NotFound, format!("{what} with id '{id}' not found."))
        };
        let mut all = self.all.lock();
        let conversation = all.get_mut(id).ok_or_else(|| missing("Conversation", id))?;
        json_answer(visit(conversation).ok_or_else(|| missing("Item", item))?)
    }

    /// Adds a response's input and output. A conversation that was made outside is left alone.
    pub fn append(
        &self,
        issued: &Issued,
        view: &RequestView,
        output: &Value,
    ) -> Result<(), Refusal> {
        let body = body_of(view);
        let id = body["conversation"].as_str().or(body["conversation"]["id"].as_str());
        let mut all = self.all.lock();
        let Some(conversation) = id.and_then(|id| all.get_mut(id)) else {
            return Ok(());
        };
        self.charge(view)?;
        conversation.items.extend(stored(issued, &body["input"]));
        conversation.items.extend_from_slice(items(output));
        Ok(())
    }
}

/// Input as the server gives it back: each item with an id, and each message in full.
pub(super) fn stored(issued: &Issued, input: &Value) -> Vec<Value> {
    let bare = input.as_str().map(|text| json!({ "role": "user", "content": text }));
    let given = bare.into_iter().chain(items(input).iter().filter(|it| it.is_object()).cloned());
    let complete = |mut item: Value| {
        if let Some(text) = item["content"].as_str() {
            item["content"] = match item["role"] == "assistant" {
                true => json!([{ "type": "output_text", "text": text, "annotations": [] }]),
                false => json!([{ "type": "input_text", "text": text }]),
            };
        }
        let id = format!("msg_{}", issued.id());
        for (key, value) in [("id", id.as_str()), ("type", "message"), ("status", "completed")] {
            if item[key].is_null() {
                item[key] = value.into();
            }
        }
        item
    };
    given.map(complete).collect()
}

fn new_items(openai: &OpenAi, view: &RequestView) -> Result<Vec<Value>, Refusal> {
    if !view.body().is_empty() {
        let read = |body: Node<'_, '_>| body.get("items").items().for_each(|it| _ = it.object());
        openai.core.contract(Api::Responses).read(view, read, errors::misshapen)?;
    }
    openai.conversations.charge(view)?;
    Ok(stored(&openai.core.issued, &body_of(view)["items"]))
}

fn page(data: &[Value], has_more: bool) -> Value {
    let id = |item: Option<&Value>| item.map(|item| item["id"].clone());
    let (first, last) = (id(data.first()), id(data.last()));
    json!({ "object": "list", "data": data, "first_id": first, "last_id": last, "has_more": has_more })
}

pub(super) fn create(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let items = new_items(openai, call.view)?;
    let id = format!("conv_{}", openai.core.issued.id());
    let head = json!({
        "id": id,
        "object": "conversation",
        "created_at": unix_seconds(&openai.core.clock),
        "metadata": body_of(call.view).get("metadata").unwrap_or(&json!({})),
    });
    openai.conversations.all.lock().insert(id, Conversation { head: head.clone(), items });
    json_answer(head)
}

/// A `POST` replaces the metadata first.
pub(super) fn get(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let metadata = body_of(call.view).get("metadata");
    metadata.map(|_| openai.conversations.charge(call.view)).transpose()?;
    openai.conversations.with(call, |conversation| {
        if let Some(metadata) = metadata {
            conversation.head["metadata"] = metadata.clone();
        }
        Some(conversation.head.clone())
    })
}

pub(super) fn delete(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let (store, id) = (&openai.conversations, call.part("id"));
    let deleted = json!({ "id": id, "object": "conversation.deleted", "deleted": true });
    let answer = store.with(call, |_| Some(deleted));
    store.all.lock().remove(id);
    answer
}

pub(super) fn add(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let items = new_items(openai, call.view)?;
    openai.conversations.with(call, |conversation| {
        conversation.items.extend_from_slice(&items);
        Some(page(&items, false))
    })
}

pub(super) fn list(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let parameter = |name| call.view.parameter(name);
    let limit = parameter("limit").and_then(|limit| limit.parse().ok()).unwrap_or(20);
    openai.conversations.with(call, |conversation| {
        let mut all: Vec<_> = conversation.items.iter().collect();
        if parameter("order").as_deref() != Some("asc") {
            all.reverse();
        }
        let start = match parameter("after") {
            Some(after) => all.iter().position(|item| item["id"] == after.as_str())? + 1,
            None => 0,
        };
        let data: Vec<_> = all.iter().skip(start).take(limit).copied().cloned().collect();
        Some(page(&data, start + data.len() < all.len()))
    })
}

/// Gives one item, or deletes it.
pub(super) fn item(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    openai.conversations.with(call, |Conversation { head, items }| {
        let index = items.iter().position(|item| item["id"] == call.part("item"))?;
        if call.view.method == "GET" {
            return items.get(index).cloned();
        }
        items.remove(index);
        Some(head.clone())
    })
}
