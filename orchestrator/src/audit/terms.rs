//! What a scope was told, as far as its verdict depends on it.

use std::sync::Arc;
use std::time::Duration;

use crate::model::{Fault, Rule, Step};

#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// Also those that were announced and have not run.
    pub steps: Vec<StepLabel>,
    /// Each of them must fire.
    pub faults: Vec<Arc<Fault>>,
    pub allow: Vec<Rule>,
    /// Each of them must cover a finding.
    pub known: Vec<Rule>,
    /// The pins of outer scopes. They cover findings, but the bugs need not show here.
    pub known_outside: Vec<Rule>,
    pub grace: Duration,
    pub is_traced: bool,
}

#[derive(Clone, Debug)]
pub struct StepLabel {
    pub name: String,
    /// The key that holds its verb, such as `run`.
    pub verb: &'static str,
}

impl From<&Step> for StepLabel {
    fn from(step: &Step) -> Self {
        Self { name: step.name.clone(), verb: step.verb.key() }
    }
}
