//! A function's `parameters`, which looks like JSON Schema and is a narrower protocol buffer.

use serde_json::Value;

use super::{errors, request};
use crate::Api;
use crate::model::{Fault, Node, Reader, Refusal, Tool, snake_case};

#[rustfmt::skip]
const KEYS: [&str; 26] = [
    "type", "format", "title", "description", "nullable", "enum", "default", "example", "anyOf",
    "items", "minItems", "maxItems", "minLength", "maxLength", "pattern", "minimum", "maximum",
    "properties", "required", "minProperties", "maxProperties", "propertyOrdering",
    // The protocol buffers lack it, but the errors that Google gives descend into it.
    "oneOf",
    // Only Vertex has the last three.
    "additionalProperties", "ref", "defs",
];

#[rustfmt::skip]
const DECLARATION_KEYS: [&str; 7] = [
    "name", "description", "behavior", "parameters", "parametersJsonSchema", "response",
    "responseJsonSchema",
];

#[rustfmt::skip]
const TYPES: [&str; 8] = [
    "string", "number", "integer", "boolean", "array", "object", "null", "type_unspecified",
];

/// The first flaw in the function declarations of a request.
pub(super) fn flaw(body: &Value, api: Api) -> Option<Refusal> {
    inspect(body, api, |inspector, root| {
        request::declarations(root).iter().for_each(|it| inspector.declaration(it));
    })
}

/// The first flaw in the schema that the answer is to have.
pub(super) fn response_flaw(body: &Value, api: Api) -> Option<Refusal> {
    inspect(body, api, |inspector, root| {
        inspector.schema(&root.get("generationConfig").get("responseSchema"));
        // A source shows only that this schema is parsed like the others.
        inspector.invalid = None;
    })
}

fn inspect(
    body: &Value,
    api: Api,
    visit: impl FnOnce(&mut Inspector, &Node<'_, '_>),
) -> Option<Refusal> {
    body.as_object()?;
    let reader = Reader::new(true);
    let mut inspector = Inspector {
        keys: if api == Api::Vertex { &KEYS } else { &KEYS[..KEYS.len() - 3] },
        invalid: None,
    };
    visit(&mut inspector, &reader.root(Some(body)));
    // The payload is parsed before its meaning is checked.
    let unparsable = reader.into_flaw().map(|flaw| errors::misshapen(&flaw));
    unparsable.or(inspector.invalid.map(Refusal::from))
}

struct Inspector {
    keys: &'static [&'static str],
    invalid: Option<String>,
}

impl Inspector {
    fn declaration(&mut self, declaration: &Node<'_, '_>) {
        refuse_unknown_key(declaration, &DECLARATION_KEYS);
        let parameters = declaration.get("parameters");
        if parameters.exists() && declaration.get("parametersJsonSchema").exists() {
            self.reject(
                &parameters,
                "parameters and parameters_json_schema are mutually exclusive",
            );
        }
        self.schema(&parameters);
    }

    /// The depth is bounded by that of the JSON parser.
    fn schema(&mut self, schema: &Node<'_, '_>) {
        if schema.object().is_none() {
            return;
        }
        refuse_unknown_key(schema, self.keys);
        let kind = type_of(&schema.get("type"));
        for choice in schema.get("enum").items() {
            choice.text();
        }
        let (items, properties) = (schema.get("items"), schema.get("properties"));
        if kind == "array" && !items.exists() {
            self.reject(&items, "missing field.");
        }
        for required in schema.get("required").items() {
            let is_defined = |name| properties.value.is_some_and(|all| all.get(name).is_some());
            if required.text().is_some_and(|name| !is_defined(name)) {
                self.reject(&required, "property is not defined");
            }
        }
        self.schema(&items);
        for members in [properties, schema.get("defs")] {
            members.keys().for_each(|key| self.schema(&members.get(key)));
        }
        for variants in ["anyOf", "oneOf"] {
            schema.get(variants).items().for_each(|variant| self.schema(&variant));
        }
    }

    fn reject(&mut self, node: &Node<'_, '_>, reason: &str) {
        let message = || format!("* GenerateContentRequest.{}: {reason}", snake_case(node.path()));
        self.invalid.get_or_insert_with(message);
    }
}

fn refuse_unknown_key(node: &Node<'_, '_>, known: &[&str]) {
    if let Some(key) = node.unknown_key(known) {
        node.flag(Fault::UnknownKey(key.into()));
    }
}

/// Google's REST clients may send the type's number.
fn type_of(node: &Node<'_, '_>) -> String {
    if node.value.is_some_and(Value::is_u64) {
        return String::new();
    }
    let name = node.text().map(str::to_ascii_lowercase);
    if let Some(got) = name.clone().filter(|name| !TYPES.contains(&name.as_str())) {
        node.flag(Fault::Choice { allowed: &TYPES, got });
    }
    name.unwrap_or_default()
}

/// The OpenAI-compatible endpoint merges `anyOf` into one schema, which fails for an array and
/// another type.
pub(super) fn chat_flaw(tools: &[Tool]) -> Option<String> {
    fn mixes_arrays(schema: &Value) -> bool {
        let variants = || schema["anyOf"].as_array().into_iter().flatten();
        let is_scalar = |variant: &Value| variant["type"] != "array" && variant["type"] != "null";
        let properties = schema["properties"].as_object().into_iter().flatten();
        let mut children = properties.map(|(_, child)| child).chain(schema.get("items"));
        (variants().any(|variant| variant["type"] == "array") && variants().any(is_scalar))
            || children.any(mixes_arrays)
    }
    let name = &tools.iter().find(|tool| mixes_arrays(&tool.schema))?.name;
    Some(format!(
        "Unable to submit request because `{name}` has an incorrect schema type field. For schema \
         with items, schema type should be ARRAY."
    ))
}
