//! From a `[fake.NAME]` table to a running fake.

use std::sync::Arc;

use backlot_clock::Clock;

use crate::model::other_paths::OtherPaths;
use crate::model::{Core, Vendor, VendorFake};
use crate::{Fake, FakeSpec, Minted, Observation, Observer};

/// What a fake needs besides its table.
#[derive(Clone)]
pub struct Setup {
    /// The NAME of `[fake.NAME]`.
    pub name: String,
    /// The only credential that it accepts. With none, it asks for none.
    pub credential: Option<Minted>,
    pub observer: Observer,
    /// Times its pauses, and dates its answers and tokens.
    pub clock: Clock,
}

impl Setup {
    /// Has a secret that the fake issued, or saw its server issue, masked and traced as a part of
    /// the fake's credential: it may go only where that credential may. Call this before the answer
    /// that holds the secret is returned. A fake without a credential gets it masked, no more.
    pub fn trace_secret(&self, secret: &str) {
        (self.observer)(Observation::TokenIssued { token: secret.into() });
    }
}

#[derive(Debug, thiserror::Error)]
#[error("fake `{name}`: {reason}")]
pub struct BuildError {
    pub name: String,
    pub reason: String,
}

/// Builds the fake for a table that passed [`FakeSpec::validate`].
pub fn build(spec: &FakeSpec, setup: Setup) -> Result<Arc<dyn Fake>, BuildError> {
    let name = setup.name.clone();
    let refuse = |reason: String| BuildError { name: name.clone(), reason };
    let kind = spec.kind_of(&name).ok_or_else(|| refuse("it needs a `kind`".into()))?;
    (kind.descriptor().build)(spec, setup).map_err(refuse)
}

/// Builds a model vendor's fake around the core that they all share.
pub(crate) fn vendor<V: Vendor>(
    spec: &FakeSpec,
    setup: Setup,
    new: impl FnOnce(Core) -> V,
) -> Result<Arc<dyn Fake>, String> {
    let other_paths = OtherPaths::new(spec, &setup)?;
    let core = Core::new(spec, setup).map_err(|error| error.to_string())?;
    Ok(Arc::new(VendorFake { vendor: Arc::new(new(core)), other_paths }))
}
