//! Finds the place in a spec that keeps one of its schemas from compiling.

use std::collections::HashSet;

use serde_json::Value;

use super::document::target;

/// The first mistake in `schema` or in what it refers to: a JSON pointer, and the reason.
pub(super) fn locate(document: &Value, schema: &Value) -> Option<(String, String)> {
    let mut pending = vec![(format!("#{}", pointer_to(document, schema)?), schema)];
    let mut followed = HashSet::new();
    while let Some((place, schema)) = pending.pop() {
        if let Err(error) = jsonschema::draft202012::meta::validate(schema) {
            return Some((format!("{place}{}", error.instance_path()), error.to_string()));
        }
        let mut below = vec![(place, schema)];
        while let Some((place, value)) = below.pop() {
            if let Some(pattern) = value["pattern"].as_str()
                && let Err(error) =
                    jsonschema::validator_for(&serde_json::json!({ "pattern": pattern }))
            {
                return Some((format!("{place}/pattern"), error.to_string()));
            }
            let reference = value["$ref"].as_str().filter(|it| followed.insert(*it));
            pending.extend(reference.and_then(|it| Some((it.to_owned(), target(document, it)?))));
            below.extend(children(value).map(|(key, child)| (format!("{place}/{key}"), child)));
        }
    }
    None
}

/// `part` must be borrowed from `whole`.
fn pointer_to(whole: &Value, part: &Value) -> Option<String> {
    if std::ptr::eq(whole, part) {
        return Some(String::new());
    }
    children(whole).find_map(|(key, child)| Some(format!("/{key}{}", pointer_to(child, part)?)))
}

/// Each with its key as a JSON pointer spells it.
fn children(value: &Value) -> impl Iterator<Item = (String, &Value)> {
    let members = value.as_object().into_iter().flatten();
    let members = members.map(|(key, member)| (key.replace('~', "~0").replace('/', "~1"), member));
    let items = value.as_array().into_iter().flatten().enumerate();
    members.chain(items.map(|(index, item)| (index.to_string(), item)))
}
