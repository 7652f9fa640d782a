//! `[matrix]`: one scenario for each combination of its values.

use std::collections::HashSet;

use indexmap::IndexMap;

use crate::scenario::problem::Flaw;
use crate::scenario::template::{NAME_HELP, is_name};
use crate::scenario::tree::{Node, Table, Value};

const MOST_COMBINATIONS: usize = 100_000;
/// A longer value is named by its position.
const LONGEST_LABEL: usize = 40;

/// For each axis, the index of its chosen value.
pub type Picks = IndexMap<String, usize>;

fn axes(tree: &Node) -> impl Iterator<Item = (&str, &Node)> {
    tree.get("matrix").into_iter().flat_map(Node::entries)
}

/// Every way to extend `picks` over the axes of `tree`. `made` scenarios exist already.
pub fn combinations(tree: &Node, picks: Picks, made: usize) -> Result<Vec<Picks>, Flaw> {
    if let Some(matrix) = tree.get("matrix").filter(|node| !matches!(node.value, Value::Table(_))) {
        return Err(matrix.flaw("`matrix` is a table of lists"));
    }
    let open: Vec<_> = axes(tree).filter(|(name, _)| !picks.contains_key(*name)).collect();
    let mut all = vec![picks];
    for (name, axis) in open {
        let count = axis.items().len();
        if !is_name(name) {
            return Err(Flaw::new(NAME_HELP).at(axis.key));
        }
        if count == 0 {
            return Err(axis.flaw("an axis of the matrix is a list with at least one value"));
        }
        if made + all.len() * count > MOST_COMBINATIONS {
            return Err(
                axis.flaw(format!("a matrix may have {MOST_COMBINATIONS} combinations at most"))
            );
        }
        let extend = |picks: Picks| {
            (0..count).map(move |index| {
                let mut picks = picks.clone();
                picks.insert(name.to_owned(), index);
                picks
            })
        };
        all = all.into_iter().flat_map(extend).collect();
    }
    Ok(all)
}

/// The chosen value of each axis of `tree`.
pub fn chosen(tree: &Node, picks: &Picks) -> Table {
    let values = axes(tree).filter_map(|(name, axis)| {
        Some((name.to_owned(), axis.items().get(*picks.get(name)?)?.clone()))
    });
    values.collect()
}

/// What tells the combinations of one tree apart in their names.
pub struct Labels(IndexMap<String, Vec<String>>);

impl Labels {
    pub fn of(tree: &Node) -> Self {
        Self(axes(tree).map(|(name, axis)| (name.to_owned(), labels(axis))).collect())
    }

    /// `[agent=codex,n=2]`, or nothing without a matrix.
    pub fn suffix(&self, picks: &Picks) -> String {
        let parts = picks
            .iter()
            .filter_map(|(name, index)| Some(format!("{name}={}", self.0.get(name)?.get(*index)?)));
        match picks.is_empty() {
            true => String::new(),
            false => format!("[{}]", parts.collect::<Vec<_>>().join(",")),
        }
    }
}

/// The values themselves, or a table's `name`; positions from 1 unless all are short and distinct.
fn labels(axis: &Node) -> Vec<String> {
    let is_odd = |c: char| c.is_control() || ",[]".contains(c);
    let label = |value: &Node| {
        let word = value.nearest(&["name"]).word();
        word.filter(|word| word.chars().count() <= LONGEST_LABEL && !word.contains(is_odd))
    };
    let words: Option<Vec<_>> = axis.items().iter().map(label).collect();
    words
        .filter(|words| words.iter().collect::<HashSet<_>>().len() == words.len())
        .unwrap_or_else(|| (1..=axis.items().len()).map(|position| position.to_string()).collect())
}
