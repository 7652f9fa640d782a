//! The Responses API.

mod request;
mod response;
mod rules;
mod search;
mod socket;

use std::sync::Arc;

use serde_json::{Value, json};

pub(super) use socket::accept;

use super::{OpenAi, conversations, errors, tools};
use crate::model::{
    Completion, Content, Contract, MOST_TOOLS, Recent, Refusal, Routed, Tool, body_of, json_answer,
    named_event,
};
use crate::{Answer, Api, ErrorKind, ReplyId, RequestView, Rule};
use request::Request;
use response::Writer;

/// What the server keeps between requests.
#[derive(Default)]
pub(super) struct Memory {
    responses: Recent<Remembered>,
    items: Recent<IssuedItem>,
    calls: Recent<()>,
    /// For each search that this fake began, the reply that waits for its tools.
    searches: Recent<ReplyId>,
}

/// What a request that names this response as its previous one starts from.
#[derive(Clone, Default)]
struct Remembered {
    keeper: Keeper,
    /// The calls that it made.
    open_calls: Vec<String>,
    /// Tools that were declared by an input item, and so are part of the history.
    tools: Arc<Vec<Tool>>,
}

#[derive(Clone, Default, PartialEq, Eq)]
enum Keeper {
    Store,
    /// With `store: false`, only this WebSocket knows it.
    Socket(String),
    /// With `store: false` over HTTP.
    #[default]
    Nobody,
    /// The server restarted, which is no fault of the client.
    Lost,
}

#[derive(Clone)]
enum IssuedItem {
    Reasoning { is_stored: bool },
    AfterReasoning { reasoning: String },
}

impl Memory {
    pub fn forget(&self) {
        self.responses.update_all(|response| response.keeper = Keeper::Lost);
    }

    fn recall(
        &self,
        contract: Contract<'_>,
        request: &Request,
        socket: Option<&str>,
    ) -> Result<Remembered, Refusal> {
        let Some(id) = &request.previous else {
            return Ok(Remembered::default());
        };
        let refusal = Refusal::from(format!("Previous response with id '{id}' not found."))
            .code("previous_response_not_found")
            .param("previous_response_id");
        let previous = self.responses.get(id).unwrap_or_default();
        match &previous.keeper {
            Keeper::Store => {}
            Keeper::Socket(keeper) if Some(keeper.as_str()) == socket => {}
            // A client may try, and then send the whole history.
            Keeper::Socket(_) | Keeper::Lost => return Err(refusal),
            Keeper::Nobody => contract.check(Rule::PreviousResponse, || Some(refusal))?,
        }
        Ok(previous)
    }

    fn remember(&self, id: String, turn: &Accepted<'_>, open_calls: Vec<String>) {
        let keeper = match turn.socket {
            _ if turn.request.store => Keeper::Store,
            Some(socket) => Keeper::Socket(socket.into()),
            None => Keeper::Nobody,
        };
        for call in &open_calls {
            self.calls.insert(call.clone(), ());
        }
        let remembered = Remembered { keeper, open_calls, tools: turn.history_tools.clone() };
        self.responses.insert(id, remembered);
    }

    fn remember_items(&self, completion: &Completion, is_stored: bool) {
        let mut reasoning = None;
        for (index, block) in completion.blocks.iter().enumerate() {
            let id = response::item_id(completion, index, block);
            if matches!(block.content, Content::Reasoning { .. }) {
                self.items.insert(id.clone(), IssuedItem::Reasoning { is_stored });
                reasoning = Some(id);
            } else if let Some(reasoning) = reasoning.take() {
                self.items.insert(id, IssuedItem::AfterReasoning { reasoning });
            }
        }
    }
}

/// A request that broke no rule.
struct Accepted<'a> {
    request: Request,
    history_tools: Arc<Vec<Tool>>,
    /// The id of the WebSocket that it came on.
    socket: Option<&'a str>,
}

impl OpenAi {
    fn accept<'a>(
        &self,
        view: &RequestView,
        socket: Option<&'a str>,
    ) -> Result<Accepted<'a>, Refusal> {
        let contract = self.core.contract(Api::Responses);
        let mut request = contract.read(view, request::read, errors::misshapen)?;
        let model = &request.conversation.model;
        let contract = self.contract(Api::Responses, view, model)?;
        let previous = self.memory.recall(contract, &request, socket)?;
        tools::check(contract, &request.conversation, "")?;
        rules::check(contract, &self.memory, &request, &previous.open_calls)?;
        rules::check_values(contract, body_of(view))?;

        let mut history_tools = previous.tools;
        if !request.item_tools.is_empty() {
            // The newest come first, so that they win over older ones of the same name.
            let all = request.item_tools.iter().rev().chain(history_tools.iter());
            history_tools = Arc::new(all.take(MOST_TOOLS).map(Tool::outline).collect());
        }
        request.conversation.tools.extend(history_tools.iter().cloned());
        Ok(Accepted { request, history_tools, socket })
    }

    /// Uses up the reply for a request, and keeps what the server would keep. Also gives the id of
    /// the reply, unless that must wait for a search.
    fn respond(
        &self,
        view: &RequestView,
        turn: &Accepted<'_>,
    ) -> Result<(Completion, Option<ReplyId>), Refusal> {
        let request = &turn.request;
        let (completion, reply) = search::complete(&self.core, &self.memory, view, request)?;
        let calls = completion.calls().filter(|call| !request.compacts && !request.is_search(call));
        let id = completion.id("resp_");
        self.memory.remember(id.clone(), turn, calls.map(|call| call.id.clone()).collect());
        self.memory.remember_items(&completion, request.store);
        if let Ok(finish) = completion.end
            && (request.store || request.has_hidden_history)
        {
            let response = self.writer(turn, &completion).finished(finish);
            self.conversations.append(&self.core.issued, view, &response["output"])?;
            self.core.kept.documents.insert(id, request.store.then(|| Arc::new(response)));
        }
        Ok((completion, reply))
    }

    fn writer<'a>(&self, turn: &'a Accepted<'_>, completion: &'a Completion) -> Writer<'a> {
        Writer::new(&turn.request, completion, &self.core.issued)
    }
}

pub(super) fn serve(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let turn = openai.accept(call.view, None)?;
    let (completion, reply) = openai.respond(call.view, &turn)?;
    let writer = openai.writer(&turn, &completion);
    let answer = if turn.request.conversation.stream {
        writer.stream().server_sent(named_event)
    } else {
        completion.whole(&writer.finished(completion.finish()?))
    };
    Ok(Answer { reply, ..answer })
}

/// Gives back what the user said, and one item for all the rest.
pub(super) fn compact(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let mut turn = openai.accept(call.view, None)?;
    (turn.request.compacts, turn.request.store) = (true, false);
    let (completion, reply) = openai.respond(call.view, &turn)?;
    let response = openai.writer(&turn, &completion).finished(completion.finish()?);
    let mut output = conversations::stored(&openai.core.issued, &body_of(call.view)["input"]);
    output.retain(|item| item["role"] == "user");
    output.push(response["output"][0].clone());
    let body = json!({
        "id": response["id"],
        "object": "response.compaction",
        "created_at": completion.created,
        "output": output,
        "usage": response["usage"],
    });
    Ok(Answer { reply, ..completion.whole(&body) })
}

pub(super) fn get(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let response = openai.core.kept.document(call.part("id")).ok_or_else(|| not_found(call))?;
    if call.view.parameter("stream").as_deref() == Some("true") {
        return Err("backlot: this fake does not stream a response a second time.".into());
    }
    json_answer(Value::clone(&response))
}

pub(super) fn delete(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let id = call.part("id");
    if !openai.core.kept.delete(id) {
        return Err(not_found(call));
    }
    openai.memory.responses.insert(id.into(), Remembered::default());
    json_answer(json!({ "id": id, "object": "response", "deleted": true }))
}

fn not_found(call: &Routed<'_>) -> Refusal {
    Refusal::new(ErrorKind::NotFound, format!("Response with id '{}' not found.", call.part("id")))
}
