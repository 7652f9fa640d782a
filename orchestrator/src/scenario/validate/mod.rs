//! Checks across a whole plan, made once, before anything boots.

mod fakes;
mod inputs;
mod references;
mod trace;
mod usages;

use super::Plan;
use super::problem::Flaw;
use super::template::Usage;
use super::tree::Node;

/// Key paths that are read but have no effect, each with what to do instead. `*` is any name or
/// index, and a last element after `=` is a value. They are refused, so that none is ignored.
const NOT_IMPLEMENTED: &[(&[&str], &str)] = &[];

/// A plan, and the tree that it was lowered from.
pub(super) struct Review<'a> {
    pub plan: &'a Plan,
    pub tree: &'a Node,
}

impl Review<'_> {
    pub fn all(&self, usages: &[Usage]) -> Result<(), Flaw> {
        self.implemented()?;
        self.fakes()?;
        self.references()?;
        self.trace()?;
        self.usages(usages)?;
        self.inputs()
    }

    fn implemented(&self) -> Result<(), Flaw> {
        for (path, instead) in NOT_IMPLEMENTED {
            if let Some(node) = find(self.tree, path) {
                return Err(Flaw::new("this is not implemented")
                    .help(instead)
                    .at(node.whole_span()));
            }
        }
        Ok(())
    }

    /// Points a flaw at the value at `path`.
    fn at(&self, path: &[&str], flaw: Flaw) -> Flaw {
        flaw.at(self.tree.nearest(path).span)
    }

    /// `name`, written at `path`, is one of the `known` things of its sort.
    fn exists<'k>(
        &self,
        path: &[&str],
        sort: &str,
        name: &str,
        known: impl Iterator<Item = &'k str> + Clone,
    ) -> Result<(), Flaw> {
        match known.clone().any(|known| known == name) {
            true => Ok(()),
            false => Err(self.at(path, Flaw::unknown(sort, name, known))),
        }
    }
}

fn find<'n>(node: &'n Node, path: &[&str]) -> Option<&'n Node> {
    match path {
        [] => Some(node),
        ["=", value] => (node.word()? == *value).then_some(node),
        ["*", rest @ ..] => {
            let mut children = node.entries().map(|(_, child)| child).chain(node.items());
            children.find_map(|child| find(child, rest))
        }
        [key, rest @ ..] => find(node.get(key)?, rest),
    }
}
