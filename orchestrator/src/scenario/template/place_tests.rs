//! Holds the tables of places and of host paths to the schema, so that no key is left out of them.

use std::collections::BTreeSet;

use serde_json::Value;

use super::place::Place;
use crate::scenario::json_schema;
use crate::scenario::load::host_path::{PLACES, is_host_value};
use crate::scenario::tree::{Node, parse};

/// A key that takes free text.
struct Key {
    path: Vec<String>,
    place: Place,
    /// What its type asks for.
    needs: Option<Place>,
}

struct Walk<'s> {
    definitions: &'s Value,
    /// Every table is taken to be this one, in which `env` is a matcher.
    table: Node,
    within: Vec<&'s str>,
    keys: Vec<Key>,
}

impl<'s> Walk<'s> {
    fn visit(&mut self, schema: &'s Value, path: &[String], place: Place) {
        let key = |needs| Key { path: path.to_vec(), place, needs };
        if let Some(name) = schema["$ref"].as_str().and_then(|it| it.rsplit('/').next()) {
            match name {
                "Glob" => self.keys.push(key(Some(Place::Glob))),
                "Pattern" => self.keys.push(key(Some(Place::Regex))),
                "Query" => self.keys.push(key(Some(Place::JsonPath))),
                _ if self.within.contains(&name) => {}
                _ => {
                    let definitions = self.definitions;
                    self.within.push(name);
                    self.visit(&definitions[name], path, place);
                    self.within.pop();
                }
            }
        }
        let has_a_form = ["enum", "const", "pattern", "examples"].map(|it| &schema[it]);
        if schema["type"].to_string().contains("string") && has_a_form.iter().all(|it| it.is_null())
        {
            self.keys.push(key(None));
        }
        for choices in ["anyOf", "oneOf", "allOf"].iter().filter_map(|it| schema[*it].as_array()) {
            choices.iter().for_each(|choice| self.visit(choice, path, place));
        }
        let below = |key: &str| [path, &[key.to_owned()]].concat();
        if let Some(item) = schema.get("items") {
            self.visit(item, &below("*"), place.item());
        }
        let named = schema["properties"].as_object().into_iter().flatten();
        let any = schema.get("additionalProperties").map(|entry| ("*", entry));
        for (key, entry) in named.map(|(key, entry)| (key.as_str(), entry)).chain(any) {
            let place = place.entry(key, &self.table);
            self.visit(entry, &below(key), place);
        }
    }
}

fn keys() -> Vec<Key> {
    let (schema, table) = (json_schema(), parse("processes = ''", 0).unwrap());
    let definitions = &schema["definitions"];
    let mut walk = Walk { definitions, table, within: Vec::new(), keys: Vec::new() };
    walk.visit(&schema, &[], Place::Root);
    walk.keys
}

#[test]
fn each_glob_regex_and_query_is_quoted_as_one() {
    let typed: Vec<_> = keys().into_iter().filter(|key| key.needs.is_some()).collect();
    assert!(typed.len() > 20, "the schema's types have other names now");
    let wrong = typed.iter().filter(|key| key.needs != Some(key.place));
    let wrong: Vec<_> = wrong.map(|key| key.path.join(".")).collect();
    assert!(wrong.is_empty(), "give these their place in place.rs: {wrong:?}");
}

/// The schema does not tell a script, a path glob or a host path from other text.
#[test]
fn each_other_text_is_quoted_or_on_the_host_or_listed_as_plain() {
    use Place::*;
    let mut plain = BTreeSet::new();
    for key in keys().iter().filter(|key| key.needs.is_none()) {
        let path: Vec<_> = key.path.iter().map(String::as_str).collect();
        let is_known = matches!(key.place, Shell | Sql | Glob | File | Matcher | Selector);
        if !is_known && !is_host_value(&path) {
            let path = path.into_iter().map(|key| if key == "service" { "step" } else { key });
            let names: Vec<_> = path.filter(|key| *key != "*").collect();
            plain.insert(names[names.len().saturating_sub(2)..].join("."));
        }
    }
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/src/scenario/template/plain-keys.txt");
    let text = std::fs::read_to_string(file).unwrap();
    let listed = text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    let listed: BTreeSet<_> = listed.map(str::to_owned).collect();
    let missing: Vec<_> = plain.difference(&listed).collect();
    assert!(
        missing.is_empty(),
        "add each to place.rs, to host_path.rs or, if it is plain text, to {file}: {missing:?}"
    );
}

#[test]
fn each_host_path_is_a_key_of_the_schema() {
    let keys = keys();
    for (path, _) in PLACES {
        assert!(keys.iter().any(|key| key.path == path), "{path:?}");
    }
}
