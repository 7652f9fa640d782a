//! Tool declarations, which Chat Completions and Responses hold to the same rules.

use serde_json::Value;

use crate::Rule;
use crate::model::{Contract, Conversation, Node, Refusal, Tool};

/// Reads the object that has the tool's `name`.
pub(super) fn read(index: usize, declaration: &Node<'_, '_>, is_custom: bool) -> Tool {
    Tool {
        index,
        name: declaration.need("name").string(),
        namespace: None,
        schema: declaration.get("parameters").object().cloned().unwrap_or_default(),
        is_strict: declaration.get("strict").is_true(),
        is_custom,
        is_search: false,
    }
}

/// `nesting` is what lies between `tools[N]` and the tool's keys.
pub(super) fn check(
    contract: Contract<'_>,
    conversation: &Conversation,
    nesting: &str,
) -> Result<(), Refusal> {
    contract.check(Rule::ToolName, || {
        let tool = conversation.misnamed_tool(128, "_-")?;
        let param = format!("tools[{}]{nesting}.name", tool.index);
        let message = format!(
            "Invalid '{param}': string does not match pattern. Expected a string that matches the \
             pattern '^[a-zA-Z0-9_-]{{1,128}}$'."
        );
        Some(Refusal::from(message).code("invalid_value").param(param))
    })?;
    let first_flaw = |tool: &Tool, flaw: fn(&Value) -> Option<String>| {
        let (context, flaw) = search(&tool.schema, &mut Vec::new(), flaw)?;
        let name = &tool.name;
        let message = format!("Invalid schema for function '{name}': In context={context}, {flaw}");
        let param = format!("tools[{}]{nesting}.parameters", tool.index);
        Some(Refusal::from(message).code("invalid_function_parameters").param(param))
    };
    let tools = || conversation.tools.iter();
    contract.check(Rule::ToolSchema, || tools().find_map(|tool| first_flaw(tool, itemless)))?;
    contract.check(Rule::StrictSchema, || {
        let mut strict = tools().filter(|tool| tool.is_strict);
        strict.find_map(|tool| first_flaw(tool, lax))
    })
}

/// `format` is the object that has `name`, `strict` and `schema`, and `param` its place.
pub(super) fn check_format(
    contract: Contract<'_>,
    format: &Value,
    param: &str,
) -> Result<(), Refusal> {
    contract.check(Rule::ResponseSchema, || {
        let schema = Some(&format["schema"]).filter(|_| format["strict"] == true)?;
        let (context, flaw) = search(schema, &mut Vec::new(), lax)?;
        let name = format["name"].as_str().unwrap_or_default();
        let message =
            format!("Invalid schema for response_format '{name}': In context={context}, {flaw}");
        Some(Refusal::from(message).param(param))
    })
}

fn itemless(schema: &Value) -> Option<String> {
    let has_items = schema.get("items").or(schema.get("prefixItems")).is_some();
    (has_type(schema, "array") && !has_items).then(|| "array schema missing items.".into())
}

fn lax(schema: &Value) -> Option<String> {
    if !has_type(schema, "object") {
        return None;
    }
    if schema["additionalProperties"] != false {
        return Some("'additionalProperties' is required to be supplied and to be false.".into());
    }
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let mut keys = schema["properties"].as_object()?.keys();
    let missing = keys.find(|key| !required.iter().any(|name| name == *key))?;
    Some(format!(
        "'required' is required to be supplied and to be an array including every key in \
         properties. Missing '{missing}'."
    ))
}

fn has_type(schema: &Value, name: &str) -> bool {
    match &schema["type"] {
        Value::Array(names) => names.iter().any(|one| one == name),
        one => one == name,
    }
}

/// The first flaw in a schema or below it, with its place written as a Python tuple.
/// The depth is bounded by that of the JSON parser.
fn search(
    schema: &Value,
    context: &mut Vec<String>,
    flaw: fn(&Value) -> Option<String>,
) -> Option<(String, String)> {
    if let Some(flaw) = flaw(schema) {
        let comma = if context.len() == 1 { "," } else { "" };
        return Some((format!("({}{comma})", context.join(", ")), flaw));
    }
    let mut children = Vec::new();
    for key in ["properties", "$defs"] {
        let members = schema[key].as_object().into_iter().flatten();
        children.extend(members.map(|(name, child)| (vec![key.into(), name.clone()], child)));
    }
    let variants = schema["anyOf"].as_array().into_iter().flatten().enumerate();
    children.extend(variants.map(|(at, child)| (vec!["anyOf".into(), at.to_string()], child)));
    children.extend(schema.get("items").map(|child| (vec!["items".into()], child)));
    children.into_iter().find_map(|(steps, child)| {
        let depth = context.len();
        context.extend(steps.iter().map(|step| format!("'{step}'")));
        let found = search(child, context, flaw);
        context.truncate(depth);
        found
    })
}
