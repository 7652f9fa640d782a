//! The JSON Schema of a scenario file, for editors.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{Schema, json_schema};
use serde_json::{Value, json};

use super::ScenarioKeys;
use super::step::{COMMON, VERBS};
use crate::actions;

pub fn json_schema() -> Value {
    // Draft 7 is the newest that every TOML language server reads.
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(fit_to_toml));
    let mut schema = settings.into_generator().into_root_schema_for::<ScenarioKeys>().to_value();

    let verbs = VERBS.map(|(verb, keys)| {
        let names = [&[verb], COMMON, &keys.concat()].concat();
        json!({ "required": [verb], "propertyNames": { "enum": names } })
    });
    schema["properties"]["service"]["anyOf"][0]["additionalProperties"] = json!({
        "allOf": [{ "$ref": "#/definitions/StepKeys" }],
        "propertyNames": { "enum": super::service::keys() },
    });
    let definitions = &mut schema["definitions"];
    definitions["StepKeys"]["anyOf"] = json!(verbs);
    let action = &mut definitions["FaultKeys"]["properties"]["action"];
    let named = actions::all().map(|it| json!({ "const": it.name, "description": it.description }));
    action["anyOf"] = named.chain([substitution().to_value()]).collect();
    schema
}

/// TOML has no null, and any value of a property may be written as a substitution.
fn fit_to_toml(schema: &mut Schema) {
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|name| name != "null");
    }
    if let Some(Value::Array(choices)) = schema.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        for property in properties.values_mut().filter_map(Value::as_object_mut) {
            let types = property.get("type").map(Value::to_string);
            if types.is_some_and(|types| types.contains("string")) && !property.contains_key("enum")
            {
                continue;
            }
            let description = property.remove("description");
            let strict = std::mem::take(property);
            property.extend(description.map(|text| ("description".to_owned(), text)));
            property.insert("anyOf".to_owned(), json!([strict, substitution()]));
        }
    }
}

fn substitution() -> Schema {
    json_schema!({ "type": "string", "pattern": r"\$\{\{" })
}
