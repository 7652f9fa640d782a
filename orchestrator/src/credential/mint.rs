//! The credentials of one run, and what has to be put in place for them.

use backlot_fakes::{MintError, Minted, MintedFile};
use indexmap::IndexMap;

use super::{Masker, Secret};
use crate::scenario::{Bindings, Plan};

/// They exist only in memory.
#[derive(Clone, Default)]
pub struct Credentials(IndexMap<String, Minted>);

impl Credentials {
    /// Mints one for each fake that asks for one and each `[credential.NAME]`, and has `masker`
    /// hide them. A Vertex key blocks for a moment.
    pub fn mint(plan: &Plan, masker: &Masker) -> Result<Self, MintError> {
        let mut all: IndexMap<String, Minted> = IndexMap::new();
        let asked_for = plan.fakes.iter().filter_map(|(name, fake)| fake.credential_of(name));
        for name in asked_for.chain(plan.credentials.keys().map(String::as_str)) {
            if !all.contains_key(name) {
                all.insert(name.into(), mint_one(plan, name)?);
            }
        }
        let credentials = Self(all);
        credentials.secrets().for_each(|secret| masker.add(secret));
        Ok(credentials)
    }

    pub fn minted(&self, name: &str) -> Option<&Minted> {
        self.0.get(name)
    }

    /// Gives each `${{ credential.NAME }}` its value.
    pub fn bind(&self, bindings: &mut Bindings) {
        for (name, minted) in &self.0 {
            bindings.set_credential(name, &minted.value);
        }
    }

    /// The variables to set before the scenario's own. A later one wins.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.0.values().flat_map(|minted| {
            let holders = minted.variables.iter().map(|name| (name.clone(), minted.value.clone()));
            minted.companions.iter().cloned().chain(holders)
        })
    }

    pub fn files(&self) -> impl Iterator<Item = &MintedFile> {
        self.0.values().flat_map(|minted| &minted.files)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&String, &Minted)> {
        self.0.iter()
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = Secret> {
        self.0.iter().flat_map(|(name, minted)| {
            minted.secrets.iter().map(move |value| Secret::credential(name, value.as_str()))
        })
    }
}

/// In the shape of the first vendor that accepts it.
fn mint_one(plan: &Plan, name: &str) -> Result<Minted, MintError> {
    let accepting = plan.fakes.iter().filter(|(fake, spec)| spec.credential_of(fake) == Some(name));
    let mut kinds = accepting.filter_map(|(fake, spec)| Some((spec.kind_of(fake)?, spec)));
    let mut minted = match kinds.find(|(kind, _)| kind.is_vendor()) {
        Some((kind, spec)) => kind.mint(spec)?,
        None => Minted::generic()?,
    };
    if let Some(variables) = plan.credentials.get(name).and_then(|spec| spec.env.clone()) {
        minted.variables = variables;
    }
    Ok(minted)
}
