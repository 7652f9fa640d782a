//! From a `[fake.NAME]` table to a running fake.

use std::sync::Arc;

use crate::routes::HttpFake;
use crate::{Fake, FakeSpec, Kind, Minted, Observer};

/// What a fake needs besides its table.
#[derive(Clone)]
pub struct Setup {
    /// The NAME of `[fake.NAME]`.
    pub name: String,
    /// The only credential that it accepts. With none, it asks for none.
    pub credential: Option<Minted>,
    pub observer: Observer,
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
    let refuse = |reason: String| BuildError {
        name: name.clone(),
        reason,
    };
    let kind = spec.kind_of(&name);
    match kind.ok_or_else(|| refuse("it needs a `kind`".into()))? {
        Kind::Http => Ok(Arc::new(HttpFake::new(spec, setup).map_err(refuse)?)),
        Kind::Forward => Err(refuse("the server that it forwards to answers".into())),
        kind => Err(refuse(format!("`{kind}` is not supported yet"))),
    }
}
