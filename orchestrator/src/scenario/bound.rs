//! A scenario whose runtime values are being filled in, as its steps capture them.

use std::sync::Arc;

use super::{Bindings, Plan, Problem, Scenario};

pub struct Bound {
    scenario: Arc<Scenario>,
    bindings: Bindings,
    plan: Plan,
}

/// What a new `var` changed, besides steps that have not run yet.
#[derive(Default)]
pub struct Changed {
    /// The fakes whose replies or routes have new text.
    pub fakes: Vec<String>,
    /// `allow` or `known`.
    pub rules: bool,
}

impl Bound {
    pub fn new(scenario: Arc<Scenario>, bindings: Bindings) -> Result<Self, Problem> {
        Ok(Self { plan: scenario.bind(&bindings)?, scenario, bindings })
    }

    /// With the variables that have been captured so far.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// A value that does not fit where it is used changes nothing.
    pub fn set_var(&mut self, name: &str, value: &str) -> Result<Changed, Problem> {
        let mut bindings = self.bindings.clone();
        bindings.set_var(name, value);
        self.plan = self.scenario.bind(&bindings)?;
        self.bindings = bindings;
        Ok(Changed { fakes: self.plan.fakes.keys().cloned().collect(), rules: true })
    }
}
