//! Each key of a check, matcher, selector or rule has a world in which it holds, and one in which
//! it fails. The keys come from the schema, so a new one fails this test until it has a row.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{WORLD, result_of, table};
use crate::support::Project;

/// Keys that say what to do or add a note, and so have no condition that could fail.
const NOT_CHECKS: [&str; 21] = [
    "name",
    "always",
    "stdin",
    "cwd",
    "tty",
    "run.env",
    "start.env",
    "facts",
    "text",
    "eof",
    "keys",
    "resize",
    "size",
    "signal",
    "group",
    "inject",
    "heal",
    "rewind",
    "advance",
    "reason",
    "issue",
];

struct Row<'a> {
    key: &'a str,
    /// `KIND:CHECK` of the one finding.
    failure: &'a str,
    /// With `@` where the two worlds differ.
    scenario: &'a str,
    holds: &'a str,
    fails: &'a str,
}

fn rows(text: &str) -> Vec<Row<'_>> {
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    let rows = lines.map(|line| match line.split(" | ").collect::<Vec<_>>()[..] {
        [key, failure, scenario, holds, fails] => Row { key, failure, scenario, holds, fails },
        _ => panic!("not five columns: {line}"),
    });
    rows.collect()
}

fn keys_in_schema() -> BTreeSet<String> {
    let printed = Project::default().backlot(&["schema"]).stdout;
    let schema: Value = serde_json::from_str(&printed).unwrap();
    let definitions = &schema["definitions"];
    let mut keys = BTreeSet::new();
    for verb in definitions["StepKeys"]["anyOf"].as_array().unwrap() {
        let names = verb["propertyNames"]["enum"].as_array().unwrap().iter();
        let verb = verb["required"][0].as_str().unwrap();
        keys.extend(names.map(|name| format!("{verb}.{}", name.as_str().unwrap())));
    }
    let tables = [
        ("matcher", "Conditions"),
        ("when", "Selector"),
        ("ready", "ReadyKeys"),
        ("count", "CountKeys"),
        ("capture", "CaptureKeys"),
        ("rule", "Rule"),
    ];
    for (table, definition) in tables {
        let own = &definitions[definition];
        let mut forms = own["anyOf"].as_array().into_iter().flatten().chain([own]);
        let properties = forms.find_map(|form| form["properties"].as_object()).expect(definition);
        keys.extend(properties.keys().map(|name| format!("{table}.{name}")));
    }
    keys
}

#[test]
fn every_key_has_a_row() {
    let text = table("every_key.txt");
    let rows = rows(&text);
    let mut missing = keys_in_schema();
    missing.retain(|key| {
        let name = key.split_once('.').unwrap().1;
        let is_check = !NOT_CHECKS.contains(&name) && !NOT_CHECKS.contains(&key.as_str());
        is_check && !rows.iter().any(|row| row.key == key)
    });
    assert!(missing.is_empty(), "give these a row in every_key.txt: {missing:?}");
}

#[test]
fn every_key_holds_in_one_world_and_fails_in_another() {
    let (project, text) = (Project::default(), table("every_key.txt"));
    let mut expected = BTreeMap::new();
    for row in rows(&text) {
        let failed = format!("failed {}", row.failure);
        for (name, value, result) in [("holds", row.holds, "passed"), ("fails", row.fails, &failed)]
        {
            let written = format!("case = {{ {} }}", row.scenario.replace('@', value));
            let parsed: toml::Table = written.parse().unwrap_or_else(|error| panic!("{error}"));
            let mut scenario = parsed["case"].as_table().unwrap().clone();
            if written.contains("requests") || written.contains("note") {
                let mut world: toml::Table = WORLD.parse().unwrap();
                let own_steps = scenario["step"].as_array().unwrap().clone();
                world["step"].as_array_mut().unwrap().extend(own_steps);
                scenario.extend(world);
            }
            let name = format!("{}-{name}", row.key);
            project.file(format!("{name}.scenario.toml"), scenario.to_string());
            expected.insert(name, result.to_owned());
        }
    }
    let outcome = project.run(&["."]);
    assert_eq!(outcome.scenarios().len(), expected.len());
    let wrong = outcome.scenarios().iter().filter_map(|scenario| {
        let (name, result) = (scenario["name"].as_str().unwrap(), result_of(scenario));
        (result != expected[name]).then(|| format!("{name}: {result}\n{}\n", scenario["findings"]))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}
