//! A scenario that has been read and validated.

use std::cell::LazyCell;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::load::host_path::{HostValue, default_mount_targets, for_each_host_value};
use super::load::matrix::{self, Picks};
use super::load::workspace::start_paths_at;
use super::load::{self, Loader};
use super::problem::Flaw;
use super::template::{Filler, Usage, literal};
use super::tree::{Node, Table, Value};
use super::validate::Review;
use super::{Bindings, Plan, Problem, Problems, Source, syntax};
use crate::model::Location;

/// One combination of one file's matrix.
///
/// It keeps only its texts, which scenarios share, and parses them again when asked. Parsing takes
/// microseconds, whereas the trees of ten thousand scenarios would take a hundred megabytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scenario {
    name: String,
    description: Option<String>,
    tags: Vec<String>,
    pub(super) has_steps: bool,
    /// Those of `[sandbox]`.
    pub(super) programs: Vec<String>,
    sources: Vec<Arc<Source>>,
    picks: Picks,
    /// The caller's, for `~` in host paths.
    home: Option<Arc<Path>>,
    /// Where relative paths in the sandbox start, if not at `/workspace`.
    workspace: Option<Arc<Path>>,
}

/// A tree as [`syntax::lower`] takes it, and what was substituted into it.
pub(super) struct Filled {
    pub tree: Node,
    pub usages: Vec<Usage>,
    /// The bytes of all substituted text.
    pub expansion: usize,
}

impl Scenario {
    /// The one scenario that `text` makes. Its relative paths start at `folder`, which is absolute.
    pub fn from_text(name: &str, text: &str, folder: &Path) -> Result<Self, Problems> {
        let scenarios = Loader::new().expand(name, Source::new(name, folder, text))?;
        match <[Self; 1]>::try_from(scenarios) {
            Ok([scenario]) => Ok(Self { name: name.to_owned(), ..scenario }),
            Err(several) => {
                let message =
                    format!("{name} has a matrix of {}, but one scenario is needed", several.len());
                Err(Problem::new(message).into())
            }
        }
    }

    /// Has its relative paths in the sandbox start at `folder`, and its commands too.
    pub fn with_workspace(self, folder: &Path) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    pub(super) fn validated(
        name: String,
        sources: &[Arc<Source>],
        picks: Picks,
        home: Option<Arc<Path>>,
        tree: &Node,
    ) -> Result<Self, Problem> {
        let scenario = Self {
            name,
            description: None,
            tags: Vec::new(),
            has_steps: false,
            programs: Vec::new(),
            sources: sources.to_vec(),
            picks,
            home,
            workspace: None,
        };
        let plan = scenario.fill(tree, &scenario.chosen(tree), &Bindings::placeholders());
        let plan = plan.and_then(|Filled { tree, usages, .. }| {
            let plan = syntax::lower(&tree)?;
            Review { plan: &plan, tree: &tree }.all(&usages)?;
            Ok(plan)
        });
        let plan = plan.map_err(|flaw| flaw.trace(sources))?;
        Ok(Self {
            description: plan.description,
            tags: plan.tags,
            has_steps: plan.steps.len() > plan.services,
            programs: plan.sandbox.programs,
            ..scenario
        })
    }

    /// The file's path from the caller's folder without `.scenario.toml`, then the matrix's
    /// values: `retry`, `agents/turn[agent=codex]`. It does not depend on what else is loaded.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn description(&self) -> Option<&str> {
        self.description.as_deref()
    }

    pub fn tags(&self) -> &[String] {
        &self.tags
    }

    /// The file, from the caller's folder.
    pub fn path(&self) -> &Path {
        Path::new(self.sources.last().map_or("", |own| &own.name))
    }

    /// What it uses, in the order of merging, and its own file last.
    pub fn sources(&self) -> &[Arc<Source>] {
        &self.sources
    }

    /// The plan with placeholders for what exists only in a run. `requires`, `sandbox`, the host
    /// files, and the kinds and credentials of the fakes are already final.
    pub fn draft(&self) -> Result<Plan, Problem> {
        self.bind(&Bindings::placeholders())
    }

    /// A `var` that has not been captured stays a placeholder.
    pub fn bind(&self, bindings: &Bindings) -> Result<Plan, Problem> {
        load::merge(&self.sources)
            .and_then(|tree| syntax::lower(&self.fill(&tree, &self.chosen(&tree), bindings)?.tree))
            .map_err(|flaw| flaw.trace(&self.sources))
    }

    /// Where the key at `path` is written, or its nearest ancestor. Indices count from 0.
    pub fn locate(&self, path: &[&str]) -> Location {
        self.locator()(path)
    }

    /// [`Self::locate`] for many paths. It parses the texts once at most.
    pub fn locator(&self) -> impl Fn(&[&str]) -> Location {
        let tree = LazyCell::new(move || {
            let mut tree = load::merge(&self.sources).ok()?;
            // It fails only for services that the matrix supplies. A location is then less exact.
            let _ = syntax::list_as_steps(&mut tree);
            Some(tree)
        });
        move |path: &[&str]| {
            let span = tree.as_ref().map(|tree| tree.nearest(path).whole_span());
            span.and_then(|span| span.locate(&self.sources)).unwrap_or_default()
        }
    }

    /// The same scenario as a file that works from any folder: `use` is merged in, the matrix has
    /// one value on each axis, and host paths are absolute. Substitutions stay as they are written.
    pub fn to_toml(&self) -> Result<toml::Table, Problem> {
        self.as_table(None)
    }

    /// As [`Self::to_toml`], for a file in `folder`. Relative host paths stay relative.
    pub fn to_toml_in(&self, folder: &Path) -> Result<toml::Table, Problem> {
        self.as_table(Some(folder))
    }

    fn as_table(&self, folder: Option<&Path>) -> Result<toml::Table, Problem> {
        let tree = self.standalone(folder).map_err(|flaw| flaw.trace(&self.sources))?;
        let entries = tree.entries().filter(|(key, _)| *key != "use");
        Ok(entries.map(|(key, node)| (key.to_owned(), node.to_toml())).collect())
    }

    fn standalone(&self, folder: Option<&Path>) -> Result<Node, Flaw> {
        let mut tree = load::merge(&self.sources)?;
        let chosen = matrix::chosen(&tree, &self.picks);
        let mut filler = Filler::new(&chosen, None);
        default_mount_targets(&mut tree);
        for_each_host_value(&mut tree, |node, kind| {
            filler.fill_text(node)?;
            if folder.is_none() {
                self.make_absolute(node, kind)?;
            }
            let own_folder = self.folder_of(node);
            if let Value::Text(text) = &mut node.value {
                let moved = folder.map(|folder| kind.relocated(text, own_folder, folder));
                *text = literal(moved.as_ref().unwrap_or(text));
            }
            Ok(())
        })?;
        for (name, value) in &chosen {
            for axis in tree.select_mut(&["matrix", name]) {
                axis.value = Value::List(vec![spelled_out(value.clone())]);
            }
        }
        Ok(tree)
    }

    /// This scenario's value of each axis of the matrix in `tree`.
    pub(super) fn chosen(&self, tree: &Node) -> Table {
        matrix::chosen(tree, &self.picks)
    }

    pub(super) fn fill(
        &self,
        tree: &Node,
        chosen: &Table,
        bindings: &Bindings,
    ) -> Result<Filled, Flaw> {
        let kept = tree.entries().filter(|(key, _)| !["use", "matrix"].contains(key));
        let kept = kept.map(|(key, node)| (key.to_owned(), node.clone()));
        let mut tree = tree.with(Value::Table(kept.collect()));
        let mut filler = Filler::new(chosen, Some(bindings));
        filler.fill_scenario(&mut tree)?;
        syntax::list_as_steps(&mut tree)?;
        default_mount_targets(&mut tree);
        for_each_host_value(&mut tree, |node, kind| self.make_absolute(node, kind))?;
        if let Some(folder) = &self.workspace {
            start_paths_at(folder, &mut tree);
        }
        Ok(Filled { tree, usages: filler.usages, expansion: filler.expansion })
    }

    fn make_absolute(&self, node: &mut Node, kind: HostValue) -> Result<(), Flaw> {
        kind.make_absolute(node, self.folder_of(node), self.home.as_deref())
    }

    fn folder_of(&self, node: &Node) -> &Path {
        self.sources.get(node.span.source).map_or(Path::new("/"), |source| &source.folder)
    }
}

/// TOML would write `3.10` back as `3.1`, which is another version of Python.
fn spelled_out(mut node: Node) -> Node {
    match &node.value {
        Value::Float(text) if node.to_toml().to_string() != *text => {
            node.value = Value::Text(text.clone())
        }
        _ => {
            for child in node.select_mut(&["*"]) {
                *child = spelled_out(child.clone());
            }
        }
    }
    node
}
