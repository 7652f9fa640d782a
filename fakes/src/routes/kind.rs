//! The `http` kind of fake.

use std::path::PathBuf;
use std::sync::Arc;

use super::HttpFake;
use crate::openapi::OpenApi;
use crate::spec::{Descriptor, NETWORK, Review};
use crate::{Class, FakeSpec, HeaderValues, Route};

crate::spec::keys! {
    pub struct Keys {
        /// `http`, and vendors for other paths: the first route that matches a request answers it.
        pub routes: Vec<Route>,
        /// `http`: an OpenAPI 3 file, JSON or YAML, that requests must conform to.
        pub openapi: Option<PathBuf>,
        /// `http`: the `WWW-Authenticate` header of a 401. Default: Basic and Bearer.
        pub challenge: Option<HeaderValues>,
    }
}

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[NETWORK, Keys::NAMES],
    validate,
    cannot_restart: Some("it has no sessions to forget"),
    ..Descriptor::new("http", |spec, setup| Ok(Arc::new(HttpFake::new(spec, setup, Class::Model)?)))
};

fn validate(spec: &FakeSpec, review: &mut Review) {
    if let Some(Err(message)) = spec.http.openapi.as_deref().map(OpenApi::load) {
        review.refuse("openapi", true, &message);
    }
    if let Some(problem) = spec.http.challenge.as_ref().and_then(|it| it.problem("challenge")) {
        review.refuse("challenge", true, problem);
    }
    review.each("routes", &spec.http.routes, Review::route);
}
