//! A property that only the server writes is not required of a request.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::document::{each_object, target};

/// Takes such properties out of each `required`, wherever `$ref` or `allOf` say that they are so.
pub(super) fn spare(document: &mut Value) {
    let original = document.clone();
    each_object(document, &|schema| {
        let has = |key| schema.get(key).is_some_and(Value::is_array);
        if has("required") || has("allOf") {
            let names = read_only_properties(&original, schema);
            stop_requiring(schema, &names);
        }
    });
}

fn read_only_properties(document: &Value, schema: &Map<String, Value>) -> HashSet<String> {
    let tables = parts(document, schema).into_iter().filter_map(|it| it.get("properties"));
    let properties = tables.filter_map(Value::as_object).flatten();
    let is_read_only = |property: &Value| {
        let mut parts = property.as_object().into_iter().flat_map(|it| parts(document, it));
        parts.any(|part| part.get("readOnly") == Some(&Value::Bool(true)))
    };
    properties.filter(|(_, it)| is_read_only(it)).map(|(name, _)| name.clone()).collect()
}

/// A schema, and all that apply along with it through `$ref` and `allOf`.
fn parts<'a>(document: &'a Value, schema: &'a Map<String, Value>) -> Vec<&'a Map<String, Value>> {
    let (mut parts, mut pending, mut followed) = (Vec::new(), vec![schema], HashSet::new());
    while let Some(part) = pending.pop() {
        let reference = part.get("$ref").and_then(Value::as_str).filter(|it| followed.insert(*it));
        let referred = reference.and_then(|reference| target(document, reference));
        let members = part.get("allOf").and_then(Value::as_array).into_iter().flatten();
        pending.extend(members.chain(referred).filter_map(Value::as_object));
        parts.push(part);
    }
    parts
}

/// What `$ref` leads to is left alone, since other schemas use it too.
fn stop_requiring(schema: &mut Map<String, Value>, names: &HashSet<String>) {
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| !name.as_str().is_some_and(|name| names.contains(name)));
    }
    let members = schema.get_mut("allOf").and_then(Value::as_array_mut).into_iter().flatten();
    members.filter_map(Value::as_object_mut).for_each(|it| stop_requiring(it, names));
}
