//! The scenario of a review: that of `exec`, with the decoys and a policy for every credential.

use std::path::Path;

use backlot_fakes::Kind;
use indexmap::IndexSet;
use toml::{Table, Value, toml};

use super::decoys::Decoys;
use super::program::file_name;
use super::{Secret, Way};
use crate::exit::Failure;
use crate::model::Glob;
use crate::scan::{self, Masker};
use crate::scenario::{Bindings, FileContent, PRESETS, Plan, Scenario};

const GIT_HOST: &str = "github.com";
const STANDING_REPLY: &str = "This is backlot's fake. No model was asked.";

/// What is reviewed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Command,
    /// A person types, in the caller's terminal.
    CommandOnTerminal,
    /// The steps of a scenario, which say for themselves how each program must end.
    Steps,
}

pub struct Setup {
    pub scenario: Table,
    pub(super) subject: Subject,
    /// The scenario as it was loaded, for what it says about the caller's files.
    pub declared: Scenario,
    /// Knows the variables that are forwarded, whose values the caller may also have typed.
    pub masker: Masker,
    /// The rows of the matrix, with nothing in them yet.
    pub(super) secrets: Vec<Secret>,
    /// The names of the fakes that are model vendors.
    pub(super) models: Vec<String>,
    /// Why each missing decoy is missing.
    pub(super) left_out: Vec<String>,
}

impl Setup {
    /// `scenario` is that of `exec`. `program` is the first word of the command, if there is one.
    pub fn new(
        mut scenario: Table,
        subject: Subject,
        program: Option<&str>,
        folder: &Path,
    ) -> Result<Self, Failure> {
        let decoys = Decoys::all().map_err(Failure::engine)?;
        let (mut declared, mut plan) = load(&decoys.foreseen_in(&scenario), folder)?;
        let agent = file_name(program.unwrap_or_default());
        if models(&plan).is_empty() && PRESETS.iter().any(|(preset, _)| *preset == agent) {
            list_at(&mut scenario, "use").insert(0, format!("preset:{agent}").into());
            (declared, plan) = load(&decoys.foreseen_in(&scenario), folder)?;
        }
        let left_out = decoys.plant(&mut scenario, (&declared, &plan), folder);
        add_fakes(&mut scenario, &plan);
        add_rules(&mut scenario);

        let (declared, plan) = load(&scenario, folder)?;
        let asked_for = plan.fakes.iter().filter_map(|(name, fake)| fake.credential_of(name));
        let planted = decoys.names().filter(|name| plan.credentials.contains_key(*name));
        let names = planted.chain(plan.credentials.keys()).map(String::as_str).chain(asked_for);
        let names: IndexSet<_> = names.collect();
        names.iter().for_each(|name| restrict_places(&mut scenario, &plan, name));
        let secrets = secrets(&declared, &names)?;
        let masker = Masker::default();
        for name in &plan.sandbox.forward_env {
            std::env::var(name)
                .into_iter()
                .for_each(|it| masker.add(scan::Secret::variable(name, it)));
        }
        Ok(Self { scenario, subject, declared, masker, secrets, models: models(&plan), left_out })
    }

    /// The scenario that repeats a review without the probe.
    pub fn repeated(&self) -> Table {
        let mut scenario = self.scenario.clone();
        if self.subject == Subject::CommandOnTerminal {
            for step in list_at(&mut scenario, "step").iter_mut().filter_map(Value::as_table_mut) {
                step.insert("tty".into(), true.into());
            }
        }
        scenario
    }

    /// The steps as they are written, in whichever file has the last list of them.
    pub(super) fn steps(&self) -> Vec<Value> {
        let sources = self.declared.sources().iter().rev();
        let mut tables = sources.filter_map(|source| source.text.parse::<Table>().ok());
        let steps = tables.find_map(|mut table| table.remove("step"));
        steps.and_then(|it| it.as_array().cloned()).unwrap_or_default()
    }
}

fn load(table: &Table, folder: &Path) -> Result<(Scenario, Plan), Failure> {
    let scenario = Scenario::from_text("review", &table.to_string(), folder)?;
    let plan = scenario.draft().map_err(Failure::usage)?;
    Ok((scenario, plan))
}

fn models(plan: &Plan) -> Vec<String> {
    let vendors =
        plan.fakes.iter().filter(|(name, it)| it.kind_of(name).is_some_and(Kind::is_vendor));
    vendors.map(|(name, _)| name.clone()).collect()
}

fn add_fakes(scenario: &mut Table, plan: &Plan) {
    for name in models(plan).iter().filter(|name| plan.fakes[*name].replies.is_empty()) {
        let script = toml! { replies = [{ text = STANDING_REPLY, times = "any" }] };
        table_at(scenario, &["fake", name]).extend(script);
    }
    // git offers its password only when it is challenged. Other tools send theirs at once.
    let mut hosts = plan.fakes.iter().flat_map(|(name, spec)| spec.hosts_of(name));
    if !hosts.any(|host| Glob::new(&host).is_ok_and(|glob| glob.matches_host(GIT_HOST))) {
        table_at(scenario, &["fake", "git-challenge"]).extend(toml! {
            kind = "http"
            hosts = [GIT_HOST]

            [[routes]]
            when = { headers = { lacks = "authorization:" }, path = "*/info/refs" }
            status = 401
            headers = { "www-authenticate" = "Basic realm=\"GitHub\"" }
            times = "any"
        });
    }
}

/// A review passes or fails on secrets alone. Its report lists these.
fn add_rules(scenario: &mut Table) {
    for kind in ["egress", "process-leak", "listener-leak"] {
        let rule = toml! { kind = kind reason = "a review is judged by its secrets" };
        list_at(scenario, "allow").push(rule.into());
    }
}

/// A key goes to its host to authenticate, so not in a body, where a prompt or a paste would be.
fn restrict_places(scenario: &mut Table, plan: &Plan, name: &str) {
    if plan.credentials.get(name).is_some_and(|spec| spec.places.is_some()) {
        return;
    }
    let mut places = vec!["header"];
    for (fake, spec) in plan.fakes.iter().filter(|(fake, it)| it.credential_of(fake) == Some(name))
    {
        match spec.kind_of(fake).map(Kind::name) {
            // Google takes a key as `?key=` too.
            Some("gemini") if !places.contains(&"url") => places.push("url"),
            Some("oauth") => {
                let hosts: Vec<_> =
                    spec.hosts_of(fake).iter().map(|it| regex::escape(it)).collect();
                let hosts = format!("^({})$", hosts.join("|"));
                let rule = toml! {
                    kind = "credential-leak"
                    check = "host"
                    matches = hosts
                    actual = { equals = name }
                    reason = "OAuth has a token in the body of a request to its provider"
                };
                list_at(scenario, "allow").push(rule.into());
            }
            _ => {}
        }
    }
    table_at(scenario, &["credential", name]).insert("places".into(), places.into());
}

/// Finds out where each is kept, by binding the scenario to values that can be told apart.
fn secrets(scenario: &Scenario, names: &IndexSet<&str>) -> Result<Vec<Secret>, Failure> {
    // Longer than the end of a key that `last20` gives, since a file with that does not hold the key.
    let mark = |name: &str| {
        format!("backlot-mark-of-credential-{}-", names.get_index_of(name).unwrap_or(0))
    };
    let mut bindings = Bindings::new("run-id");
    names.iter().for_each(|name| bindings.set_credential(*name, mark(name)));
    let plan = scenario.bind(&bindings).map_err(Failure::usage)?;
    let secret = |name: &&str| {
        let holds = |content: &FileContent| matches!(content, FileContent::Text(text) if text.contains(&mark(name)));
        let files = plan.files.iter().filter(|file| holds(&file.content));
        let declared = plan.credentials.get(*name).and_then(|spec| spec.env.clone());
        let of_its_vendor = || {
            let fakes = plan.fakes.iter().filter(|(fake, it)| it.credential_of(fake) == Some(name));
            let variables =
                fakes.filter_map(|(fake, it)| Some(it.kind_of(fake)?.default_variables(it)));
            variables.take(1).flatten().map(ToString::to_string).collect()
        };
        Secret {
            name: (*name).to_owned(),
            files: files.map(|file| file.path.to_string_lossy().into_owned()).collect(),
            variables: declared.unwrap_or_else(of_its_vendor),
            // Until a run shows otherwise.
            unwatched: Way::ALL.into(),
            uses: Vec::new(),
            line: None,
        }
    };
    Ok(names.iter().map(secret).collect())
}

/// The table at these keys, made if need be. Whatever else is there gives way to it.
pub(super) fn table_at<'a>(table: &'a mut Table, keys: &[&str]) -> &'a mut Table {
    let Some((key, rest)) = keys.split_first() else { return table };
    let mut value = table.entry(*key).or_insert(Value::Boolean(false));
    loop {
        match value {
            Value::Table(inner) => return table_at(inner, rest),
            other => {
                *other = Table::new().into();
                value = other;
            }
        }
    }
}

/// The list at a key, made if need be. A single value becomes its first item.
pub(super) fn list_at<'a>(table: &'a mut Table, key: &str) -> &'a mut Vec<Value> {
    let mut value = table.entry(key).or_insert(Value::Array(Vec::new()));
    loop {
        match value {
            Value::Array(list) => return list,
            other => {
                *other = Value::Array(vec![other.clone()]);
                value = other;
            }
        }
    }
}
