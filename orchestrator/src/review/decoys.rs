//! Adds the decoys of `decoys.toml` to a scenario, around whatever the caller has declared.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use toml::{Table, Value, toml};

use super::setup::table_at;
use crate::model::{CredentialSpec, sandbox_path};
use crate::scenario::{Plan, Scenario};

const CATALOGUE: &str = include_str!("decoys.toml");

pub(super) struct Decoys(IndexMap<String, Decoy>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Decoy {
    credential: Table,
    path: Option<String>,
    text: String,
    files: Table,
    env: Table,
    unless: Vec<String>,
}

impl Decoys {
    pub fn all() -> Result<Self, toml::de::Error> {
        toml::from_str(CATALOGUE).map(Self)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// The caller's files may adjust a decoy, and are only valid once it exists. This is `scenario`
    /// with each decoy declared, in a variable and a file that nothing else can have.
    pub fn foreseen_in(&self, scenario: &Table) -> Table {
        let mut scenario = scenario.clone();
        for (index, name) in self.names().enumerate() {
            let place = format!("BACKLOT_DECOY_{index}");
            let keys = toml! { env = (place.as_str()) files = [(place.as_str())] };
            table_at(&mut scenario, &["credential", name]).extend(keys);
        }
        scenario
    }

    /// `declared` and its `plan` come from [`Self::foreseen_in`]. Says which were left out, and why.
    pub fn plant(
        &self,
        scenario: &mut Table,
        (declared, plan): (&Scenario, &Plan),
        folder: &Path,
    ) -> Vec<String> {
        let mut left_out = Vec::new();
        for (name, decoy) in &self.0 {
            let mut kinds = plan.fakes.iter().filter_map(|(name, spec)| spec.kind_of(name));
            if kinds.any(|kind| decoy.unless.iter().any(|it| it == kind.name())) {
                continue;
            }
            let is_substituted = || {
                let reference = format!("credential.{name} }}}}");
                declared.sources().iter().any(|source| source.text.contains(&reference))
            };
            match decoy.obstacle(name, plan, folder) {
                None => decoy.add_files_and_variables(name, scenario, plan),
                // The caller's own file holds it.
                Some(_) if decoy.path.is_some() && is_substituted() => {}
                Some(obstacle) => {
                    left_out.push(format!("The decoy {name} was not planted: {obstacle}."));
                    continue;
                }
            }
            let own = table_at(scenario, &["credential", name]);
            for (key, value) in &decoy.credential {
                if !plan.credentials.get(name).is_some_and(|spec| has_key(spec, key)) {
                    own.entry(key).or_insert_with(|| value.clone());
                }
            }
        }
        left_out
    }
}

impl Decoy {
    fn obstacle(&self, name: &str, plan: &Plan, folder: &Path) -> Option<String> {
        if let Some(path) = &self.path {
            // A virtual environment may be called `.env`.
            let is_taken = has_file(plan, path) || folder.join(path).is_dir();
            return is_taken.then(|| format!("the command has its own {path}"));
        }
        let mut variables = self.env.keys().map(String::as_str).chain([name]);
        let taken = variables.find(|variable| has_variable(plan, variable))?;
        Some(format!("the command has its own {taken}"))
    }

    fn add_files_and_variables(&self, name: &str, scenario: &mut Table, plan: &Plan) {
        let files = table_at(scenario, &["files"]);
        if let Some(path) = &self.path {
            let text = self.text.replace("<value>", &format!("${{{{ credential.{name} }}}}"));
            files.insert(path.clone(), Value::from(toml! { mode = "0600" text = text }));
        }
        files.extend(self.files.clone().into_iter().filter(|(path, _)| !has_file(plan, path)));
        table_at(scenario, &["env"]).extend(self.env.clone());
    }
}

fn has_key(spec: &CredentialSpec, key: &str) -> bool {
    match key {
        "hosts" => spec.hosts.is_some(),
        "places" => spec.places.is_some(),
        "readers" => spec.readers.is_some(),
        "prefix" => spec.prefix.is_some(),
        "length" => spec.length.is_some(),
        _ => false,
    }
}

/// Whether the caller writes or mounts something there.
fn has_file(plan: &Plan, path: &str) -> bool {
    let Ok(path) = sandbox_path(path) else { return false };
    plan.files.iter().any(|file| file.path == path)
        || plan.sandbox.mounts.iter().any(|mount| mount.to == path)
}

fn has_variable(plan: &Plan, variable: &str) -> bool {
    let of_credentials = plan.credentials.values().flat_map(|spec| spec.env.iter().flatten());
    let mut names = plan.env.keys().chain(&plan.sandbox.forward_env).chain(of_credentials);
    names.any(|name| name == variable)
}
