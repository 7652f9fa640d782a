//! Is shown everything that leaves a program, judges each credential in it, and records that.

mod file;
mod process;
mod reads;
mod script;
mod traffic;

use std::sync::Arc;

use backlot_fakes::{FakeSpec, Minted};
use indexmap::IndexMap;
use parking_lot::{Mutex, RwLock};

pub use process::Exec;
pub use traffic::{Place, Watch};

use super::Credential;
use super::ledger::Ledger;
use super::policy::{Policy, Receiver};
use crate::causes::Causes;
use crate::journal::credential::{Channel, RequestPlace, Sighting};
use crate::journal::{Attribution, CredentialEvent, Journal};
use crate::model::{PerScope, ScopeId, StepId};
use crate::scan::{Found, Masker, Scan, Scanner, Secret, Secrets};

/// No method fails or waits, and each is free while the sandbox has no credential.
///
/// A credential is looked for in the whole sandbox, for as long as the scope that added it is open.
/// Each sighting goes to the scope that caused it.
#[derive(Clone)]
pub struct CredentialTracer(Arc<Shared>);

struct Shared {
    secrets: Secrets,
    masker: Masker,
    causes: Causes,
    are_programs_traced: bool,
    known: RwLock<Known>,
    accounts: PerScope<Arc<Account>>,
    writers: Mutex<reads::Writers>,
}

#[derive(Default)]
struct Known {
    /// By name, each with the scope that added it.
    credentials: IndexMap<String, (ScopeId, Credential)>,
    receivers: Vec<Receiver>,
}

/// What is kept for one scope.
struct Account {
    journal: Journal,
    ledger: Mutex<Ledger>,
    commands: Mutex<process::PlacedCommands>,
}

/// What a sighting says besides which credential it was.
struct At<'a> {
    subject: &'a str,
    /// Default: the step that the running code works for.
    step: Option<StepId>,
    detail: Option<&'a str>,
}

/// The masked command lines of a process and of those who started it, nearest first.
pub type Lineage = Vec<Arc<str>>;

/// What is known of some sightings only.
#[derive(Default)]
struct Circumstances<'a> {
    by: &'a [Arc<str>],
    place: Option<RequestPlace>,
}

impl Known {
    fn policy<'a>(&'a self, credential: &'a Credential) -> Policy<'a> {
        Policy { credential, receivers: &self.receivers }
    }
}

impl Account {
    fn new(journal: &Journal) -> Arc<Self> {
        let journal = journal.clone();
        Arc::new(Self { journal, ledger: Mutex::default(), commands: Mutex::default() })
    }
}

impl CredentialTracer {
    pub fn new(root: &Journal, causes: &Causes, are_programs_traced: bool) -> Self {
        Self(Arc::new(Shared {
            secrets: Secrets::default(),
            masker: root.masker().clone(),
            causes: causes.clone(),
            are_programs_traced,
            known: RwLock::default(),
            accounts: PerScope::new(Account::new(root)),
            writers: Mutex::default(),
        }))
    }

    /// The new scope's table of credentials has a row for each that exists already.
    pub fn open_scope(&self, journal: &Journal) {
        self.0.accounts.open(journal.scope(), Account::new(journal));
        for (_, credential) in self.0.known.read().credentials.values() {
            self.announce(credential, journal);
        }
    }

    /// Call it when nothing more will be recorded for the scope, since its values are then unmasked.
    pub fn close_scope(&self, scope: ScopeId) {
        self.remove_receivers(scope);
        for name in self.remove_credentials(scope) {
            self.0.masker.remove_credential(&name);
        }
        self.0.accounts.close(scope);
    }

    /// False if the sandbox has a credential of that name already.
    pub fn add(&self, scope: ScopeId, credential: Credential) -> bool {
        let mut known = self.0.known.write();
        if known.credentials.contains_key(&credential.name) {
            return false;
        }
        for secret in credential.secrets() {
            self.0.masker.add(secret.clone());
            self.0.secrets.add(secret);
        }
        self.announce(&credential, &self.0.accounts.get(scope).journal);
        known.credentials.insert(credential.name.clone(), (scope, credential));
        true
    }

    fn announce(&self, credential: &Credential, journal: &Journal) {
        journal.record(CredentialEvent::CredentialMinted {
            credential: credential.name.clone(),
            variables: credential.minted.variables.clone(),
            programs_traced: self.0.are_programs_traced,
            reads_watched: credential.has_files().then_some(credential.are_reads_watched),
        });
    }

    /// Stops looking for a scope's credentials, and gives their names. They stay masked.
    pub fn remove_credentials(&self, scope: ScopeId) -> Vec<String> {
        let credentials = &mut self.0.known.write().credentials;
        let removed = credentials.extract_if(.., |_, (owner, _)| *owner == scope);
        let names: Vec<_> = removed.map(|(name, _)| name).collect();
        names.iter().for_each(|name| self.0.secrets.remove_credential(name));
        names
    }

    /// The credential that a fake asks for may go to its hosts.
    pub fn add_receiver(&self, scope: ScopeId, name: &str, spec: &FakeSpec) {
        let receivers = &mut self.0.known.write().receivers;
        receivers.retain(|other| (other.scope, &*other.name) != (scope, name));
        receivers.push(Receiver::new(scope, name, spec));
    }

    pub fn remove_receivers(&self, scope: ScopeId) {
        self.0.known.write().receivers.retain(|receiver| receiver.scope != scope);
    }

    pub fn minted(&self, name: &str) -> Option<Minted> {
        Some(self.0.known.read().credentials.get(name)?.1.minted.clone())
    }

    /// The variables for the credentials of these scopes. A later one wins.
    pub fn variables(&self, scopes: &[ScopeId]) -> Vec<(String, String)> {
        let known = self.0.known.read();
        let own = known.credentials.values().filter(|(scope, _)| scopes.contains(scope));
        own.flat_map(|(_, credential)| credential.variables()).collect()
    }

    /// Whether there is nothing to look for.
    pub fn is_idle(&self) -> bool {
        self.0.known.read().credentials.is_empty()
    }

    /// A fake gave out a token for a credential, which may go only where that credential may.
    pub fn issued(&self, credential: &str, token: &str) {
        let secret = Secret::credential(credential, token);
        self.0.masker.add(secret.clone());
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
            let account = self.account(None);
            account.ledger.lock().unscanned(subject, reason, &account.journal);
        }
    }

    /// That of the step's scope, or else of the scope that the running code works for.
    fn account(&self, step: Option<StepId>) -> Arc<Account> {
        let current = || Attribution::current().unwrap_or_default().scope;
        self.0.accounts.get(step.map_or_else(current, |step| step.scope))
    }

    /// Records a scan's result. `verdict` gives the channel and whether the policy permits it.
    fn judge(&self, scan: &Scan, at: &At, verdict: impl Fn(&str, &Policy) -> (Channel, bool)) {
        self.judge_in(&Circumstances::default(), scan, at, verdict);
    }

    fn judge_in(
        &self,
        circumstances: &Circumstances,
        scan: &Scan,
        at: &At,
        verdict: impl Fn(&str, &Policy) -> (Channel, bool),
    ) {
        if scan.is_clean() {
            return;
        }
        let (account, known) = (self.account(at.step), self.0.known.read());
        let Account { journal, ledger, .. } = &*account;
        let verdict =
            |credential: &Credential| verdict(&credential.name, &known.policy(credential));
        for Found { name, encoding } in &scan.found {
            let Some((_, credential)) = known.credentials.get(name) else {
                continue;
            };
            let (channel, permitted) = verdict(credential);
            let is_own_host = || {
                let policy = known.policy(credential);
                policy.permits_host(at.subject) || policy.permits_fake(at.subject)
            };
            // Every descendant inherits a variable, and each one's ancestry would fill the journal.
            let is_routine = permitted && channel == Channel::Environment;
            let by = if is_routine { &[] } else { circumstances.by };
            let sighting = Sighting {
                misplaced: channel == Channel::Host && !permitted && is_own_host(),
                place: circumstances.place.clone(),
                by: by.iter().map(ToString::to_string).collect(),
                credential: name.clone(),
                channel,
                subject: at.subject.into(),
                permitted,
                step: at.step.map_or_else(|| journal.causing_step(), StepId::position),
                encoding: (*encoding).into(),
                detail: at.detail.map(String::from),
            };
            ledger.lock().sighting(sighting, journal);
        }
        // It does not matter what is hidden in a place where everything may go.
        if let Some(reason) = &scan.incomplete
            && known.credentials.values().any(|(_, credential)| !verdict(credential).1)
        {
            ledger.lock().unscanned(at.subject, reason, journal);
        }
    }
}
