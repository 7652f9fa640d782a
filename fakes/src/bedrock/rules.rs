use serde_json::Value;

use super::errors::violates;
use super::request::Request;
use super::{content, may_be_claude};
use crate::model::{Contract, Conversation, Part, Refusal, Role, Turn, orphan, unanswered};
use crate::{Rule, anthropic};

pub(super) fn check(
    contract: Contract<'_>,
    request: &Request,
    body: &Value,
) -> Result<(), Refusal> {
    let conversation = &request.conversation;
    contract.check(Rule::FirstRole, || {
        conversation.opens_with_assistant().then_some(
            "A conversation must start with a user message. Try again with a conversation that \
             starts with a user message.",
        )
    })?;
    contract.check(Rule::Alternation, || {
        conversation.repeats_a_role().then_some(
            "A conversation must alternate between user and assistant roles. Make sure the \
             conversation alternates between user and assistant roles and try again.",
        )
    })?;
    contract.check(Rule::BlankText, || {
        let (place, _) = conversation.blank_text()?;
        Some(format!(
            "The text field in the ContentBlock object at {place} is blank. Add text to the text \
             field, and try again."
        ))
    })?;
    check_tools(contract, request)?;
    check_pairing(contract, conversation)?;
    content::check(contract, conversation, body)?;
    check_as_claude(contract, request, body).map_err(|mut refusal| {
        let said = refusal.error.message.take().unwrap_or_default();
        refusal.error.message = Some(format!("The model returned the following errors: {said}"));
        refusal
    })
}

fn check_tools(contract: Contract<'_>, request: &Request) -> Result<(), Refusal> {
    let conversation = &request.conversation;
    let ids = || {
        let parts = conversation.parts();
        parts.filter_map(|(place, part)| Some((place, part.call_id().or(part.result_id())?)))
    };
    contract.check(Rule::ToolName, || {
        let number = conversation.misnamed_tool(64, "_-")?.index + 1;
        let path = format!("toolConfig.tools.{number}.member.toolSpec.name");
        Some(violates(&path, "satisfy regular expression pattern: [a-zA-Z0-9_-]{1,64}"))
    })?;
    contract.check(Rule::ToolCallId, || {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.:-".contains(c);
        let (place, _) =
            ids().find(|(_, id)| !(1..=64).contains(&id.len()) || !id.chars().all(is_plain))?;
        let constraint = "satisfy regular expression pattern: [a-zA-Z0-9_.:-]{1,64}";
        Some(violates(&format!("{place}.toolUseId"), constraint))
    })?;
    contract.check(Rule::ToolConfig, || {
        (!request.has_tool_config && ids().next().is_some()).then_some(
            "The toolConfig field must be defined when using toolUse and toolResult content \
             blocks.",
        )
    })
}

/// All results go in the one message that follows their calls.
fn check_pairing(contract: Contract<'_>, conversation: &Conversation) -> Result<(), Refusal> {
    let groups = conversation.groups(|_| false);
    contract.check(Rule::ToolResultMissing, || {
        let (index, ids) = unanswered(&groups)?;
        let (next, ids) = (index + 1, ids.join(", "));
        Some(format!(
            "Expected toolResult blocks at messages.{next}.content for the following Ids: {ids}"
        ))
    })?;
    contract.check(Rule::ToolResultOrphan, || {
        let exceeds =
            |pair: &&[&[Turn]]| Turn::result_ids(pair[1]).count() > Turn::call_ids(pair[0]).count();
        let surplus = || Some(groups.windows(2).find(exceeds)?[1].first()?.index);
        let index = orphan(&groups).map(|(place, _)| place.turn).or_else(surplus)?;
        Some(format!(
            "The number of toolResult blocks at messages.{index}.content exceeds the number of \
             toolUse blocks of previous turn."
        ))
    })?;
    // No source shows it for Nova, either way.
    contract.check_where(Rule::ToolResultAlone, !conversation.model.contains("nova"), || {
        let is_mixed = |turn: &&Turn| {
            turn.parts.iter().any(|part| part.result_id().is_some())
                && turn.parts.iter().any(|part| matches!(part, Part::Text(_)))
        };
        let mixed = conversation.turns.iter().find(is_mixed);
        let index = mixed.filter(|_| !may_be_claude(&conversation.model))?.index;
        Some(format!(
            "messages.{index}.content: Conversation blocks and tool result blocks cannot be \
             provided in the same turn."
        ))
    })
}

/// The refusals that come from the model, and that Bedrock passes on.
fn check_as_claude(contract: Contract<'_>, request: &Request, body: &Value) -> Result<(), Refusal> {
    let conversation = &request.conversation;
    let is_claude = conversation.model.contains("anthropic");
    contract.check_where(Rule::SignatureMissing, is_claude, || {
        let is_unsigned = |part: &Part| matches!(part, Part::Reasoning { signature: None, .. });
        let (place, _) = conversation.parts().find(|(_, part)| is_unsigned(part))?;
        Some(format!("{place}.thinking.signature: Field required"))
    })?;
    anthropic::check_thinking(contract, conversation, request.is_thinking_enabled)?;
    let is_prefill = |turn: &Turn| {
        turn.role == Role::Assistant && matches!(turn.parts.last(), Some(Part::Text(_)))
    };
    let choice = &body["toolConfig"]["toolChoice"];
    let settings = anthropic::Settings {
        thinking: &body["additionalModelRequestFields"]["thinking"],
        temperature: body["inferenceConfig"]["temperature"].as_f64(),
        top_p: body["inferenceConfig"]["topP"].as_f64(),
        forces_tool: choice["any"].is_object() || choice["tool"].is_object(),
        is_prefilled: conversation.turns.last().is_some_and(is_prefill),
    };
    anthropic::check_settings(
        contract.about(&conversation.model, is_claude),
        conversation,
        &settings,
    )
}
