//! The contract rules of fakes that are no model vendor: the stand-ins and `oauth`.
//!
//! Each kind lists its own in its descriptor. The same standard holds as for vendors: a rule is on
//! by default only if the real program, or every conforming one, refuses such a request.

use crate::{FakeSpec, Kind};

pub struct ProtocolRule {
    pub id: &'static str,
    pub default: RuleDefault,
    /// What the rule rests on.
    pub source: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleDefault {
    On,
    Off,
    /// On with `strict = true`.
    Strict,
}

impl ProtocolRule {
    pub(crate) const fn on(id: &'static str, source: &'static str) -> Self {
        Self { id, default: RuleDefault::On, source }
    }

    pub(crate) const fn off(id: &'static str, source: &'static str) -> Self {
        Self { id, default: RuleDefault::Off, source }
    }

    pub(crate) const fn strict(id: &'static str, source: &'static str) -> Self {
        Self { id, default: RuleDefault::Strict, source }
    }
}

impl Kind {
    pub fn protocol_rules(self) -> impl Iterator<Item = &'static ProtocolRule> {
        self.descriptor().protocol_rules.iter().copied().flatten()
    }
}

impl FakeSpec {
    /// Whether a rule holds for the fake called `name`. An id that its kind does not list is a
    /// limit or one of the scenario's own checks, and has no switch.
    pub(crate) fn enforces(&self, name: &str, id: &str) -> bool {
        let mut rules = self.kind_of(name).into_iter().flat_map(Kind::protocol_rules);
        let by_default = rules.find(|rule| rule.id == id).is_none_or(|rule| match rule.default {
            RuleDefault::On => true,
            RuleDefault::Off => false,
            RuleDefault::Strict => self.strict,
        });
        self.rules.get(id).copied().unwrap_or(by_default)
    }
}
