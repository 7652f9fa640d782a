//! `what_ran`: the facts that tell, weeks later, what was different about a run.
//!
//! Collecting them never fails and never runs a program. What cannot be learned says why.

mod digest;
mod fact;
mod host;
mod observed;
mod version;

use std::collections::BTreeMap;

use backlot_images::RootPlan;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::journal::Entry;
use crate::scenario::{Plan, Scenario};
pub use fact::{Fact, Gap, Origin};

const SCHEMA: &str = "backlot.what_ran.v1";
/// Of those whose names start with the same word, so that one kind cannot crowd out another.
const MOST_FACTS_OF_A_KIND: usize = 200;

/// What a scenario ran on and with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WhatRan {
    /// `backlot.what_ran.v1`.
    pub schema: String,
    /// By name, such as `kernel` or `program.python3.version`.
    pub facts: BTreeMap<String, Fact>,
    /// How many facts of each kind were left out because there were too many.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub omitted: BTreeMap<String, usize>,
}

impl Default for WhatRan {
    fn default() -> Self {
        Self { schema: SCHEMA.into(), facts: BTreeMap::new(), omitted: BTreeMap::new() }
    }
}

impl WhatRan {
    /// What is known before the sandbox boots. `plan` is the draft, which holds no secret and is the
    /// same in every run. Blocks while it hashes files, which it does once for each in a process.
    pub fn before(
        scenario: &Scenario,
        plan: &Plan,
        root: &RootPlan,
        seed: u64,
        live: bool,
    ) -> Self {
        let mut what_ran = Self::default();
        let system = rustix::system::uname();
        what_ran.set("backlot", Fact::observed(env!("CARGO_PKG_VERSION")));
        what_ran.set("backend", Fact::configured("native"));
        what_ran.set("kernel", Fact::observed(system.release().to_string_lossy()));
        what_ran.set("architecture", Fact::observed(system.machine().to_string_lossy()));
        what_ran.set("seed", Fact::configured(seed.to_string()));
        for source in scenario.sources() {
            let digest = digest::of_bytes(source.text.as_bytes());
            what_ran.set(format!("scenario.{}", source.name), Fact::observed(digest));
        }
        what_ran.describe_fakes(plan, live);
        host::describe(&mut what_ran, plan, root);
        what_ran
    }

    /// Adds what the run showed.
    pub fn after(mut self, plan: &Plan, journal: &[Entry]) -> Self {
        observed::describe(&mut self, plan, journal);
        self
    }

    /// Corrects, outside a carrier, what the engine inside it could not know.
    pub fn carried_by(&mut self, backend: &str, plan: &Plan, root: &RootPlan) {
        self.facts.retain(|name, _| !host::KINDS.contains(&kind_of(name)));
        self.omitted.retain(|kind, _| !host::KINDS.contains(&kind.as_str()));
        self.set("backend", Fact::configured(backend));
        host::describe(self, plan, root);
    }

    fn describe_fakes(&mut self, plan: &Plan, live: bool) {
        for (name, fake) in &plan.fakes {
            let Some(kind) = fake.kind_of(name) else {
                continue;
            };
            let group = if kind.name() == "mcp" { "mcp" } else { "fake" };
            let mut set = |part: &str, value: String| {
                if !value.is_empty() {
                    self.set(format!("{group}.{name}.{part}"), Fact::configured(value));
                }
            };
            set("kind", kind.name().into());
            if live && fake.live == Some(true) {
                set("live", "relayed to the real vendor".into());
            }
            set("hosts", fake.hosts_of(name).join(", "));
            set("program", fake.program_of(name).unwrap_or_default().into());
            set("tools", fake.mcp.tools.keys().cloned().collect::<Vec<_>>().join(", "));
        }
    }

    fn set(&mut self, name: impl Into<String>, fact: Fact) {
        let mut name = name.into();
        let truncated = fact::shorten(&mut name) || fact.truncated;
        let kind = kind_of(&name);
        let prefix = format!("{kind}.");
        let of_its_kind =
            self.facts.range(prefix.clone()..).take_while(|(other, _)| other.starts_with(&prefix));
        if of_its_kind.count() >= MOST_FACTS_OF_A_KIND {
            *self.omitted.entry(kind.into()).or_default() += 1;
        } else {
            self.facts.insert(name, Fact { truncated, ..fact });
        }
    }
}

fn kind_of(name: &str) -> &str {
    name.split_once('.').map_or(name, |(kind, _)| kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_one_kind_is_counted_and_leaves_room_for_the_others() {
        let mut what_ran = WhatRan::default();
        for number in 0..MOST_FACTS_OF_A_KIND + 7 {
            what_ran.set(format!("endpoint.{number}.example"), Fact::observed("GET /"));
        }
        what_ran.set("model.openai.served", Fact::observed("é".repeat(5000)));

        assert_eq!(what_ran.facts.len(), MOST_FACTS_OF_A_KIND + 1);
        assert_eq!(what_ran.omitted, BTreeMap::from([("endpoint".into(), 7)]));
        let model = &what_ran.facts["model.openai.served"];
        assert!(model.truncated);
        assert_eq!(model.value, Some("é".repeat(512)));
    }
}
