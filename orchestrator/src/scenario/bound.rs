//! A scenario whose runtime values are being filled in, as its steps capture them.
//!
//! A capture lowers only an excerpt of the scenario: the parts that use its `var`.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::loaded::Filled;
use super::problem::Flaw;
use super::template::{LARGEST_EXPANSION, RuntimeValue, has_references};
use super::tree::{Node, Table, Value};
use super::{Bindings, Plan, Problem, Scenario, load, syntax};
use crate::model::{Step, Verb};

pub struct Bound {
    scenario: Arc<Scenario>,
    bindings: Bindings,
    plan: Plan,
    /// With nothing substituted.
    written: Node,
    matrix: Table,
    uses: HashMap<String, Uses>,
    /// No less than the bytes of all substituted text, whose limit is on the whole scenario.
    expansion: usize,
}

/// What a new `var` changed in the plan.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Changed {
    /// The indices of the steps that were lowered again.
    pub steps: Vec<usize>,
    /// The fakes whose replies or routes have new text.
    pub fakes: Vec<String>,
    /// `allow` or `known`.
    pub rules: bool,
    pub evidence: bool,
}

/// Where one `var` is used.
#[derive(Default)]
struct Uses {
    count: usize,
    /// Positions in `[[step]]`, which leave the services out.
    steps: BTreeSet<usize>,
    fakes: BTreeSet<String>,
    rules: bool,
    evidence: bool,
    /// The matrix gives a list or a name on the way to a use, so no excerpt can be cut for it.
    needs_the_whole: bool,
}

impl Bound {
    pub fn new(scenario: Arc<Scenario>, bindings: Bindings) -> Result<Self, Problem> {
        let trace = |flaw: Flaw| flaw.trace(scenario.sources());
        let written = load::merge(scenario.sources()).map_err(trace)?;
        let matrix = scenario.chosen(&written);
        let Filled { tree, usages, expansion } =
            scenario.fill(&written, &matrix, &bindings).map_err(trace)?;
        let plan = syntax::lower(&tree).map_err(trace)?;
        let mut uses = HashMap::<_, Uses>::new();
        for usage in usages {
            if let RuntimeValue::Var(name) = usage.value {
                uses.entry(name).or_default().add(&usage.path, &written);
            }
        }
        Ok(Self { scenario, bindings, plan, written, matrix, uses, expansion })
    }

    /// With the variables that have been captured so far. Take a step to run from [`Self::step`].
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn bindings(&self) -> &Bindings {
        &self.bindings
    }

    /// Which output is new to an `until` depends on the text of earlier steps, and so on their
    /// variables. That is worked out here, once for each step, and not at every capture.
    pub fn step(&self, index: usize) -> Option<Step> {
        let mut step = self.plan.steps.get(index)?.clone();
        syntax::mark_new_output(&mut step.verb, self.plan.steps.get(..index)?);
        Some(step)
    }

    /// A value that does not fit where it is used changes nothing.
    pub fn set_var(&mut self, name: &str, value: &str) -> Result<Changed, Problem> {
        let earlier = self.bindings.replace_var(name, Some(value.to_owned()));
        if earlier.as_deref() == Some(value) {
            return Ok(Changed::default());
        }
        let changed = self.redo_uses(name, value.len()).map_or_else(|| self.redo_the_whole(), Ok);
        if changed.is_err() {
            self.bindings.replace_var(name, earlier);
        }
        changed
    }

    /// Changes nothing and gives `None` where only the whole scenario can tell, as for a mistake.
    fn redo_uses(&mut self, name: &str, length: usize) -> Option<Changed> {
        let Some(uses) = self.uses.get(name) else {
            return Some(Changed::default());
        };
        let expansion = self.expansion.saturating_add(uses.count.saturating_mul(length));
        if uses.needs_the_whole || expansion > LARGEST_EXPANSION {
            return None;
        }
        let excerpt = uses.excerpt(&self.written);
        let filled = self.scenario.fill(&excerpt, &self.matrix, &self.bindings).ok()?;
        let redone = syntax::lower(&filled.tree).ok()?;

        self.expansion = expansion;
        let steps: Vec<_> = uses.steps.iter().map(|index| self.plan.services + index).collect();
        for (&index, step) in steps.iter().zip(redone.steps) {
            if let Some(old) = self.plan.steps.get_mut(index) {
                replace_step(old, step);
            }
        }
        self.plan.fakes.extend(redone.fakes);
        if uses.rules {
            (self.plan.allow, self.plan.known) = (redone.allow, redone.known);
        }
        if uses.evidence {
            self.plan.evidence = redone.evidence;
        }
        Some(Changed {
            steps,
            fakes: uses.fakes.iter().cloned().collect(),
            rules: uses.rules,
            evidence: uses.evidence,
        })
    }

    fn redo_the_whole(&mut self) -> Result<Changed, Problem> {
        *self = Self::new(Arc::clone(&self.scenario), self.bindings.clone())?;
        Ok(Changed {
            steps: (0..self.plan.steps.len()).collect(),
            fakes: self.plan.fakes.keys().cloned().collect(),
            rules: true,
            evidence: true,
        })
    }
}

/// `new` comes from an excerpt, which knows neither its position nor the steps that send to it.
fn replace_step(old: &mut Step, mut new: Step) {
    if let (Verb::Start { keep_stdin_open: known, .. }, Verb::Start { keep_stdin_open, .. }) =
        (&old.verb, &mut new.verb)
    {
        *keep_stdin_open = *known;
    }
    (old.always, old.verb) = (new.always, new.verb);
}

impl Uses {
    fn add(&mut self, path: &[String], written: &Node) {
        self.count += 1;
        // Two keys may become one when the matrix is substituted into them.
        let has_plain_keys = |table: &Node| table.entries().all(|(key, _)| !has_references(key));
        let section = path.first().map_or("", String::as_str);
        let entry = path.get(1).filter(|key| written.nearest(&[section]).get(key).is_some());
        match (section, entry) {
            _ if !has_plain_keys(written) => self.needs_the_whole = true,
            ("step", Some(index)) => self.steps.extend(index.parse::<usize>().ok()),
            ("fake", Some(name)) if has_plain_keys(written.nearest(&["fake"])) => {
                self.fakes.insert(name.clone());
            }
            ("allow" | "known", _) => self.rules = true,
            ("evidence", _) => self.evidence = true,
            _ => self.needs_the_whole = true,
        }
    }

    /// A scenario that has only these parts of `written`.
    fn excerpt(&self, written: &Node) -> Node {
        let entry = |table: &Node, key: &str| Some((key.to_owned(), table.get(key)?.clone()));
        let (steps, fakes) = (written.nearest(&["step"]), written.nearest(&["fake"]));
        let steps = self.steps.iter().filter_map(|&index| steps.items().get(index).cloned());
        let fakes = self.fakes.iter().filter_map(|name| entry(fakes, name));
        let mut table = Table::from([
            ("step".to_owned(), written.with(Value::List(steps.collect()))),
            ("fake".to_owned(), written.with(Value::Table(fakes.collect()))),
        ]);
        let lists = [("allow", self.rules), ("known", self.rules), ("evidence", self.evidence)];
        let lists = lists.into_iter().filter(|(_, is_used)| *is_used);
        table.extend(lists.filter_map(|(key, _)| entry(written, key)));
        written.with(Value::Table(table))
    }
}
