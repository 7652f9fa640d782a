//! Chat Completions. Google serves this format too, under rules of its own.

mod parameters;
mod request;
mod response;

use std::sync::Arc;

pub(crate) use request::{ChatRequest, read};
pub(crate) use response::{Style, write};

use super::{OpenAi, azure, errors, tools};
use crate::model::{Contract, Conversation, Refusal, Role, Routed, body_of, orphan, unanswered};
use crate::{Answer, Api, Rule};

pub(super) fn serve(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let (core, view) = (&openai.core, call.view);
    let deployment = azure::deployment(view);
    let request =
        core.contract(Api::Chat).read(view, |body| read(body, deployment), errors::misshapen)?;
    let conversation = &request.conversation;
    let contract = openai.contract(Api::Chat, view, &conversation.model)?;
    tools::check(contract, conversation, ".function")?;
    check_pairing(contract, conversation)?;
    parameters::check(contract, conversation, body_of(view))?;
    let style = Style {
        reasoning_key: match view.host.as_str() {
            "openrouter.ai" => "reasoning",
            _ => "reasoning_content",
        },
        signature: None,
        error: |refusal| errors::describe(refusal).1,
    };
    write(&request, &core.complete(view, conversation, "call_")?, &style)
}

fn check_pairing(contract: Contract<'_>, conversation: &Conversation) -> Result<(), Refusal> {
    let groups = conversation.groups(|role| role == Role::Tool);
    contract.check(Rule::ToolResultMissing, || {
        let (_, ids) = unanswered(&groups)?;
        let message = format!(
            "An assistant message with 'tool_calls' must be followed by tool messages responding \
             to each 'tool_call_id'. The following tool_call_ids did not have response \
             messages: {}",
            ids.join(", ")
        );
        Some(Refusal::from(message).param("messages"))
    })?;
    contract.check(Rule::ToolResultOrphan, || {
        let (place, id) = orphan(&groups)?;
        // The spelling is OpenAI's.
        let message = "Invalid parameter: messages with role 'tool' must be a response to a \
                       preceeding message with 'tool_calls'.";
        let refusal = Refusal::from(message).param(format!("messages.[{}].role", place.turn));
        Some(refusal.noting(format!("messages[{}] answers `{id}`", place.turn)))
    })
}
