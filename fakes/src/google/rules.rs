//! The rules on a conversation, for the native and the OpenAI-compatible format alike.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use serde_json::Value;

use super::insists_on_signatures;
use super::request::Request;
use crate::Rule;
use crate::model::{Contract, Conversation, Issued, Part, Refusal, Role, Turn, orphan};

/// What Google accepts for history that no Gemini model produced.
const PLACEHOLDER_SIGNATURES: [&str; 2] =
    ["skip_thought_signature_validator", "context_engineering_is_the_way_to_go"];

pub(super) fn check(contract: Contract<'_>, conversation: &Conversation) -> Result<(), Refusal> {
    contract.check(Rule::ToolName, || {
        let is_initial = |c: char| c.is_ascii_alphabetic() || c == '_';
        let ill_begun = || conversation.tools.iter().find(|tool| !tool.name.starts_with(is_initial));
        let index = conversation.misnamed_tool(128, "_.:-").or_else(ill_begun)?.index;
        Some(format!(
            "* GenerateContentRequest.tools[0].function_declarations[{index}].name: Invalid \
             function name. Must start with a letter or an underscore. Must be alphameric (a-z, \
             A-Z, 0-9), underscores (_), dots (.), colons (:), or dashes (-), with a maximum length \
             of 128."
        ))
    })?;
    contract.check(Rule::BlankText, || {
        let message = "Unable to submit request because it must have a text parameter.";
        conversation.blank_text().map(|_| message)
    })?;
    contract.check(Rule::Alternation, || {
        let message = "Please ensure that multiturn requests alternate between user and model.";
        conversation.repeats_a_role().then_some(message)
    })?;
    check_pairing(contract, conversation)?;
    check_signatures(contract, conversation)
}

/// The rules that only Gemini's own format has.
pub(super) fn check_native(contract: Contract<'_>, request: &Request) -> Result<(), Refusal> {
    contract.check(Rule::JsonWithTools, || {
        let may_call = !request.conversation.tools.is_empty() && !request.forbids_calls;
        (request.wants_json && may_call).then_some(
            "Function calling with a response mime type: 'application/json' is unsupported",
        )
    })?;
    contract.check(Rule::ThinkingBudget, || {
        (request.thinking_budget? == 0)
            .then_some("Budget 0 is invalid. This model only works in thinking mode.")
    })?;
    // Clients shorten old arguments, so only a call that is known with another signature counts.
    contract.check(Rule::Signature, || {
        let issued = &contract.core.issued;
        let moved = request.signed_calls.iter().find(|call| {
            let (name, signature) = (call.name.as_str(), standard(&call.signature));
            issued.knows(("of a call", signature.as_str()))
                && issued.knows(("signed", name, &call.args))
                && !issued.knows(("signed", name, &call.args, signature.as_str()))
        })?;
        let note = format!("the one on `{}` was issued for another call", moved.name);
        Some(Refusal::from("Corrupted thought signature.").noting(note))
    })
}

pub(super) fn note_signed_call(issued: &Issued, name: &str, args: &Value, signature: &str) {
    let signature = standard(signature);
    issued.note(("of a call", signature.as_str()));
    issued.note(("signed", name, args));
    issued.note(("signed", name, args, signature.as_str()));
}

fn standard(signature: &str) -> String {
    signature.replace('-', "+").replace('_', "/")
}

/// Gemini pairs calls and responses by their number. Clients keep each chunk of a stream as a turn
/// of its own, so the model's turns count as one; the responses must really be in one.
fn check_pairing(contract: Contract<'_>, conversation: &Conversation) -> Result<(), Refusal> {
    let mut groups = conversation.groups(|role| role != Role::User);
    groups.retain(|group| group.iter().all(|turn| turn.role != Role::System));
    let calls = |group: &[Turn]| Turn::call_ids(group).count();
    let results = |group: &[Turn]| Turn::result_ids(group).count();
    let before = std::iter::once(&[][..]).chain(groups.iter().copied());
    let pairs = || before.clone().zip(groups.iter().copied());
    let refuse = |group: &[Turn], message: &str| {
        Some(Refusal::from(message).noting(format!("at index {}", group.first()?.index)))
    };
    contract.check(Rule::ToolCallOrder, || {
        refuse(
            groups.first().filter(|first| calls(first) > 0)?,
            "Please ensure that function call turn comes immediately after a user turn or after a \
             function response turn.",
        )
    })?;
    contract.check(Rule::ToolResultMissing, || {
        refuse(
            pairs().find(|(before, group)| ![0, results(group)].contains(&calls(before)))?.1,
            "Please ensure that the number of function response parts is equal to the number of \
             function call parts of the function call turn.",
        )
    })?;
    contract.check(Rule::ToolResultOrphan, || {
        refuse(
            pairs().find(|(before, group)| calls(before) == 0 && results(group) > 0)?.1,
            "Please ensure that function response turn comes immediately after a function call \
             turn.",
        )
    })?;
    contract.check(Rule::ToolResultId, || {
        let (_, id) = orphan(&groups)?;
        Some(format!("Function response id `{id}` matches no function call of the turn before."))
    })
}

fn check_signatures(contract: Contract<'_>, conversation: &Conversation) -> Result<(), Refusal> {
    contract.check(Rule::Signature, || {
        conversation.parts().find_map(|(place, part)| {
            let (Part::Call { signature, .. } | Part::Reasoning { signature, .. }) = part else {
                return None;
            };
            let note = format!("at index {}: this fake did not issue it", place.turn);
            let is_forged = !is_genuine(&contract.core.issued, signature.as_ref()?);
            is_forged.then(|| Refusal::from("Corrupted thought signature.").noting(note))
        })
    })?;
    contract.check(Rule::SignatureMissing, || {
        let is_prompt = |group: &&[Turn]| {
            let is_user = group.iter().all(|turn| turn.role == Role::User);
            is_user && Turn::result_ids(group).next().is_none()
        };
        let groups = conversation.groups(|role| role != Role::User);
        let mut current_turn = groups.iter().copied().rev().take_while(|group| !is_prompt(group));
        let unsigned = current_turn.find_map(|step| {
            match Turn::parts_of(step).find(|(_, part)| part.call_id().is_some())? {
                (place, Part::Call { name, signature: None, .. }) => Some((name, place.turn + 1)),
                _ => None,
            }
        });
        let (name, position) = unsigned.filter(|_| insists_on_signatures(&conversation.model))?;
        Some(format!(
            "Function call is missing a thought_signature in functionCall parts. This is required \
             for tools to work correctly, and missing thought_signature may lead to degraded model \
             performance. Additional data, function call `default_api:{name}` , position \
             {position}."
        ))
    })
}

/// A signature is bytes, which a client may write again in the URL-safe alphabet.
pub(super) fn is_genuine(issued: &Issued, signature: &str) -> bool {
    let standard = standard(signature);
    let is_placeholder = |text: &&str| *text == signature || STANDARD.encode(text) == standard;
    PLACEHOLDER_SIGNATURES.iter().any(is_placeholder)
        || issued.signed(signature).or_else(|| issued.signed(&standard)).is_some()
}
