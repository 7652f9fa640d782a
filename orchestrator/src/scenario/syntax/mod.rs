//! The keys of a scenario as they are written, and their lowering to a [`Plan`].
//!
//! The comments on the fields are what editors show, through the JSON Schema.

mod clock;
mod credential;
mod fault;
mod hints;
mod sandbox;
mod schema;
mod service;
mod step;
mod values;

use std::collections::BTreeMap;
use std::time::Duration;

use backlot_fakes::{FakeSpec, Span as Time};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub use schema::json_schema;
pub(super) use service::list_as_steps;
pub(super) use step::{VERBS, mark_new_output};

use clock::ClockKeys;
use credential::CredentialKeys;
use fault::FaultKeys;
use sandbox::{FileKeys, SandboxKeys};
use step::StepKeys;
use values::{Argument, Either, OneOrMany, SandboxPath, Variable, Word};

use super::problem::{Flaw, one_of};
use super::tree::Node;
use super::{Plan, Requires};
use crate::model::Rule;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// One run of a program in a throwaway sandbox whose whole internet is fake.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "backlot scenario")]
struct ScenarioKeys {
    /// What the scenario shows, in a sentence.
    description: Option<String>,
    /// Words that `--tag` selects by.
    tags: Vec<String>,
    /// Bounds the whole scenario. Default: 60s.
    timeout: Option<Time>,
    /// Files to copy out of the sandbox, with credentials masked.
    evidence: Vec<SandboxPath>,
    /// Files and presets (`preset:NAME`) to merge in first.
    #[serde(rename = "use")]
    #[schemars(with = "OneOrMany<String>")]
    _use: IgnoredAny,
    /// Lists of values. There is one scenario for each combination.
    #[serde(rename = "matrix")]
    #[schemars(with = "BTreeMap<String, Vec<serde_json::Value>>")]
    _matrix: IgnoredAny,
    requires: Requires,
    sandbox: SandboxKeys,
    clock: Option<ClockKeys>,
    /// The environment of every step. Nothing else of the caller's is passed.
    #[schemars(with = "BTreeMap<String, Word>")]
    env: Environment,
    /// Files to make before the first step: a path, and its text or a table.
    #[schemars(with = "BTreeMap<String, Either<String, FileKeys>>")]
    files: IndexMap<String, Either<String, FileKeys>>,
    /// Adjusts the credential of a fake, or adds another.
    #[schemars(with = "BTreeMap<String, CredentialKeys>")]
    credential: IndexMap<String, CredentialKeys>,
    /// Fake services and executables, by name.
    #[schemars(with = "BTreeMap<String, FakeSpec>")]
    fake: IndexMap<String, FakeSpec>,
    /// Things to break, by name.
    #[schemars(with = "BTreeMap<String, FaultKeys>")]
    fault: IndexMap<String, FaultKeys>,
    /// Programs that start before the steps and stop after them, by name.
    #[serde(rename = "service")]
    #[schemars(with = "BTreeMap<String, StepKeys>")]
    _service: IgnoredAny,
    /// What to do and to check, in order. Each has one verb.
    step: Vec<StepKeys>,
    /// Findings that may happen. They are still shown.
    allow: Vec<Rule>,
    /// Pinned bugs: findings that must happen.
    known: Vec<Rule>,
}

type Environment = IndexMap<Variable, Argument>;

/// `root` has been substituted, its host paths are absolute, and its services are listed as steps.
pub(super) fn lower(root: &Node) -> Result<Plan, Flaw> {
    let keys = ScenarioKeys::deserialize(root).map_err(|flaw| hints::improve(flaw, root))?;
    let services = root.get("service").map_or(0, |services| services.entries().count());
    let steps = step::lower_all(keys.step, root.nearest(&["step"]), services)?;
    let faults = keys.fault.into_iter().map(|(name, keys)| {
        let written = root.nearest(&["fault", &name]);
        keys.lower(name, written, &steps)
    });
    let files = keys
        .files
        .into_iter()
        .map(|(path, keys)| sandbox::lower_file(&path, keys, root.nearest(&["files", &path])));
    let credentials = keys.credential.into_iter().map(|(name, keys)| {
        let spec = keys.lower(root.nearest(&["credential", &name]))?;
        Ok::<_, Flaw>((name, spec))
    });
    Ok(Plan {
        description: keys.description,
        tags: keys.tags,
        timeout: timeout(keys.timeout, root)?.unwrap_or(DEFAULT_TIMEOUT),
        evidence: keys.evidence.into_iter().map(|path| path.0).collect(),
        requires: keys.requires,
        sandbox: keys.sandbox.lower(root.nearest(&["sandbox"]))?,
        clock: keys.clock.map(|keys| keys.lower(root.nearest(&["clock"]))).transpose()?,
        env: environment(keys.env),
        files: files.collect::<Result<_, _>>()?,
        credentials: credentials.collect::<Result<_, _>>()?,
        fakes: keys.fake,
        faults: faults.collect::<Result<_, _>>()?,
        steps,
        services,
        allow: keys.allow.into_iter().map(Rule::with_caseless_hosts).collect(),
        known: keys.known.into_iter().map(Rule::with_caseless_hosts).collect(),
    })
}

fn environment(written: Environment) -> IndexMap<String, String> {
    written.into_iter().map(|(name, value)| (name.0, value.0)).collect()
}

fn variables(written: Vec<Variable>) -> Vec<String> {
    written.into_iter().map(|name| name.0).collect()
}

fn timeout(time: Option<Time>, table: &Node) -> Result<Option<Duration>, Flaw> {
    let is_zero = time.is_some_and(|time| time.0.is_zero());
    table.refuse("timeout", is_zero, "a timeout must be above zero")?;
    Ok(time.map(|time| time.0))
}

/// Checks on a table as it was written, which point at the key that is wrong.
impl Node {
    fn refuse(&self, key: &str, is_wrong: bool, message: &str) -> Result<(), Flaw> {
        match is_wrong {
            true => Err(Flaw::new(message).at(self.nearest(&[key]).whole_span())),
            false => Ok(()),
        }
    }

    /// The one of `keys` that the table has. `what` is the table, such as "a step".
    fn only_one_of<'k>(&self, keys: &[&'k str], what: &str) -> Result<&'k str, Flaw> {
        let mut found = self
            .entries()
            .filter_map(|(key, node)| Some((*keys.iter().find(|known| **known == key)?, node)));
        match (found.next(), found.next()) {
            (Some((key, _)), None) => Ok(key),
            (Some((first, _)), Some((second, node))) => {
                Err(Flaw::new(format!("{what} has either `{first}` or `{second}`, not both"))
                    .at(node.key))
            }
            (None, _) => {
                Err(self.flaw(format!("{what} needs one of {}", one_of(keys.iter().copied()))))
            }
        }
    }

    /// Refuses each key that is in none of the lists. `what` is what decides, such as a verb.
    fn only_keys(&self, what: &str, common: &[&str], own: &[&[&str]]) -> Result<(), Flaw> {
        let own = own.concat();
        let fits = |key: &&str| common.contains(key) || own.contains(key);
        let Some((key, node)) = self.entries().find(|(key, _)| !fits(key)) else {
            return Ok(());
        };
        let help = match own.is_empty() {
            true => format!("`{what}` takes no keys of its own"),
            false => format!("`{what}` takes {}", one_of(own)),
        };
        Err(Flaw::new(format!("`{key}` does not go with `{what}`")).help(help).at(node.key))
    }

    /// The value of a key that `what` cannot do without.
    fn needed<T>(&self, value: Option<T>, key: &str, what: &str) -> Result<T, Flaw> {
        value.ok_or_else(|| self.flaw(format!("`{what}` needs `{key}`")))
    }
}
