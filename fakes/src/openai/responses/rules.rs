use std::collections::HashSet;

use serde_json::Value;

use super::request::{Item, ItemKind, Request};
use super::{IssuedItem, Memory};
use crate::model::{Contract, Refusal, items};
use crate::openai::tools;
use crate::{ErrorKind, Rule};

/// `open_calls` are those of the previous response.
pub(super) fn check(
    contract: Contract<'_>,
    memory: &Memory,
    request: &Request,
    open_calls: &[String],
) -> Result<(), Refusal> {
    check_pairing(contract, memory, request, open_calls)
        .and_then(|()| check_reasoning(contract, memory, request))
        .map_err(|refusal| refusal.param("input"))
}

/// The rules on single values.
pub(super) fn check_values(contract: Contract<'_>, body: &Value) -> Result<(), Refusal> {
    let input = || items(&body["input"]).iter().enumerate();
    let invalid = |param: String, code, words: String| {
        Some(Refusal::from(format!("Invalid '{param}': {words}")).code(code).param(param))
    };
    contract.check(Rule::MaxTokens, || {
        let got = body["max_output_tokens"].as_i64().filter(|got| *got < 16)?;
        let words =
            format!("integer below minimum value. Expected a value >= 16, but got {got} instead.");
        invalid("max_output_tokens".into(), "integer_below_min_value", words)
    })?;
    contract.check(Rule::ToolCallId, || {
        input().find_map(|(index, item)| {
            let got = Some(item["call_id"].as_str()?.chars().count()).filter(|got| *got > 64)?;
            let words = format!(
                "string too long. Expected a string with maximum length 64, but got a string with \
                 length {got} instead."
            );
            invalid(format!("input[{index}].call_id"), "string_above_max_length", words)
        })
    })?;
    contract.check(Rule::ItemId, || {
        input().filter(|(_, item)| item["type"] == "reasoning").find_map(|(index, item)| {
            let id = item["id"].as_str().filter(|id| !id.is_empty() && !id.starts_with("rs"))?;
            let words = format!("'{id}'. Expected an ID that begins with 'rs'.");
            invalid(format!("input[{index}].id"), "invalid_value", words)
        })
    })?;
    contract.check(Rule::ContentRole, || {
        input().filter(|(_, item)| item["role"] == "assistant").find_map(|(index, item)| {
            let part = items(&item["content"]).iter().position(|it| it["type"] == "input_text")?;
            let message =
                "Invalid value: 'input_text'. Supported values are: 'output_text' and 'refusal'.";
            let param = format!("input[{index}].content[{part}]");
            Some(Refusal::from(message).code("invalid_value").noting(&param).param(param))
        })
    })?;
    tools::check_format(contract, &body["text"]["format"], "text.format.schema")
}

fn check_pairing(
    contract: Contract<'_>,
    memory: &Memory,
    request: &Request,
    open_calls: &[String],
) -> Result<(), Refusal> {
    let (mut calls, mut outputs) = (Vec::from_iter(open_calls), Vec::new());
    let (mut has_references, mut anonymous) = (false, 0);
    for item in &request.items {
        match &item.kind {
            ItemKind::Call(id) => calls.push(id),
            ItemKind::Output(Some(id)) => outputs.push(id),
            ItemKind::Output(None) => anonymous += 1,
            ItemKind::Reference => has_references = true,
            _ => {}
        }
    }
    contract.check(Rule::ToolResultMissing, || {
        let answered: HashSet<_> = outputs.iter().collect();
        let id = calls.iter().filter(|id| !answered.contains(id)).nth(anonymous)?;
        Some(format!("No tool output found for function call {id}."))
    })?;
    contract.check(Rule::ToolResultOrphan, || {
        let called: HashSet<_> = calls.iter().collect();
        let reaches_back =
            request.previous.is_some() || request.has_hidden_history || has_references;
        let is_in_history = |id: &str| reaches_back && memory.calls.get(id).is_some();
        let id = outputs.iter().find(|id| !called.contains(id) && !is_in_history(id))?;
        Some(format!("No tool call found for function call output with call_id {id}."))
    })
}

fn check_reasoning(
    contract: Contract<'_>,
    memory: &Memory,
    request: &Request,
) -> Result<(), Refusal> {
    let items = &request.items;
    contract.check(Rule::Signature, || {
        let is_forged = |item: &Item| match &item.kind {
            ItemKind::Reasoning { encrypted: Some(content) } | ItemKind::Compaction(content) => {
                contract.core.issued.signed(content).is_none()
            }
            _ => false,
        };
        let index = items.iter().position(is_forged)?;
        let refusal = Refusal::from("The encrypted content could not be verified.");
        let note = format!("input[{index}] is not what this fake issued");
        Some(refusal.code("invalid_encrypted_content").noting(note))
    })?;
    contract.check(Rule::SignatureMissing, || {
        items.iter().find_map(|item| unrecoverable(memory, item))
    })?;
    contract.check(Rule::ReasoningPairing, || {
        // No source shows this refusal for a client that keeps the history itself.
        if !request.store {
            return None;
        }
        let next = items.iter().skip(1).map(Some).chain([None]);
        let ids: HashSet<_> = items.iter().filter_map(|item| item.id.as_deref()).collect();
        items.iter().zip(next).find_map(|(item, next)| unpaired(memory, item, next, &ids))
    })
}

/// Reasoning that was not stored, and comes back without its encrypted content.
fn unrecoverable(memory: &Memory, item: &Item) -> Option<Refusal> {
    let id = item.id.as_ref()?;
    let is_bare =
        matches!(item.kind, ItemKind::Reasoning { encrypted: None } | ItemKind::Reference);
    let is_gone = matches!(memory.items.get(id)?, IssuedItem::Reasoning { is_stored: false });
    let message = format!(
        "Item with id '{id}' not found. Items are not persisted when `store` is set to false. Try \
         again with `store` set to true, or remove this item from your input."
    );
    (is_bare && is_gone).then(|| Refusal::new(ErrorKind::NotFound, message))
}

fn unpaired(
    memory: &Memory,
    item: &Item,
    next: Option<&Item>,
    ids: &HashSet<&str>,
) -> Option<String> {
    let (id, name) = (item.id.as_ref()?, &item.name);
    if matches!(item.kind, ItemKind::Reasoning { .. }) {
        let is_alone = next.is_none_or(|next| matches!(next.kind, ItemKind::Prompt));
        return is_alone.then(|| {
            format!(
                "Item '{id}' of type 'reasoning' was provided without its required following item."
            )
        });
    }
    let IssuedItem::AfterReasoning { reasoning } = memory.items.get(id)? else {
        return None;
    };
    // Unstored items cannot be looked up, so the vendor cannot know what came before them.
    let is_known =
        matches!(memory.items.get(&reasoning)?, IssuedItem::Reasoning { is_stored: true });
    (is_known && !ids.contains(reasoning.as_str())).then(|| {
        format!(
            "Item '{id}' of type '{name}' was provided without its required 'reasoning' item: \
             '{reasoning}'."
        )
    })
}
