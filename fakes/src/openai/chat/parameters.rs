//! Parameters that OpenAI takes only beside another, or not from every model.

use serde_json::Value;

use crate::Rule;
use crate::model::{Contract, Conversation, Refusal, items};
use crate::openai::tools;

const MOST_TOOLS: usize = 128;

pub(super) fn check(
    contract: Contract<'_>,
    conversation: &Conversation,
    body: &Value,
) -> Result<(), Refusal> {
    contract.check(Rule::ParameterPair, || lone_parameter(body))?;
    contract.check(Rule::MaxTokens, || {
        let message = "Unsupported parameter: 'max_tokens' is not supported with this model. Use \
                       'max_completion_tokens' instead.";
        let refusal = Refusal::from(message).code("unsupported_parameter").param("max_tokens");
        body["max_tokens"].is_number().then_some(refusal)
    })?;
    contract.check(Rule::Temperature, || {
        let value = body["temperature"].as_f64().filter(|value| *value != 1.0)?;
        let message = format!(
            "Unsupported value: 'temperature' does not support {value} with this model. Only the \
             default (1) value is supported."
        );
        Some(Refusal::from(message).code("unsupported_value").param("temperature"))
    })?;
    let format = &body["response_format"];
    contract.check(Rule::JsonWord, || {
        let says_json = || body["messages"].to_string().to_ascii_lowercase().contains("json");
        let message = "'messages' must contain the word 'json' in some form, to use \
                       'response_format' of type 'json_object'.";
        (format["type"] == "json_object" && !says_json())
            .then(|| Refusal::from(message).param("messages"))
    })?;
    tools::check_format(contract, &format["json_schema"], "response_format")?;
    contract.check(Rule::ToolCount, || {
        let count = Some(items(&body["tools"]).len()).filter(|count| *count > MOST_TOOLS)?;
        let message = format!(
            "Invalid 'tools': array too long. Expected an array with maximum length {MOST_TOOLS}, \
             but got an array with length {count} instead."
        );
        Some(Refusal::from(message).code("array_above_max_length").param("tools"))
    })?;
    contract.check(Rule::ToolSchemaRoot, || {
        let forbidden = ["oneOf", "anyOf", "allOf", "enum", "not"];
        let mut tools = conversation.tools.iter();
        let tool = tools.find(|tool| forbidden.iter().any(|key| tool.schema.get(key).is_some()))?;
        let message = format!(
            "Invalid schema for function '{}': schema must have type 'object' and not have \
             'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level.",
            tool.name
        );
        let param = format!("tools[{}].function.parameters", tool.index);
        Some(Refusal::from(message).code("invalid_function_parameters").param(param))
    })
}

fn lone_parameter(body: &Value) -> Option<Refusal> {
    let has_tools = !body["tools"].is_null();
    let pairs = [
        ("stream_options", body["stream"] == true, "'stream' is enabled"),
        (
            "top_logprobs",
            body["logprobs"] == true || body["top_logprobs"] == 0,
            "'logprobs' is enabled",
        ),
        ("tool_choice", has_tools, "'tools' are specified"),
        ("parallel_tool_calls", has_tools, "'tools' are specified"),
    ];
    let (key, _, condition) =
        pairs.into_iter().find(|(key, is_allowed, _)| !is_allowed && !body[*key].is_null())?;
    let message = match key {
        "stream_options" | "top_logprobs" => format!("The '{key}' parameter"),
        _ => format!("Invalid value for '{key}': '{key}'"),
    };
    Some(Refusal::from(format!("{message} is only allowed when {condition}.")).param(key))
}
