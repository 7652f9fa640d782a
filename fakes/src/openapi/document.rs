//! Reading a user's OpenAPI file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::{Map, Value};

const SIZE_LIMIT: u64 = 64 << 20;
/// How many references may lead to one another before a value is reached.
const MOST_HOPS: usize = 32;

/// The document, with the schemas of OpenAPI 3.0 rewritten as JSON Schema 2020-12.
pub(super) fn load(path: &Path) -> Result<Value, String> {
    let text = read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let invalid = |reason: String| format!("{} is not OpenAPI 3: {reason}", path.display());
    let mut document = parse(text.trim_start_matches('\u{feff}')).map_err(invalid)?;
    let version = document["openapi"].to_string();
    let version = version.trim_matches('"');
    if !version.starts_with("3.") || !document["paths"].is_object() {
        return Err(invalid("it needs `openapi: 3.x` and `paths`".into()));
    }
    if let Some(reference) = dangling(&document, &document) {
        return Err(format!(
            "{}: `$ref: {reference}` leads to nothing in this file; bundle the spec into one file",
            path.display()
        ));
    }
    restore_huge_integers(&mut document);
    // First, since `modernise` moves a nullable schema into an `anyOf`.
    super::read_only::spare(&mut document);
    if version.starts_with("3.0") {
        modernise(&mut document);
    }
    Ok(document)
}

fn read(path: &Path) -> std::io::Result<String> {
    // Opening a FIFO would block.
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a regular file"));
    }
    let mut text = String::new();
    let size = File::open(path)?.take(SIZE_LIMIT + 1).read_to_string(&mut text)?;
    if size as u64 > SIZE_LIMIT {
        return Err(std::io::Error::other("it is larger than 64 MiB"));
    }
    Ok(text)
}

fn parse(text: &str) -> Result<Value, String> {
    if text.trim_start().starts_with('{') {
        return serde_json::from_str(text).map_err(|error| error.to_string());
    }
    // Scalars are read as in YAML 1.2, so that `NO` and `007` in an `enum` stay text. The default
    // budget is too small for the specs of large APIs; `SIZE_LIMIT` bounds them instead.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        underscored_numbers_as_strings: true,
        non_finite_float_policy: serde_saphyr::NonFiniteFloatPolicy::PassThrough,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_events: SIZE_LIMIT as usize,
            max_nodes: SIZE_LIMIT as usize,
            max_aliases: SIZE_LIMIT as usize,
            max_anchors: SIZE_LIMIT as usize,
            max_merge_keys: SIZE_LIMIT as usize,
            max_depth: 128,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())
}

/// Follows `$ref`s.
pub(super) fn resolve<'a>(document: &'a Value, mut value: &'a Value) -> &'a Value {
    for _ in 0..MOST_HOPS {
        match value["$ref"].as_str().and_then(|reference| target(document, reference)) {
            Some(next) => value = next,
            None => break,
        }
    }
    value
}

pub(super) fn target<'a>(document: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?);
    document.pointer(&pointer.decode_utf8_lossy())
}

fn dangling<'a>(document: &Value, value: &'a Value) -> Option<&'a str> {
    // Requests are not held to these, so what they refer to does not matter.
    let matters =
        |key: &str| !matches!(key, "example" | "examples" | "responses") && !key.starts_with("x-");
    match value {
        Value::Array(items) => items.iter().find_map(|item| dangling(document, item)),
        Value::Object(members) => {
            let own = value["$ref"].as_str().filter(|own| target(document, own).is_none());
            let mut members = members.iter().filter(|(key, _)| matters(key));
            own.or_else(|| members.find_map(|(_, member)| dangling(document, member)))
        }
        _ => None,
    }
}

pub(super) fn each_object(value: &mut Value, visit: &impl Fn(&mut Map<String, Value>)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_object(item, visit)),
        Value::Object(members) => {
            members.values_mut().for_each(|member| each_object(member, visit));
            visit(members);
        }
        _ => {}
    }
}

fn modernise(document: &mut Value) {
    each_object(document, &|schema| {
        for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
            if let Some(is_exclusive) = schema.get(flag).and_then(Value::as_bool) {
                schema.remove(flag);
                if let Some(limit) = is_exclusive.then(|| schema.remove(bound)).flatten() {
                    schema.insert(flag.into(), limit);
                }
            }
        }
        if schema.get("nullable") != Some(&Value::Bool(true)) {
            return;
        }
        if let Some(kind) = schema.get_mut("type").filter(|kind| kind.is_string()) {
            *kind = Value::Array(vec![kind.take(), "null".into()]);
            if let Some(Value::Array(choices)) = schema.get_mut("enum") {
                choices.push(Value::Null);
            }
        } else {
            let either = serde_json::json!([std::mem::take(schema), { "type": "null" }]);
            schema.insert("anyOf".into(), either);
        }
    });
}

/// The YAML reader gives an integer that does not fit 64 bits as text.
fn restore_huge_integers(document: &mut Value) {
    const BOUNDS: [&str; 8] = [
        "minimum",
        "maximum",
        "exclusiveMinimum",
        "exclusiveMaximum",
        "multipleOf",
        "maxLength",
        "maxItems",
        "maxProperties",
    ];
    let restore = |value: &mut Value| {
        let Some(text) = value.as_str() else { return };
        let is_integer = text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        let fits = text.parse::<i64>().is_ok() || text.parse::<u64>().is_ok();
        if let Some(number) = text.parse::<f64>().ok().filter(|_| is_integer && !fits) {
            *value = number.into();
        }
    };
    each_object(document, &|schema| {
        let is_numeric = schema.get("type").is_some_and(|it| it == "integer" || it == "number");
        for (key, value) in schema {
            match (key.as_str(), value) {
                ("enum", Value::Array(choices)) if is_numeric => {
                    choices.iter_mut().for_each(restore)
                }
                ("const", value) if is_numeric => restore(value),
                (key, value) if BOUNDS.contains(&key) => restore(value),
                _ => {}
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn yaml_keeps_text_as_text_and_merges_keys() {
        let text = "a: &a { 200: [NO, on, 007, 1_0, 1.5, true, ~] }\nb: { <<: *a, c: 1 }";
        let merged = json!({ "200": ["NO", "on", "007", "1_0", 1.5, true, null], "c": 1 });
        assert_eq!(super::parse(text).unwrap()["b"], merged);
    }
}
