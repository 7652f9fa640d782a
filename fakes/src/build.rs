//! From a `[fake.NAME]` table to a running fake.

use std::sync::Arc;

use crate::anthropic::Anthropic;
use crate::bedrock::Bedrock;
use crate::google::{Gemini, Vertex};
use crate::model::{Core, Vendor, VendorFake};
use crate::openai::OpenAi;
use crate::routes::HttpFake;
use crate::{Fake, FakeSpec, Kind, Minted, Observer, agents};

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
    let refuse = |reason: String| BuildError { name: name.clone(), reason };
    let core = |setup| Core::new(spec, setup).map_err(|error| refuse(error.to_string()));
    let kind = spec.kind_of(&name);
    match kind.ok_or_else(|| refuse("it needs a `kind`".into()))? {
        Kind::Openai => Ok(vendor(OpenAi::new(spec, core(setup)?))),
        Kind::Anthropic => Ok(vendor(Anthropic(core(setup)?))),
        Kind::Gemini => Ok(vendor(Gemini(core(setup)?))),
        Kind::Vertex => Ok(vendor(Vertex::new(spec, core(setup)?))),
        Kind::Bedrock => Ok(vendor(Bedrock::new(spec, core(setup)?))),
        Kind::Http => Ok(Arc::new(HttpFake::new(spec, setup).map_err(refuse)?)),
        Kind::Forward => Err(refuse("the server that it forwards to answers".into())),
        kind => agents::build(kind, spec, setup).ok_or_else(|| refuse("it is no stand-in".into())),
    }
}

fn vendor(vendor: impl Vendor) -> Arc<dyn Fake> {
    Arc::new(VendorFake(Arc::new(vendor)))
}
