//! `--settings`: top-level keys of a scenario, as JSON.

use toml::{Table, Value};

use crate::scenario::table_from_json;

/// The keys that `exec` sets by itself, and what to do instead.
const TAKEN: [(&str, &str); 3] = [
    ("step", "the command is the one step; start other programs with `service`"),
    ("matrix", "the command runs once"),
    ("timeout", "use --timeout"),
];

pub fn parse(text: &str) -> Result<Table, String> {
    let table = serde_json::from_str(text).map_err(|it| format!("expected a JSON object: {it}"))?;
    let mut table = table_from_json(table);
    if let Some((key, remedy)) = TAKEN.iter().find(|(key, _)| table.contains_key(*key)) {
        return Err(format!("`{key}` cannot be set here: {remedy}"));
    }
    if let Some(one @ Value::String(_)) = table.get_mut("use") {
        *one = Value::Array(vec![one.clone()]);
    }
    Ok(table)
}

/// Lays the settings over what the other flags say. Lists add up, except a fake's replies.
pub fn merge(base: &mut Table, settings: Table) {
    for (key, value) in settings {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(own)) => merge(base, own),
            (Some(Value::Array(base)), Value::Array(own)) if key != "replies" => base.extend(own),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
