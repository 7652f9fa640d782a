//! Is shown everything that leaves a program, judges each credential in it, and records that.

mod file;
mod process;
mod script;
mod traffic;

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;

pub use process::Exec;
pub use traffic::{Place, Watch};

use super::ledger::Ledger;
use super::policy::Policy;
use super::{Credentials, Found, Scan, Scanner, Secret, Secrets};
use crate::causes::Causes;
use crate::journal::credential::{Channel, Sighting};
use crate::journal::{CredentialEvent, Journal};
use crate::scenario::Plan;

/// No method fails or waits, and each is free when the scenario has no credential.
#[derive(Clone)]
pub struct Tracer(Arc<Shared>);

struct Shared {
    secrets: Secrets,
    journal: Journal,
    causes: Causes,
    policies: IndexMap<String, Policy>,
    ledger: Mutex<Ledger>,
    commands: Mutex<process::PlacedCommands>,
}

/// What a sighting says besides which credential it was.
struct At<'a> {
    subject: &'a str,
    /// Default: the step that the running code works for.
    step: Option<usize>,
    detail: Option<&'a str>,
}

impl Tracer {
    /// `plan` must be bound to `credentials`.
    pub fn new(plan: &Plan, credentials: &Credentials, journal: &Journal, causes: &Causes) -> Self {
        let secrets: Secrets = credentials.secrets().collect();
        let mut policies = IndexMap::new();
        for (name, minted) in credentials.iter() {
            let holds = |text: &[u8]| secrets.scan(text).holds(name);
            policies.insert(name.clone(), Policy::new(plan, name, minted, holds));
            let variables = minted.variables.clone();
            journal.record(CredentialEvent::CredentialMinted {
                credential: name.clone(),
                variables,
                programs_traced: plan.sandbox.trace,
            });
        }
        Self(Arc::new(Shared {
            secrets,
            journal: journal.clone(),
            causes: causes.clone(),
            policies,
            ledger: Mutex::default(),
            commands: Mutex::default(),
        }))
    }

    /// Whether there is nothing to look for.
    pub fn is_idle(&self) -> bool {
        self.0.policies.is_empty()
    }

    /// A fake gave out a token for a credential, which may go only where that credential may.
    pub fn issued(&self, credential: &str, token: &str) {
        let secret = Secret::credential(credential, token);
        self.0.journal.masker().add(secret.clone());
        self.0.secrets.add(secret);
    }

    /// What to look for, for a scan in another process.
    pub fn secrets(&self) -> Vec<Secret> {
        self.0.secrets.to_vec()
    }

    pub fn scanner(&self) -> Scanner {
        Scanner::new(&self.0.secrets)
    }

    /// Records that something which may hold a credential was not looked into.
    pub fn unscanned(&self, subject: &str, reason: &str) {
        if !self.is_idle() {
            self.0.ledger.lock().unscanned(subject, reason, &self.0.journal);
        }
    }

    /// Records a scan's result. `verdict` gives the channel and whether the policy permits it.
    fn judge(&self, scan: &Scan, at: &At, verdict: impl Fn(&str, &Policy) -> (Channel, bool)) {
        for Found { name, encoding } in &scan.found {
            let Some(policy) = self.0.policies.get(name) else {
                continue;
            };
            let (channel, permitted) = verdict(name, policy);
            let sighting = Sighting {
                credential: name.clone(),
                channel,
                subject: at.subject.into(),
                permitted,
                step: at.step.or_else(|| self.0.journal.causing_step()),
                encoding: *encoding,
                detail: at.detail.map(String::from),
            };
            self.0.ledger.lock().sighting(sighting, &self.0.journal);
        }
        // It does not matter what is hidden in a place where everything may go.
        if let Some(reason) = &scan.incomplete
            && self.0.policies.iter().any(|(name, policy)| !verdict(name, policy).1)
        {
            self.unscanned(at.subject, reason);
        }
    }
}
