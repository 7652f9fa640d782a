//! From files to scenarios: finds them, follows `use`, expands `matrix`, and validates each.

mod discover;
pub(super) mod host_path;
pub(super) mod matrix;
mod presets;
pub(super) mod workspace;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use discover::SUFFIX;
pub(super) use host_path::not_found;
pub use presets::PRESETS;

use matrix::{Labels, Picks};

use super::problem::Flaw;
use super::template::Filler;
use super::tree::{self, Node, Table, Value};
use super::{Problem, Problems, Scenario, Source};

/// Files and presets that one scenario may bring in, directly or not.
const MOST_USES: usize = 64;

/// Reads the files among `paths` and every `*.scenario.toml` below its folders.
pub fn load(paths: &[PathBuf]) -> Result<Vec<Scenario>, Problems> {
    let mut loader = Loader::new();
    let (mut scenarios, mut problems) = (Vec::new(), Vec::new());
    for file in discover::discover(paths, &mut problems) {
        match loader.load_file(&file) {
            Ok(loaded) => scenarios.extend(loaded),
            // A mistake in a shared file comes back from each file that uses it.
            Err(problem) if problems.contains(&problem) => {}
            Err(problem) => problems.push(problem),
        }
    }
    match problems.is_empty() {
        true => Ok(scenarios),
        false => Err(Problems(problems)),
    }
}

pub(super) struct Loader {
    here: PathBuf,
    home: Option<Arc<Path>>,
    /// What `use` has read, by absolute path or `preset:NAME`, so that scenarios share it.
    used: HashMap<PathBuf, Arc<Source>>,
}

impl Loader {
    pub fn new() -> Self {
        Self {
            here: std::env::current_dir().unwrap_or_default(),
            home: std::env::home_dir().map(Arc::from),
            used: HashMap::new(),
        }
    }

    fn load_file(&mut self, file: &Path) -> Result<Vec<Scenario>, Problem> {
        let shown = file.to_string_lossy();
        let source = Source::read(&shown, &discover::in_real_folder(file))?;
        let scenarios = self.expand(shown.strip_suffix(SUFFIX).unwrap_or(&shown), source)?;
        match scenarios.iter().all(|scenario| scenario.has_steps) {
            true => Ok(scenarios),
            false => Err(Problem::new(format!("{shown} has no steps, so it would check nothing"))
                .help(format!(
                    "add a `[[step]]`; a file that is only for `use` should not end in `{SUFFIX}`"
                ))),
        }
    }

    /// One scenario for each combination of the matrix.
    pub fn expand(&mut self, name: &str, source: Source) -> Result<Vec<Scenario>, Problem> {
        let own = [Arc::new(source)];
        let trace = |flaw: Flaw| flaw.trace(&own);
        let own_tree = tree::parse(&own[0].text, 0).map_err(trace)?;
        let mut scenarios = Vec::new();
        let mut merged: Option<(Vec<Arc<Source>>, Node, Labels)> = None;
        // The file's own axes are chosen first, because `use` may depend on them.
        for picks in matrix::combinations(&own_tree, Picks::new(), 0).map_err(trace)? {
            let mut sources = Vec::new();
            let chosen = matrix::chosen(&own_tree, &picks);
            self.follow(&own[0], &own_tree, &chosen, &mut Vec::new(), &mut sources)?;
            let is_same = |earlier: &[Arc<Source>]| {
                earlier.iter().map(Arc::as_ptr).eq(sources.iter().map(Arc::as_ptr))
            };
            let (sources, tree, labels) = match &mut merged {
                Some(earlier) if is_same(&earlier.0) => &*earlier,
                merged => {
                    let tree = match sources.len() {
                        1 => own_tree.clone(),
                        _ => merge(&sources).map_err(|flaw| flaw.trace(&sources))?,
                    };
                    let labels = Labels::of(&tree);
                    &*merged.insert((sources, tree, labels))
                }
            };
            let all = matrix::combinations(tree, picks, scenarios.len());
            for picks in all.map_err(|flaw| flaw.trace(sources))? {
                let name = format!("{name}{}", labels.suffix(&picks));
                scenarios.push(Scenario::validated(name, sources, picks, self.home.clone(), tree)?);
            }
        }
        Ok(scenarios)
    }

    /// Adds what `source` uses to `sources`, then `source`. `chain` is the files that led to it.
    fn follow(
        &mut self,
        source: &Arc<Source>,
        tree: &Node,
        matrix: &Table,
        chain: &mut Vec<Arc<Source>>,
        sources: &mut Vec<Arc<Source>>,
    ) -> Result<(), Problem> {
        let trace = |flaw: Flaw| flaw.trace(std::slice::from_ref(source));
        chain.push(source.clone());
        for (target, node) in uses(tree, matrix).map_err(trace)? {
            let used = self.open(&target, source).map_err(|problem| match problem.location {
                Some(_) => problem,
                None => problem.at(source.locate(node.span.start..node.span.end)),
            })?;
            let is_same = |other: &Arc<Source>| other.name == used.name;
            if chain.iter().any(is_same) {
                let names: Vec<_> =
                    chain.iter().chain([&used]).map(|link| link.name.as_str()).collect();
                return Err(trace(
                    node.flaw(format!("`use` goes in a circle: {}", names.join(" → "))),
                ));
            }
            if chain.len() + sources.len() > MOST_USES {
                return Err(trace(
                    node.flaw(format!("a scenario may use {MOST_USES} files at most")),
                ));
            }
            if !sources.iter().any(is_same) {
                let parsed = tree::parse(&used.text, 0);
                let parsed = parsed.map_err(|flaw| flaw.trace(std::slice::from_ref(&used)))?;
                self.follow(&used, &parsed, matrix, chain, sources)?;
            }
        }
        sources.extend(chain.pop());
        Ok(())
    }

    fn open(&mut self, target: &str, user: &Source) -> Result<Arc<Source>, Problem> {
        let preset = target.strip_prefix("preset:");
        let key = match preset {
            Some(_) => PathBuf::from(target),
            None => discover::in_real_folder(&host_path::host_path(
                target,
                &user.folder,
                self.home.as_deref(),
            )),
        };
        if let Some(source) = self.used.get(&key) {
            return Ok(source.clone());
        }
        let source = Arc::new(match preset {
            Some(name) => preset_source(name).map_err(|flaw| flaw.trace(&[]))?,
            None => self.read_used(target, &key)?,
        });
        self.used.insert(key, source.clone());
        Ok(source)
    }

    fn read_used(&self, target: &str, path: &Path) -> Result<Source, Problem> {
        let shown = path.strip_prefix(&self.here).unwrap_or(path).to_string_lossy();
        match fs::metadata(path) {
            Ok(found) if found.is_file() => Source::read(&shown, path),
            Ok(_) => Err(Problem::new(format!("{shown} is not a regular file"))),
            Err(error) => {
                let problem = not_found(path, &error).trace(&[]);
                Err(match preset_source(target) {
                    Ok(preset) => problem.help(format!("did you mean `{}`?", preset.name)),
                    Err(_) => problem,
                })
            }
        }
    }
}

fn preset_source(name: &str) -> Result<Source, Flaw> {
    match PRESETS.iter().find(|(known, _)| *known == name) {
        Some((_, text)) => Ok(Source::new(&format!("preset:{name}"), Path::new("/"), text)),
        None => Err(Flaw::unknown("preset", name, PRESETS.iter().map(|(known, _)| *known))),
    }
}

/// The entries of `use`, each with where it is written.
fn uses(tree: &Node, matrix: &Table) -> Result<Vec<(String, Node)>, Flaw> {
    let Some(written) = tree.get("use") else {
        return Ok(Vec::new());
    };
    let mut filled = written.clone();
    Filler::new(matrix, None).fill_text(&mut filled)?;
    let entries = match filled.value {
        Value::List(items) => items,
        _ => vec![filled],
    };
    let targets = entries.into_iter().map(|entry| match &entry.value {
        Value::Text(target) => Ok((target.clone(), entry)),
        _ => Err(entry.flaw("`use` is a list of paths and `preset:NAME`s")),
    });
    targets.collect()
}

/// Lays each source over those before it.
pub(super) fn merge(sources: &[Arc<Source>]) -> Result<Node, Flaw> {
    let mut merged = tree::parse("", 0)?;
    for (index, source) in sources.iter().enumerate() {
        merged.merge(tree::parse(&source.text, index)?, &[]);
    }
    Ok(merged)
}
