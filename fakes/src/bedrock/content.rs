//! What Converse asks of documents, tool results and tool schemas.

use std::collections::HashSet;

use serde_json::Value;

use crate::Rule;
use crate::model::{Contract, Conversation, Refusal, items};

pub(super) fn check(
    contract: Contract<'_>,
    conversation: &Conversation,
    body: &Value,
) -> Result<(), Refusal> {
    contract.check(Rule::ToolSchemaRoot, || {
        let mut tools = conversation.tools.iter();
        let tool = tools.find(|tool| tool.schema.get("type").is_some_and(|it| it != "object"))?;
        Some(format!(
            "The value at toolConfig.tools.{}.toolSpec.inputSchema.json.type must be one of the \
             following: object.",
            tool.index
        ))
    })?;
    contract.check(Rule::ToolResultEmpty, || {
        let (place, _) = blocks(body).find(|(_, block)| {
            let result = &block["toolResult"];
            result["status"] == "error" && items(&result["content"]).is_empty()
        })?;
        Some(format!(
            "The content field at {place}.toolResult cannot be empty when status value is error."
        ))
    })?;
    contract.check(Rule::ToolResultJson, || {
        blocks(body).find_map(|(place, block)| {
            let is_wrong = |item: &Value| item.get("json").is_some_and(|json| !json.is_object());
            let index = items(&block["toolResult"]["content"]).iter().position(is_wrong)?;
            Some(format!(
                "The format of the value at {place}.toolResult.content.{index}.json is invalid. \
                 Provide a json object for the field and try again."
            ))
        })
    })?;
    contract.check(Rule::DocumentName, || {
        let nested = |(_, block)| with_its_results(block);
        let mut names =
            blocks(body).flat_map(nested).filter_map(|it| it["document"]["name"].as_str());
        let mut seen = HashSet::new();
        names.find_map(|name| {
            let message = if !is_plain(name) {
                "The document file name can only contain alphanumeric characters, whitespace \
                 characters, hyphens, parentheses, and square brackets. The name can't contain \
                 more than one consecutive whitespace character."
            } else if !seen.insert(name) {
                "Messages can't contain duplicate document names. Rename the document and retry \
                 your request."
            } else {
                return None;
            };
            Some(Refusal::from(message).noting(format!("`{name}`")))
        })
    })
}

/// Bedrock accepts underscores, though its message does not list them.
fn is_plain(name: &str) -> bool {
    let is_allowed = |c: char| c.is_alphanumeric() || c.is_whitespace() || "_-()[]".contains(c);
    name.chars().all(is_allowed) && !name.contains("  ")
}

fn blocks(body: &Value) -> impl Iterator<Item = (String, &Value)> {
    items(&body["messages"]).iter().enumerate().flat_map(|(turn, message)| {
        let blocks = items(&message["content"]).iter().enumerate();
        blocks.map(move |(index, block)| (format!("messages.{turn}.content.{index}"), block))
    })
}

fn with_its_results(block: &Value) -> impl Iterator<Item = &Value> {
    std::iter::once(block).chain(items(&block["toolResult"]["content"]))
}
