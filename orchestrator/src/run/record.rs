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
    /// Those of the scopes that a client opened, if results are written or they fail the run.
    pub inner: Vec<InnerRecord>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InnerRecord {
    pub record: Record,
    /// It did not pass, and not because its test had failed anyway.
    pub fails_the_run: bool,
    /// The client got the verdict.
    pub was_reported: bool,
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
            inner: Vec::new(),
        }
    }

    /// Takes on the failures that no client was told of, so that somebody sees them.
    pub(super) fn adopt(&mut self, inner: Vec<InnerRecord>) {
        let unheard = inner.iter().filter(|it| it.fails_the_run && !it.was_reported);
        for Self { name, verdict, .. } in unheard.map(|it| &it.record) {
            let own = &mut self.verdict;
            own.findings.extend(verdict.findings.iter().cloned().map(|mut finding| {
                (finding.step, finding.seq) = (Some(name.clone()), None);
                finding
            }));
            own.fixed.extend(verdict.fixed.iter().cloned());
            if own.status != Status::Error
                && (own.status != Status::Failed || verdict.status == Status::Error)
            {
                own.status = verdict.status;
                own.reason = own.reason.take().or_else(|| verdict.reason.clone());
            }
        }
        self.inner = inner;
    }
}
