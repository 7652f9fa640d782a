//! Tables of a scenario that come as JSON, while its sandbox runs.
//!
//! They are written out as TOML and take the way of a file, so they get its checks and messages.

use std::path::Path;
use std::sync::Arc;

use backlot_fakes::{FakeSpec, Reply};
use indexmap::IndexMap;
use serde_json::{Map, Value as Json};

use super::load::host_path::for_each_host_value;
use super::load::workspace::start_paths_at;
use super::problem::Flaw;
use super::template::{Filler, RuntimeValue, Usage};
use super::tree::{self, Node, Span, Table, Value};
use super::validate::Review;
use super::{Bindings, Plan, syntax};
use crate::model::{Effect, Fault, Step, Verb};

/// Below these keys stands the user's own JSON, in which null is a value.
const HOLD_JSON: [&str; 8] =
    ["json", "args", "params", "result", "rows", "equals", "schema", "input_schema"];

/// A mistake, and the keys and indices that lead to it.
#[derive(Debug)]
pub struct Misfit {
    pub path: Vec<String>,
    pub message: String,
}

/// What an addition may refer to.
#[derive(Default)]
pub struct Surroundings {
    pub fakes: IndexMap<String, FakeSpec>,
    pub faults: Vec<Fault>,
    pub credentials: Vec<String>,
    /// Those of the same scope, so far.
    pub steps: Vec<Step>,
    pub is_traced: bool,
}

pub struct Addition {
    tree: Node,
    /// Where host paths start. Without it there may be none.
    folder: Option<Arc<Path>>,
    /// Where relative paths in the sandbox start, if not at `/workspace`.
    workspace: Option<Arc<Path>>,
}

/// The same table in TOML. A key whose value is null is left out, except in JSON that is to be sent
/// or matched. There null becomes `nan`, which JSON lacks and which is read back as null.
pub fn table_from_json(table: Map<String, Json>) -> toml::Table {
    convert_table(table, false)
}

fn convert_table(table: Map<String, Json>, keeps_null: bool) -> toml::Table {
    let entries = table.into_iter().filter(|(_, value)| keeps_null || !value.is_null());
    let convert_entry = |(key, value): (String, Json)| {
        let value = convert(value, keeps_null || HOLD_JSON.contains(&key.as_str()));
        (key, value)
    };
    entries.map(convert_entry).collect()
}

fn convert(value: Json, keeps_null: bool) -> toml::Value {
    match value {
        Json::Null => f64::NAN.into(),
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or(f64::NAN).into(), Into::into)
        }
        Json::String(text) => text.into(),
        Json::Array(items) => {
            toml::Value::Array(items.into_iter().map(|it| convert(it, keeps_null)).collect())
        }
        Json::Object(table) => convert_table(table, keeps_null).into(),
    }
}

impl Addition {
    pub fn new(tables: Map<String, Json>, folder: Option<&Path>) -> Result<Self, Misfit> {
        let tree = tree::parse(&table_from_json(tables).to_string(), 0);
        let tree = tree.map_err(|flaw| Misfit { path: Vec::new(), message: flaw.message })?;
        Ok(Self { tree, folder: folder.map(Arc::from), workspace: None })
    }

    /// Has its relative paths in the sandbox start at `folder`, and its commands too.
    pub fn with_workspace(self, folder: &Path) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// Validates it, with placeholders for the credentials that it brings.
    pub fn draft(&self, around: Surroundings, bindings: &Bindings) -> Result<Plan, Misfit> {
        self.located(|| {
            let (tree, usages) = self.fill(&bindings.without_credentials())?;
            let plan = syntax::lower(&tree)?;
            review(plan.clone(), &tree, usages, around)?;
            Ok(plan)
        })
    }

    pub fn bind(&self, bindings: &Bindings) -> Result<Plan, Misfit> {
        self.located(|| syntax::lower(&self.fill(bindings)?.0))
    }

    /// The replies of its one fake, which must fit the fake of that name in `around`.
    pub fn replies(
        &self,
        fake: &str,
        around: Surroundings,
        bindings: &Bindings,
    ) -> Result<Vec<Reply>, Misfit> {
        self.located(|| {
            let (tree, usages) = self.fill(bindings)?;
            let mut plan = syntax::lower(&tree)?;
            let replies = plan.fakes.shift_remove(fake).map(|it| it.replies).unwrap_or_default();
            let declared = around.fakes.get(fake).cloned().unwrap_or_default();
            plan.fakes.insert(fake.to_owned(), FakeSpec { replies: replies.clone(), ..declared });
            review(plan, &tree, usages, around)?;
            Ok(replies)
        })
    }

    /// Its one step, as the next after those in `around`.
    pub fn step(&self, around: Surroundings, bindings: &Bindings) -> Result<Step, Misfit> {
        let lowered = self.located(|| {
            let (mut tree, usages) = self.fill(bindings)?;
            let mut plan = syntax::lower(&tree)?;
            let written = tree.nearest(&["step", "0"]).clone();
            let step = plan.steps.first_mut().ok_or_else(|| Flaw::new("there is no step"))?;
            step.index = around.steps.len();
            if written.get("name").is_none() {
                step.name = format!("#{}", step.index + 1);
            }
            // A file shows whether a later step sends to it. Here only `stdin` can say that none will.
            if let Verb::Start { keep_stdin_open, .. } = &mut step.verb {
                *keep_stdin_open = written.get("stdin").is_none();
            }
            syntax::mark_new_output(&mut step.verb, &around.steps);
            let step = step.clone();
            // The checks look a step up by its index.
            for steps in tree.select_mut(&["step"]) {
                steps.value =
                    Value::Table(Table::from([(step.index.to_string(), written.clone())]));
            }
            review(plan, &tree, usages, around)?;
            Ok(step)
        });
        lowered.map_err(|mut misfit| {
            // The client sent no list.
            if misfit.path.len() > 1 {
                misfit.path.remove(1);
            }
            misfit
        })
    }

    fn fill(&self, bindings: &Bindings) -> Result<(Node, Vec<Usage>), Flaw> {
        let (mut tree, no_matrix) = (self.tree.clone(), Table::new());
        let mut filler = Filler::new(&no_matrix, Some(bindings));
        filler.fill_scenario(&mut tree)?;
        for_each_host_value(&mut tree, |node, kind| match &self.folder {
            Some(folder) => kind.make_absolute(node, folder, std::env::home_dir().as_deref()),
            None => Err(node
                .flaw("a file of the host cannot be reached from here")
                .help("declare this in the sandbox's settings")),
        })?;
        if let Some(folder) = &self.workspace {
            start_paths_at(folder, &mut tree);
        }
        let mut usages = filler.usages;
        for usage in usages.extract_if(.., |usage| matches!(usage.value, RuntimeValue::Var(_))) {
            if let RuntimeValue::Var(name) = &usage.value
                && !bindings.var_names().any(|captured| captured == name)
            {
                return Err(Flaw::unknown("var", name, bindings.var_names()).at(usage.span));
            }
        }
        Ok((tree, usages))
    }

    fn located<T>(&self, work: impl FnOnce() -> Result<T, Flaw>) -> Result<T, Misfit> {
        work().map_err(|Flaw { message, help, span, .. }| Misfit {
            path: span.and_then(|span| path_to(&self.tree, span)).unwrap_or_default(),
            message: help.into_iter().fold(message, |message, help| format!("{message}; {help}")),
        })
    }
}

/// Checks `plan` as if all that is around it were written in the same file.
fn review(
    mut plan: Plan,
    tree: &Node,
    mut usages: Vec<Usage>,
    around: Surroundings,
) -> Result<(), Flaw> {
    let Surroundings { mut fakes, faults, credentials, mut steps, is_traced } = around;
    usages.retain(
        |it| !matches!(&it.value, RuntimeValue::Credential(name) if credentials.contains(name)),
    );
    // The new ones come last, so that a clash is pointed out at them.
    fakes.retain(|name, _| !plan.fakes.contains_key(name));
    fakes.append(&mut plan.fakes);
    steps.append(&mut plan.steps);
    (plan.fakes, plan.steps, plan.sandbox.trace) = (fakes, steps, is_traced);
    let is_in_reach = |fault: &Fault| match &fault.effect {
        Effect::Signal(signal) => plan.step(&signal.step).is_some(),
        _ => true,
    };
    let faults: Vec<_> = faults.into_iter().filter(is_in_reach).collect();
    plan.faults.extend(faults);
    Review { plan: &plan, tree }.added(&usages)
}

/// The way to the innermost value at `span`.
fn path_to(node: &Node, span: Span) -> Option<Vec<String>> {
    let entries = node.entries().map(|(key, child)| (key.to_owned(), child));
    let items = node.items().iter().enumerate().map(|(index, child)| (index.to_string(), child));
    let below = entries
        .chain(items)
        .find_map(|(key, child)| path_to(child, span).map(|rest| [vec![key], rest].concat()));
    below.or_else(|| [node.span, node.key, node.whole_span()].contains(&span).then(Vec::new))
}
