//! Sending a command through whichever shell tool a client declared.

use serde_json::{Map, Value, json};

use super::Tool;
use super::read::FILE_TOOLS;

/// The names that agents give their shell tool, in lower case, the most specific first.
const SHELL_TOOLS: [&str; 12] = [
    "exec_command",
    "shell_command",
    "run_shell_command",
    "bash",
    "terminal",
    "shell",
    "execute_bash",
    "execute_command",
    "run_command",
    "run_terminal_cmd",
    "run_in_terminal",
    "exec",
];

const COMMAND_KEYS: [&str; 3] = ["command", "cmd", "commands"];

impl Tool {
    /// As much of the tool as a reply needs: only a shell or file tool's schema is read.
    pub fn outline(&self) -> Self {
        let mut known = SHELL_TOOLS.iter().chain(&FILE_TOOLS);
        let is_known = known.any(|name| self.name.eq_ignore_ascii_case(name));
        Self {
            name: self.name.clone(),
            namespace: self.namespace.clone(),
            schema: if is_known { self.schema.clone() } else { Value::Null },
            ..*self
        }
    }
}

/// The shell tool among `tools`, and the arguments that make it run `command`.
pub(super) fn shell_call<'a>(tools: &'a [Tool], command: &str) -> Option<(&'a Tool, Value)> {
    let named = |name| tools.iter().find(|tool| tool.name.eq_ignore_ascii_case(name));
    let tool = SHELL_TOOLS.into_iter().find_map(named)?;
    let args = match (tool.is_custom, tool.name.as_str()) {
        // Codex's `exec` takes JavaScript, in which its other tools are functions.
        (true, "exec") => {
            let args = json!({ "cmd": command });
            format!("text(await tools.exec_command({args}));").into()
        }
        (true, _) => command.into(),
        (false, _) => arguments(&tool.schema, command),
    };
    Some((tool, args))
}

fn arguments(schema: &Value, command: &str) -> Value {
    let properties = &schema["properties"];
    let key = COMMAND_KEYS.into_iter().find(|key| properties.get(key).is_some());
    let key = key.unwrap_or("command");
    let value = match (type_of(&properties[key]).as_str(), key) {
        ("array", "commands") => json!([command]),
        ("array", _) => json!(["sh", "-c", command]),
        _ => command.into(),
    };
    with_required(schema, key, value)
}

/// One argument, and each other that the schema requires.
pub(super) fn with_required(schema: &Value, key: &str, value: Value) -> Value {
    let properties = &schema["properties"];
    let mut args = Map::from_iter([(key.into(), value)]);
    let required = schema["required"].as_array().into_iter().flatten();
    for name in required.filter_map(Value::as_str) {
        args.entry(name).or_insert_with(|| filler(&properties[name]));
    }
    args.into()
}

/// A harmless value for another required argument, such as a description or a timeout.
fn filler(schema: &Value) -> Value {
    let is_nullable = schema["type"].as_array().is_some_and(|types| types.contains(&"null".into()));
    let given = schema.get("default").or_else(|| schema["enum"].get(0));
    given.cloned().unwrap_or_else(|| match type_of(schema).as_str() {
        _ if is_nullable => Value::Null,
        "boolean" => false.into(),
        "integer" | "number" => schema.get("maximum").cloned().unwrap_or(60_000.into()),
        "array" => json!([]),
        "object" => json!({}),
        _ => "Run a command".into(),
    })
}

/// Google writes types in upper case.
fn type_of(schema: &Value) -> String {
    schema["type"].as_str().unwrap_or_default().to_ascii_lowercase()
}
