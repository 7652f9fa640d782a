//! Checks across a whole plan, made once, before anything boots.

mod credentials;
mod fakes;
mod inputs;
mod references;
mod rules;
mod selectors;
mod trace;
mod usages;

use super::Plan;
use super::problem::Flaw;
use super::template::Usage;
use super::tree::Node;

/// A plan, and the tree that it was lowered from.
pub(super) struct Review<'a> {
    pub plan: &'a Plan,
    pub tree: &'a Node,
}

impl Review<'_> {
    pub fn all(&self, usages: &[Usage]) -> Result<(), Flaw> {
        self.fakes()?;
        self.references()?;
        self.trace()?;
        self.usages(usages)?;
        self.credentials(usages)?;
        self.credential_settings(usages)?;
        self.selectors()?;
        self.rules()?;
        self.inputs()
    }

    /// For a tree that holds only what is added to a running sandbox.
    pub fn added(&self, usages: &[Usage]) -> Result<(), Flaw> {
        if ["fake", "fault", "credential"].iter().any(|table| self.tree.get(table).is_some()) {
            self.fakes()?;
        }
        self.references()?;
        self.trace()?;
        self.usages(usages)?;
        self.credentials(usages)?;
        self.selectors()?;
        self.rules()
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
