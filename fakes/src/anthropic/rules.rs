use std::collections::HashSet;

use super::request::{Host, Request};
use super::{blocks, prefix, settings};
use crate::model::{
    Contract, Conversation, Part, Refusal, Role, Turn, body_of, items, orphan, unanswered,
};
use crate::{Api, RequestView, Rule};

/// The version without sampling parameters, among other things.
pub(super) const TRIMMED_VERSION: &str = "2026-10-21";

pub(super) fn check(
    contract: Contract<'_>,
    request: &Request,
    view: &RequestView,
    host: Host<'_>,
) -> Result<(), Refusal> {
    let (conversation, version) = (&request.conversation, view.header("anthropic-version"));
    let is_cloud = matches!(host, Host::Vertex { .. } | Host::Bedrock { .. });
    contract.check(Rule::ApiVersion, || {
        (is_cloud && request.version.is_none()).then_some("anthropic_version: Field required")
    })?;
    contract.check(Rule::RemovedFeature, || {
        let outdated = request.outdated.clone();
        let outdated = outdated.filter(|_| !is_cloud && version == Some(TRIMMED_VERSION))?;
        Some(Refusal::from(outdated).noting(format!("removed in version {TRIMMED_VERSION}")))
    })?;
    contract.check(Rule::ThinkingBudget, || match request.thinking_budget? {
        ..1024 => {
            Some("thinking.enabled.budget_tokens: Input should be greater than or equal to 1024")
        }
        budget => (budget >= request.max_tokens? && !is_interleaved(view))
            .then_some("`max_tokens` must be greater than `thinking.budget_tokens`."),
    })?;
    contract.check(Rule::FirstRole, || {
        let message = "messages: first message must use the \"user\" role";
        (conversation.opens_with_assistant() && !request.continues_thread).then_some(message)
    })?;
    contract.check(Rule::BlankText, || blank_text(conversation))?;
    check_tools(contract, conversation)?;
    check_pairing(contract, conversation)?;
    let has_budget = request.thinking_budget.is_some() && !request.continues_thread;
    check_thinking(contract, conversation, has_budget)?;
    // The sources of the remaining rules show them for messages, not for counting tokens.
    if host == Host::TokenCounter {
        return Ok(());
    }
    settings::check(contract, conversation, body_of(view))?;
    blocks::check(contract, body_of(view))?;
    prefix::check(contract, body_of(view))
}

/// With interleaved thinking, the budget is for all of a turn's answers together.
fn is_interleaved(view: &RequestView) -> bool {
    let headers = view.headers.get_all("anthropic-beta").iter().filter_map(|it| it.to_str().ok());
    let in_body = items(&body_of(view)["anthropic_beta"]).iter().filter_map(|it| it.as_str());
    headers.chain(in_body).any(|betas| betas.contains("interleaved-thinking"))
}

fn blank_text(conversation: &Conversation) -> Option<Refusal> {
    // White space is accepted in a message that has real text too.
    let blank = conversation.turns.chunks(1).find_map(|turn| {
        let texts = || {
            Turn::parts_of(turn).filter_map(|(place, part)| match part {
                Part::Text(text) => Some((place, text.as_str())),
                _ => None,
            })
        };
        let has_words = texts().any(|(_, text)| !text.trim().is_empty());
        texts().find(|(_, text)| text.is_empty() || !has_words)
    });
    if let Some((place, text)) = blank {
        let message = match text {
            "" => "messages: text content blocks must be non-empty",
            _ => "messages: text content blocks must contain non-whitespace text",
        };
        return Some(Refusal::from(message).noting(place));
    }
    let (last, earlier) = conversation.turns.split_last()?;
    let mut turns = earlier.iter().chain((last.role == Role::User).then_some(last));
    let index = turns.find(|turn| turn.parts.is_empty())?.index;
    Some(Refusal::from(format!(
        "messages.{index}: all messages must have non-empty content except for the optional final \
         assistant message"
    )))
}

fn check_tools(contract: Contract<'_>, conversation: &Conversation) -> Result<(), Refusal> {
    contract.check(Rule::ToolName, || {
        if let Some(tool) = conversation.misnamed_tool(128, "_-") {
            let (index, pattern) = (tool.index, "^[a-zA-Z0-9_-]{1,128}$");
            let message =
                format!("tools.{index}.custom.name: String should match pattern '{pattern}'");
            return Some(Refusal::from(message));
        }
        let mut names = HashSet::new();
        let repeated = conversation.tools.iter().find(|tool| !names.insert(&tool.name))?;
        Some(Refusal::from("tools: Tool names must be unique.").noting(&repeated.name))
    })?;
    contract.check(Rule::ToolSchema, || {
        let combinators = ["oneOf", "allOf", "anyOf"];
        let mut tools = conversation.tools.iter();
        let tool =
            tools.find(|tool| combinators.iter().any(|key| tool.schema.get(key).is_some()))?;
        Some(format!(
            "tools.{}.custom.input_schema: input_schema does not support oneOf, allOf, or anyOf at \
             the top level",
            tool.index
        ))
    })
}

fn check_pairing(contract: Contract<'_>, conversation: &Conversation) -> Result<(), Refusal> {
    let groups = conversation.groups(|_| true);
    let missing = |index: usize, ids: Vec<&str>| {
        Refusal::from(format!(
            "messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately \
             after: {}. Each `tool_use` block must have a corresponding `tool_result` block in the \
             next message.",
            ids.join(", ")
        ))
    };
    contract.check(Rule::ToolCallId, || {
        let mut seen = HashSet::new();
        conversation.parts().find_map(|(place, part)| {
            let id = part.call_id()?;
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
            if id.is_empty() || !id.chars().all(is_plain) {
                let pattern = "^[a-zA-Z0-9_-]+$";
                return Some(format!(
                    "{place}.tool_use.id: String should match pattern '{pattern}'"
                ));
            }
            (!seen.insert(id)).then(|| format!("{place}: `tool_use` ids must be unique"))
        })
    })?;
    contract.check(Rule::ToolResultOrphan, || {
        let (place, id) = orphan(&groups)?;
        Some(format!(
            "{place}: unexpected `tool_use_id` found in `tool_result` blocks: {id}. Each \
             `tool_result` block must have a corresponding `tool_use` block in the previous \
             message."
        ))
    })?;
    contract.check(Rule::ToolResultMissing, || {
        unanswered(&groups).map(|(index, ids)| missing(index, ids))
    })?;
    contract.check(Rule::ToolResultFirst, || {
        groups.iter().find_map(|group| {
            let parts = Turn::parts_of(group).filter(|(_, part)| !matches!(part, Part::Progress));
            let parts = parts.map(|(_, part)| part.result_id());
            let late: Vec<_> = parts.skip_while(Option::is_some).flatten().collect();
            let index = group.first().filter(|_| !late.is_empty())?.index;
            let note = "results must come before all other content of their message";
            Some(missing(index.saturating_sub(1), late).noting(note))
        })
    })
}

/// Thinking must come back as it was issued. Bedrock's Converse passes these refusals on.
pub(crate) fn check_thinking(
    contract: Contract<'_>,
    conversation: &Conversation,
    is_enabled: bool,
) -> Result<(), Refusal> {
    let issued = &contract.core.issued;
    contract.check(Rule::Signature, || {
        conversation.parts().find_map(|(place, part)| match part {
            Part::Reasoning { signature: Some(signature), .. }
                if issued.signed(signature).is_none() =>
            {
                Some(format!("{place}: Invalid `signature` in `thinking` block"))
            }
            _ => None,
        })
    })?;
    let groups = conversation.groups(|_| true);
    let is_assistant = |group: &&[Turn]| group.iter().any(|turn| turn.role == Role::Assistant);
    let latest = groups.iter().copied().rfind(is_assistant).unwrap_or_default();
    contract.check(Rule::ReasoningModified, || {
        Turn::parts_of(latest).find_map(|(place, part)| match part {
            Part::Reasoning { text, signature } if issued.signed(signature.as_ref()?)? != *text => {
                Some(format!(
                    "{place}: `thinking` or `redacted_thinking` blocks in the latest assistant \
                     message cannot be modified. These blocks must remain as they were in the \
                     original response."
                ))
            }
            _ => None,
        })
    })?;
    // This is Anthropic's rule also where Converse passes it on.
    contract.core.contract(Api::Messages).check(Rule::SignatureMissing, || {
        let is_reasoning = |(_, part): (_, &Part)| matches!(part, Part::Reasoning { .. });
        let was_dropped = Turn::call_ids(latest).any(|id| issued.is_reasoned_call(id))
            && !Turn::parts_of(latest).any(is_reasoning);
        let (place, first) = Turn::parts_of(latest).next().filter(|_| is_enabled && was_dropped)?;
        let found = if first.call_id().is_some() { "tool_use" } else { "text" };
        Some(format!(
            "{place}.type: Expected `thinking` or `redacted_thinking`, but found `{found}`. When \
             `thinking` is enabled, a final `assistant` message must start with a thinking block."
        ))
    })
}
