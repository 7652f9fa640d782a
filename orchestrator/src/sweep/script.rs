//! Edits a scenario as TOML, so that what a sweep runs is what it can hand back as a file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::{Table, Value};

use crate::model::spoken;
use crate::scenario::{Problems, Scenario};

/// The keys of a step that name another step.
const STEP_REFERENCES: [&str; 5] = ["until", "send", "wait", "stop", "during"];

#[derive(Clone)]
pub struct Script {
    /// Where its relative host paths start.
    folder: PathBuf,
    rest: Table,
    steps: Vec<Step>,
}

#[derive(Clone)]
pub struct Step {
    /// What the original called it. Without a `name` that is its number, which edits can change.
    pub known_as: String,
    pub keys: Table,
}

impl Step {
    /// One that the original does not have.
    pub fn added(keys: Table) -> Self {
        let name = keys.get("name").and_then(Value::as_str).unwrap_or_default();
        Self { known_as: name.to_owned(), keys }
    }

    pub fn is_invariant(&self) -> bool {
        self.keys.get("always").and_then(Value::as_bool) == Some(true)
    }
}

impl Script {
    pub fn new(mut table: Table, folder: &Path) -> Self {
        let written = table.remove("step");
        let written =
            written.iter().filter_map(Value::as_array).flatten().filter_map(Value::as_table);
        let steps = written
            .enumerate()
            .map(|(index, keys)| Step { known_as: name(index, keys), keys: keys.clone() });
        Self { folder: folder.to_owned(), steps: steps.collect(), rest: table }
    }

    /// The names of the services, which come before the steps in a plan and in its results.
    pub fn services(&self) -> impl Iterator<Item = &str> {
        let services = self.rest.get("service").and_then(Value::as_table);
        services.into_iter().flat_map(|services| services.keys().map(String::as_str))
    }

    /// What the original called each service and step.
    pub fn original_names(&self) -> impl Iterator<Item = &str> {
        self.services().chain(self.steps.iter().map(|step| step.known_as.as_str()))
    }

    pub fn steps(&mut self) -> &mut Vec<Step> {
        &mut self.steps
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.rest.insert(key.to_owned(), value.into());
    }

    pub fn set_timeout(&mut self, timeout: Duration) {
        self.set("timeout", spoken(timeout.max(Duration::from_millis(1))));
    }

    pub fn has(&self, key: &str) -> bool {
        self.rest.contains_key(key)
    }

    /// What the `[clock]` table says about skipping.
    pub fn skips_time(&self) -> Option<bool> {
        self.rest.get("clock")?.get("skip")?.as_bool()
    }

    pub fn set_clock(&mut self, key: &str, value: impl Into<Value>) {
        if let Some(clock) = section(&mut self.rest, "clock") {
            clock.insert(key.to_owned(), value.into());
        }
    }

    /// The faults that a sweep has added, and what they need, as settings for `use`.
    pub fn faults_alone(&self, names: &[&str]) -> String {
        let mut table = self.rest.clone();
        table.retain(|key, _| ["description", "clock", "fault"].contains(&key));
        if let Some(faults) = section(&mut table, "fault") {
            faults.retain(|name, _| names.contains(&name));
        }
        super::layout::text(&table)
    }

    pub fn copy_timeout(&mut self, from: &Self) {
        match from.rest.get("timeout") {
            Some(timeout) => self.set("timeout", timeout.clone()),
            None => _ = self.rest.remove("timeout"),
        }
    }

    pub fn set_grace(&mut self, grace: Duration) {
        if let Some(sandbox) = section(&mut self.rest, "sandbox") {
            sandbox.insert("grace".into(), spoken(grace).into());
        }
    }

    pub fn watch_every_file(&mut self) {
        if let Some(sandbox) = section(&mut self.rest, "sandbox") {
            sandbox.insert("watch".into(), vec!["/**"].into());
        }
    }

    /// `wanted`, or a longer name if a fault has that one.
    pub fn unused_fault_name(&self, wanted: &str) -> String {
        match self.rest.get("fault").and_then(|faults| faults.get(wanted)) {
            Some(_) => self.unused_fault_name(&format!("{wanted}-again")),
            None => wanted.to_owned(),
        }
    }

    pub fn add_fault(&mut self, name: &str, keys: Table) {
        if let Some(faults) = section(&mut self.rest, "fault") {
            faults.insert(name.to_owned(), keys.into());
        }
    }

    pub fn allow(&mut self, rule: Table) {
        if let Value::Array(rules) = self.rest.entry("allow").or_insert(Value::Array(Vec::new())) {
            rules.push(rule.into());
        }
    }

    pub fn load(&self, name: &str) -> Result<Scenario, Problems> {
        Scenario::from_text(name, &self.text(), &self.folder)
    }

    pub fn text(&self) -> String {
        let names = self
            .steps
            .iter()
            .enumerate()
            .map(|(index, step)| (step.known_as.as_str(), name(index, &step.keys)));
        let services = self.services().map(|name| (name, name.to_owned()));
        let names: HashMap<_, _> = names.chain(services).collect();
        // False if the table names a step that is gone.
        let follow = |table: &mut Table, key: &str| match table.get_mut(key) {
            Some(Value::String(step)) => {
                names.get(step.as_str()).map(|name| step.clone_from(name)).is_some()
            }
            _ => true,
        };
        let follow_step =
            |value: &mut Value| value.as_table_mut().is_none_or(|table| follow(table, "step"));

        let mut table = self.rest.clone();
        if let Some(Value::Table(faults)) = table.get_mut("fault") {
            faults.retain(|_, fault| follow_step(fault));
        }
        let mut steps: Vec<_> = self.steps.iter().map(|step| step.keys.clone()).collect();
        steps.retain_mut(|step| STEP_REFERENCES.iter().all(|key| follow(step, key)));
        table.insert("step".into(), steps.into());
        for key in ["allow", "known"] {
            if let Some(Value::Array(mut rules)) = table.remove(key) {
                rules.retain_mut(follow_step);
                table.extend((!rules.is_empty()).then(|| (key.to_owned(), rules.into())));
            }
        }
        super::layout::text(&table)
    }
}

fn name(index: usize, keys: &Table) -> String {
    keys.get("name")
        .and_then(Value::as_str)
        .map_or_else(|| format!("#{}", index + 1), str::to_owned)
}

fn section<'a>(table: &'a mut Table, key: &str) -> Option<&'a mut Table> {
    table.entry(key).or_insert(Table::new().into()).as_table_mut()
}
