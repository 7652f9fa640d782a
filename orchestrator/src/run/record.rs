//! All that remains of a scenario once it has run. Every secret in it is masked.

use serde::{Deserialize, Serialize};

use super::Options;
use crate::audit::{Status, Verdict};
use crate::engine::KeptFile;
use crate::journal::Entry;
use crate::provenance::WhatRan;
use crate::scenario::Scenario;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub file: String,
    pub description: Option<String>,
    /// From 1, with `--repeat`.
    pub repetition: Option<u32>,
    pub seed: u64,
    pub verdict: Verdict,
    pub what_ran: WhatRan,
    pub journal: Vec<Entry>,
    pub files: Vec<KeptFile>,
}

impl Record {
    pub fn without_running(
        scenario: &Scenario,
        options: &Options,
        status: Status,
        reason: String,
    ) -> Self {
        Self::new(scenario, options, Verdict::without_running(status, reason))
    }

    pub(super) fn new(scenario: &Scenario, options: &Options, verdict: Verdict) -> Self {
        Self {
            name: scenario.name().to_owned(),
            file: scenario.path().display().to_string(),
            description: scenario.description().map(str::to_owned),
            repetition: options.repetition,
            seed: options.seed,
            verdict,
            what_ran: WhatRan::default(),
            journal: Vec::new(),
            files: Vec::new(),
        }
    }
}
