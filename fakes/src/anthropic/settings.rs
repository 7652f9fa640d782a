//! Settings that Claude refuses together, or on certain models.

use serde_json::Value;

use crate::Rule;
use crate::model::{Contract, Conversation, Part, Refusal, Role, items};

/// What Messages and Converse both pass on to the model.
pub(crate) struct Settings<'a> {
    pub thinking: &'a Value,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub forces_tool: bool,
    /// Whether the request ends with the start of the answer.
    pub is_prefilled: bool,
}

pub(super) fn check(
    contract: Contract<'_>,
    conversation: &Conversation,
    body: &Value,
) -> Result<(), Refusal> {
    let prefill = prefill(conversation, body);
    let settings = Settings {
        thinking: &body["thinking"],
        temperature: body["temperature"].as_f64(),
        top_p: body["top_p"].as_f64(),
        forces_tool: matches!(body["tool_choice"]["type"].as_str(), Some("any" | "tool")),
        is_prefilled: prefill.is_some(),
    };
    check_settings(contract, conversation, &settings)?;
    contract.check(Rule::Temperature, || {
        (settings.temperature? != 1.0).then_some("`temperature` is deprecated for this model.")
    })?;
    contract.check(Rule::PrefillWhitespace, || {
        let message = "messages: final assistant content cannot end with trailing whitespace";
        prefill?.ends_with(char::is_whitespace).then_some(message)
    })
}

/// The assistant's text that ends the request. A turn that the server paused or compacted comes
/// back as the last message too, and is no prefill.
fn prefill<'a>(conversation: &'a Conversation, body: &Value) -> Option<&'a str> {
    let last = conversation.turns.last().filter(|turn| turn.role == Role::Assistant)?;
    let is_resumed = last.parts.iter().any(|part| matches!(part, Part::Other))
        || !(body["resumption"].is_null() && body["compaction"].is_null());
    let is_last = items(&body["messages"]).last()?["role"] == "assistant";
    match last.parts.last()? {
        Part::Text(text) if is_last && !is_resumed => Some(text),
        _ => None,
    }
}

pub(crate) fn check_settings(
    contract: Contract<'_>,
    conversation: &Conversation,
    settings: &Settings<'_>,
) -> Result<(), Refusal> {
    let thinking = settings.thinking["type"].as_str();
    contract.check(Rule::ThinkingType, || {
        (thinking? == "enabled").then_some(
            "\"thinking.type.enabled\" is not supported for this model. Use \
             \"thinking.type.adaptive\" and \"output_config.effort\" to control thinking behavior.",
        )
    })?;
    contract.check(Rule::ThinkingTemperature, || {
        (matches!(thinking?, "enabled" | "adaptive") && settings.temperature? != 1.0).then_some(
            "`temperature` may only be set to 1 when thinking is enabled or in adaptive mode.",
        )
    })?;
    contract.check(Rule::ThinkingToolChoice, || {
        (settings.forces_tool && thinking? == "enabled")
            .then_some("Thinking may not be enabled when tool_choice forces tool use.")
    })?;
    contract.check(Rule::ParameterPair, || {
        settings.temperature.and(settings.top_p).and(Some(
            "`temperature` and `top_p` cannot both be specified for this model. Please use only \
             one.",
        ))
    })?;
    contract.check(Rule::Prefill, || {
        settings.is_prefilled.then_some(
            "This model does not support assistant message prefill. The conversation must end \
             with a user message.",
        )
    })?;
    // Only the keys at the top of a schema are held to the pattern.
    contract.check(Rule::ToolSchemaKeys, || {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        conversation.tools.iter().find_map(|tool| {
            let mut keys = tool.schema["properties"].as_object()?.keys();
            let key =
                keys.find(|key| !(1..=64).contains(&key.len()) || !key.chars().all(is_plain))?;
            let message = format!(
                "tools.{}.custom.input_schema.properties: Property keys should match pattern \
                 '^[a-zA-Z0-9_.-]{{1,64}}$'",
                tool.index
            );
            Some(Refusal::from(message).noting(format!("`{key}` of `{}`", tool.name)))
        })
    })
}
