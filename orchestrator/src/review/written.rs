//! The scenario files that repeat a review.

use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::{Table, Value};

use super::Review;
use crate::scenario::{SUFFIX, literal};

const HEADER: &str = "\
# Written by `backlot review`. Every secret here is made up anew for each run, and the scenario fails
# if one is exposed. To accept a use, widen that credential's table or add an [[allow]] entry.
";

/// The keys that hold paths on the host. `*` is each entry or item.
const HOST_PATHS: [&[&str]; 5] = [
    &["use", "*"],
    &["sandbox", "mounts", "*", "from"],
    &["sandbox", "programs", "*"],
    &["files", "*", "from"],
    &["fake", "*", "openapi"],
];

pub struct Written {
    pub file_name: String,
    scenario: Table,
}

impl Written {
    pub fn new(name: &str, scenario: Table, timeout: Option<Duration>) -> Self {
        let seconds = timeout.map(|it| format!("{}s", it.as_secs_f64().ceil()));
        let mut whole = Table::from_iter(seconds.map(|it| ("timeout".to_owned(), it.into())));
        whole.extend(scenario.into_iter().filter(|(key, _)| key != "timeout"));
        Self { file_name: format!("{name}{SUFFIX}"), scenario: whole }
    }

    /// The text for a file in `destination`. Its host paths still lead to `folder`, where the review
    /// ran, and are relative if they can be, so that it works in another checkout.
    pub fn text(&self, destination: &Path, folder: &Path) -> String {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let way_back = match real(destination).strip_prefix(real(folder)) {
            Ok(below) => below.iter().map(|_| "..").collect(),
            Err(_) => PathBuf::from(literal(&folder.to_string_lossy())),
        };
        let mut scenario = Value::from(self.scenario.clone());
        for keys in HOST_PATHS {
            each_text(&mut scenario, keys, &|text| {
                let is_a_name = keys.contains(&"programs") && !text.contains('/');
                let stays = is_a_name || text.starts_with("preset:") || text.starts_with('~');
                if !stays && !way_back.as_os_str().is_empty() {
                    let path = way_back.join(&*text).components().collect::<PathBuf>();
                    *text = path.to_string_lossy().into_owned();
                }
            });
        }
        let mut scenario = scenario.as_table().cloned().unwrap_or_default();
        scenario.retain(|_, value| !is_empty(value));
        format!("{HEADER}{scenario}")
    }
}

impl Review {
    /// Notes a file that was written, with this text.
    pub fn add_scenario(&mut self, path: &Path, text: &str) {
        if self.scenarios.is_empty() {
            for secret in &mut self.secrets {
                let heading = format!("[credential.{}]", secret.name);
                secret.line = text.lines().position(|line| line == heading).map(|index| index + 1);
            }
        }
        self.scenarios.push(path.to_string_lossy().into_owned());
    }
}

fn is_empty(value: &Value) -> bool {
    value.as_table().is_some_and(Table::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

fn each_text(value: &mut Value, keys: &[&str], change: &impl Fn(&mut String)) {
    match (value, keys) {
        (Value::String(text), []) => change(text),
        (Value::Array(items), ["*", rest @ ..]) => {
            items.iter_mut().for_each(|item| each_text(item, rest, change));
        }
        (Value::Table(table), [key, rest @ ..]) => {
            let chosen = table.iter_mut().filter(|(name, _)| *key == "*" || name == key);
            chosen.for_each(|(_, value)| each_text(value, rest, change));
        }
        _ => {}
    }
}
