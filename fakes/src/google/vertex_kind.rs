//! The `vertex` kind of fake.

use super::{Vertex, account};
use crate::build::vendor;
use crate::live::{KeySource, Relaying};
use crate::spec::{CONVERSATION, Descriptor, NETWORK, Review, VENDOR};
use crate::{Api, FakeSpec, MintError, Minted, Span};

crate::spec::keys! {
    pub struct Keys {
        /// `vertex`: the project that the service account belongs to. Default: `backlot-project`.
        pub project: Option<String>,
        /// `vertex`: the only location that has the models. Default: any.
        pub location: Option<String>,
        /// `vertex`, `oauth`: how long an access token lasts. Default: 1h.
        pub token_lifetime: Option<Span>,
        /// `vertex`: express mode, with an API key in place of the service account. Default: false.
        pub express: Option<bool>,
    }
}

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[NETWORK, CONVERSATION, VENDOR, Keys::NAMES],
    hosts: &[
        "aiplatform.googleapis.com",
        "*-aiplatform.googleapis.com",
        "aiplatform.*.rep.googleapis.com",
        "oauth2.googleapis.com",
        "iamcredentials.googleapis.com",
    ],
    apis: &[Api::Vertex, Api::GoogleChat, Api::Messages],
    validate,
    variables: |spec| if spec.vertex.is_express() { &["GOOGLE_API_KEY"] } else { &[] },
    mint,
    issues_tokens: true,
    relaying: Relaying {
        // What `gcloud auth print-access-token` prints.
        source: KeySource::Only("GOOGLE_OAUTH_ACCESS_TOKEN"),
        withholds: |host| TOKEN_HOSTS.contains(&host),
        ..Relaying::USUAL
    },
    ..Descriptor::new("vertex", |spec, setup| vendor(spec, setup, |core| Vertex::new(spec, core)))
};

/// Where Google's clients trade the throwaway service account for a token. The fake does that.
const TOKEN_HOSTS: [&str; 2] = ["oauth2.googleapis.com", "iamcredentials.googleapis.com"];

fn validate(spec: &FakeSpec, review: &mut Review) {
    let keys = &spec.vertex;
    let others = [
        ("live", spec.live == Some(true)),
        ("project", keys.project.is_some()),
        ("location", keys.location.is_some()),
        ("token_lifetime", keys.token_lifetime.is_some()),
    ];
    for (key, is_given) in others {
        let message = format!("`{key}` needs a service account: remove it, or `express`");
        review.refuse(key, is_given && keys.is_express(), &message);
    }
    crate::model::validate::<Vertex>(spec, review);
}

fn mint(spec: &FakeSpec, variables: &[&str]) -> Result<Minted, MintError> {
    if !spec.vertex.is_express() {
        return account::service_account(spec);
    }
    let companions = vec![("GOOGLE_GENAI_USE_VERTEXAI".into(), "true".into())];
    Ok(Minted { companions, ..Minted::key("AQ.", 50, variables)? })
}

impl Keys {
    fn is_express(&self) -> bool {
        self.express == Some(true)
    }

    pub(super) fn project(&self) -> &str {
        self.project.as_deref().unwrap_or("backlot-project")
    }
}
