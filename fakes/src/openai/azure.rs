//! The `azure-openai` kind of fake: OpenAI's formats below a resource's own host and deployments.

use std::sync::Arc;

use super::OpenAi;
use super::kind::Keys;
use crate::build::vendor;
use crate::live::{KeySource, Relaying};
use crate::model::{Core, Refusal, Vendor};
use crate::spec::{CONVERSATION, Descriptor, NETWORK, Review, VENDOR};
use crate::{Answer, Api, Class, ErrorKind, FakeSpec, MintError, Minted, RequestView, Rule};

const WILDCARDS: [char; 4] = ['*', '?', '[', '{'];

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[NETWORK, CONVERSATION, VENDOR, Keys::NAMES],
    hosts: &["*.openai.azure.com", "*.cognitiveservices.azure.com", "*.services.ai.azure.com"],
    validate,
    apis: &[Api::Chat, Api::Responses, Api::Azure],
    variables: |_| &["AZURE_OPENAI_API_KEY"],
    mint,
    relaying: Relaying { source: KeySource::Credential, ..Relaying::USUAL },
    ..Descriptor::new("azure-openai", |spec, setup| {
        vendor(spec, setup, |core| Azure(Arc::new(OpenAi::new(spec, core))))
    })
};

fn validate(spec: &FakeSpec, review: &mut Review) {
    let is_open = spec.hosts.as_ref().is_none_or(|all| all.iter().any(|it| it.contains(WILDCARDS)));
    let message = "anyone can rent a host at Azure, and would get your key: name yours, as in \
                   `hosts = [\"my-resource.openai.azure.com\"]`";
    review.refuse("live", spec.live == Some(true) && is_open, message);
    crate::model::validate::<Azure>(spec, review);
}

fn mint(spec: &FakeSpec, variables: &[&str]) -> Result<Minted, MintError> {
    let named = spec.hosts.iter().flatten().find(|host| !host.contains(WILDCARDS));
    let host = named.map_or("backlot.openai.azure.com", String::as_str);
    let companions = vec![
        ("AZURE_OPENAI_ENDPOINT".into(), format!("https://{host}")),
        ("OPENAI_API_VERSION".into(), "2025-04-01-preview".into()),
    ];
    Ok(Minted { companions, ..Minted::key("", 84, variables)? })
}

struct Azure(Arc<OpenAi>);

impl Vendor for Azure {
    const REQUEST_ID: Option<&'static str> = Some("x-request-id");

    fn core(&self) -> &Core {
        self.0.core()
    }

    fn class(view: &RequestView) -> Option<Class> {
        OpenAi::class(view).filter(|_| view.path.starts_with("/openai/"))
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        let missing = || Refusal::new(ErrorKind::NotFound, "Resource not found").code("404");
        Self::class(view).ok_or_else(missing)?;
        self.0.dispatch(view, || {
            if !self.core().accepts([view.header("api-key"), view.bearer()]) {
                let message =
                    "Access denied due to invalid subscription key or wrong API endpoint.";
                return Err(Refusal::new(ErrorKind::Unauthenticated, message).code("401"));
            }
            self.core().contract(Api::Azure).check(Rule::ApiVersion, || {
                let is_versioned =
                    view.path.starts_with("/openai/v1/") || view.parameter("api-version").is_some();
                (!is_versioned).then(|| missing().noting("the query has no `api-version`"))
            })
        })
    }

    fn envelope(&self, view: &RequestView, refusal: &Refusal) -> Answer {
        self.0.envelope(view, refusal)
    }

    fn restart(&self) {
        self.0.restart();
    }
}

/// The deployment in the path, which stands for the model.
pub(super) fn deployment(view: &RequestView) -> Option<&str> {
    view.path.strip_prefix("/openai/deployments/")?.split('/').next()
}
