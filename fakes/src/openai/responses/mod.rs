//! The Responses API.

mod request;
mod response;
mod rules;
mod socket;

use std::sync::Arc;

pub(super) use socket::accept;

use super::{OpenAi, errors, tools};
use crate::model::{
    Completion, Content, Contract, MOST_TOOLS, Recent, Refusal, Routed, Tool, named_event,
};
use crate::{Answer, Api, RequestView, Rule};
use request::Request;
use response::Writer;

/// What the server keeps between requests.
#[derive(Default)]
pub(super) struct Memory {
    responses: Recent<Remembered>,
    items: Recent<IssuedItem>,
    calls: Recent<()>,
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
        contract.check_model(model, || errors::unknown_model(model))?;
        let previous = self.memory.recall(contract, &request, socket)?;
        tools::check(contract, &request.conversation, "")?;
        rules::check(contract, &self.memory, &request, &previous.open_calls)?;

        let mut history_tools = previous.tools;
        if !request.item_tools.is_empty() {
            // The newest come first, so that they win over older ones of the same name.
            let all = request.item_tools.iter().rev().chain(history_tools.iter());
            history_tools = Arc::new(all.take(MOST_TOOLS).map(Tool::outline).collect());
        }
        request.conversation.tools.extend(history_tools.iter().cloned());
        Ok(Accepted { request, history_tools, socket })
    }

    fn respond(&self, view: &RequestView, turn: &Accepted<'_>) -> Result<Completion, Refusal> {
        let completion = self.core.complete(view, &turn.request.conversation, "call_")?;
        let calls = completion.calls().map(|call| call.id.clone()).collect();
        self.memory.remember(completion.id("resp_"), turn, calls);
        self.memory.remember_items(&completion, turn.request.store);
        Ok(completion)
    }
}

pub(super) fn serve(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let turn = openai.accept(call.view, None)?;
    let completion = openai.respond(call.view, &turn)?;
    let writer = Writer::new(&turn.request, &completion);
    let answer = if turn.request.conversation.stream {
        writer.stream().server_sent(named_event)
    } else {
        completion.whole(&writer.finished(completion.finish()?))
    };
    Ok(answer.with_reply(completion.reply))
}
