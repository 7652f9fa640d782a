//! Tools that a client hides behind `tool_search`.
//!
//! A reply that calls such a tool waits: the fake first searches for it, as the model would.

use serde_json::json;

use super::Memory;
use super::request::{ItemKind, Request};
use crate::model::{Completion, Core, Refusal};
use crate::{Reply, ReplyId, RequestView, Served};

/// The answer, and the id of the reply that it used up. A search uses up none.
pub(super) fn complete(
    core: &Core,
    memory: &Memory,
    view: &RequestView,
    request: &Request,
) -> Result<(Completion, Option<ReplyId>), Refusal> {
    let conversation = &request.conversation;
    let waiting = waiting(memory, request).and_then(|id| core.script.take_peeked(&id));
    let completion = match (waiting, search(core, view, request)) {
        (Some(served), _) => core.fit(served, view, conversation, "call_")?,
        (None, Some(search)) => {
            let completion = core.fit(search, view, conversation, "call_")?;
            for call in completion.calls() {
                memory.searches.insert(call.id.clone(), completion.reply.clone());
            }
            return Ok((completion, None));
        }
        (None, None) => core.complete(view, conversation, "call_")?,
    };
    let reply = completion.reply.clone();
    Ok((completion, Some(reply)))
}

/// The reply for whose search this request brings the tools.
fn waiting(memory: &Memory, request: &Request) -> Option<ReplyId> {
    let mut items = request.items.iter().rev();
    match &items.find(|item| !matches!(item.kind, ItemKind::Prompt))?.kind {
        ItemKind::SearchOutput(id) if !request.compacts => memory.searches.get(id),
        _ => None,
    }
}

/// A search for the undeclared tools that the next reply calls.
fn search(core: &Core, view: &RequestView, request: &Request) -> Option<Served> {
    let tools = &request.conversation.tools;
    let searcher = tools.iter().find(|tool| tool.is_search && !request.compacts)?;
    let Served { id, reply } = core.script.peek(view)?;
    let in_events = reply.events.iter().filter_map(|event| event.tool.clone());
    let called = reply.calls().into_iter().filter_map(|call| call.tool).chain(in_events);
    let missing: Vec<_> = called.filter(|name| tools.iter().all(|it| it.name != *name)).collect();
    let args = json!({ "query": missing.join(" ") });
    let reply = Reply { tool: Some(searcher.name.clone()), args: Some(args), ..Reply::default() };
    (!missing.is_empty()).then_some(Served { id, reply })
}
