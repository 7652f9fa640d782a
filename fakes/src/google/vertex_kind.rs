//! The `vertex` kind of fake.

use super::{Vertex, account};
use crate::build::vendor;
use crate::live::{KeySource, Relaying};
use crate::spec::{CONVERSATION, Descriptor, NETWORK, VENDOR};
use crate::{Api, Span};

crate::spec::keys! {
    pub struct Keys {
        /// `vertex`: the project that the service account belongs to. Default: `backlot-project`.
        pub project: Option<String>,
        /// `vertex`: the only location that has the models. Default: any.
        pub location: Option<String>,
        /// `vertex`, `oauth`: how long an access token lasts. Default: 1h.
        pub token_lifetime: Option<Span>,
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
    mint: |spec, _| account::service_account(spec),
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

impl Keys {
    pub(super) fn project(&self) -> &str {
        self.project.as_deref().unwrap_or("backlot-project")
    }
}
