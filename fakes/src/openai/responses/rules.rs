use std::collections::HashSet;

use super::request::{Item, ItemKind, Request};
use super::{IssuedItem, Memory};
use crate::model::{Contract, Refusal};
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

fn check_pairing(
    contract: Contract<'_>,
    memory: &Memory,
    request: &Request,
    open_calls: &[String],
) -> Result<(), Refusal> {
    let (mut calls, mut outputs) = (Vec::from_iter(open_calls), Vec::new());
    let mut has_references = false;
    for item in &request.items {
        match &item.kind {
            ItemKind::Call(id) => calls.push(id),
            ItemKind::Output(id) => outputs.push(id),
            ItemKind::Reference => has_references = true,
            _ => {}
        }
    }
    contract.check(Rule::ToolResultMissing, || {
        let answered: HashSet<_> = outputs.iter().collect();
        let id = calls.iter().find(|id| !answered.contains(id))?;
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
            ItemKind::Reasoning { encrypted: Some(content) } => {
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
