//! Requests to a vendor's host that none of its endpoints serves: `routes` and `unknown`.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Request;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::routes::HttpFake;
use crate::{
    Answer, Call, Class, ErrorReply, Fake, FakeSpec, Observation, Observer, RequestView, Route,
    Setup,
};

crate::spec::keys! {
    pub struct Keys {
        /// Vendors: what a request is that neither the fake nor a route serves. Default: `record`.
        pub unknown: Option<Unknown>,
    }
}

/// Either way, the request gets the vendor's 404.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unknown {
    /// It is only recorded.
    Record,
    /// It is an `unscripted` finding.
    Fail,
}

pub(crate) struct OtherPaths {
    /// An `http` fake with the table's `routes`.
    pub routes: Arc<dyn Fake>,
    table: Mutex<(Vec<Route>, Option<Unknown>)>,
    observer: Observer,
}

impl OtherPaths {
    pub fn new(spec: &FakeSpec, setup: &Setup) -> Result<Self, String> {
        // Agents also call their vendor's host without a key, for settings and health checks.
        let keyless = Setup { credential: None, ..setup.clone() };
        Ok(Self {
            routes: Arc::new(HttpFake::new(spec, keyless, Class::Other)?),
            table: Mutex::new((spec.http.routes.clone(), spec.paths.unknown)),
            observer: setup.observer.clone(),
        })
    }

    pub fn rebind(&self, spec: &FakeSpec) {
        self.routes.rebind(spec);
        *self.table.lock() = (spec.http.routes.clone(), spec.paths.unknown);
    }

    /// `unserved` is the vendor's own call for this request, which answers 404.
    pub fn receive(&self, request: Request<Bytes>, unserved: Box<dyn Call>) -> Box<dyn Call> {
        let (routes, unknown) = &*self.table.lock();
        let has_route = routes.iter().any(|route| route.fits(unserved.view()));
        Box::new(OtherCall {
            routed: has_route.then(|| self.routes.clone().receive(request)),
            report_to: (*unknown == Some(Unknown::Fail)).then(|| self.observer.clone()),
            unserved,
        })
    }
}

struct OtherCall {
    unserved: Box<dyn Call>,
    routed: Option<Box<dyn Call>>,
    report_to: Option<Observer>,
}

impl Call for OtherCall {
    fn class(&self) -> Class {
        Class::Other
    }

    fn view(&self) -> &RequestView {
        self.unserved.view()
    }

    fn answer(self: Box<Self>) -> BoxFuture<'static, Answer> {
        let Self { unserved, routed, report_to } = *self;
        if let Some(routed) = routed {
            return routed.answer();
        }
        if let Some(observer) = report_to {
            let view = unserved.view();
            let path = backlot_matchers::excerpt(&view.path, 500);
            let message = format!("it does not serve {} {path}, and no route does", view.method);
            observer(Observation::Unscripted { subject: view.subject(), message });
        }
        unserved.answer()
    }

    fn fail(self: Box<Self>, error: &ErrorReply) -> Answer {
        self.unserved.fail(error)
    }
}
