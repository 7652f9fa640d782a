//! The `proxy` kind of fake. It only admits a request, with an empty 200: the network leads on.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{AUTHORIZATION, PROXY_AUTHORIZATION};
use http::{HeaderMap, Method, Request, StatusCode};

use crate::rpc::Deferred;
use crate::spec::{Descriptor, NETWORK};
use crate::{Answer, Call, Class, Fake, FakeSpec, ReplyId, RequestView, Setup, Unused};

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[NETWORK],
    cannot_restart: Some("it has no sessions to forget"),
    ..Descriptor::new("proxy", |_, setup| Ok(Arc::new(Proxy(setup))))
};

struct Proxy(Setup);

impl Fake for Proxy {
    fn receive(self: Arc<Self>, request: Request<Bytes>) -> Box<dyn Call> {
        let uri = request.uri();
        let has_target = match *request.method() {
            Method::CONNECT => uri.port_u16().is_some(),
            _ => matches!(uri.scheme_str(), Some("http" | "https")),
        };
        Box::new(Deferred {
            view: RequestView::from_http(&request),
            class: Class::Model,
            answer: move |view: &RequestView| self.admit(view, has_target),
            fail: |_, error| Answer::error(error),
        })
    }

    fn rebind(&self, _: &FakeSpec) {}

    fn unused(&self) -> Vec<Unused> {
        Vec::new()
    }

    fn serve_again(&self, _: &ReplyId) {}
}

impl Proxy {
    fn admit(&self, view: &RequestView, has_target: bool) -> Answer {
        if !has_target {
            let advice =
                "backlot: a proxy takes `CONNECT HOST:PORT`, or a request for a whole URL\n";
            return Answer::whole(StatusCode::BAD_REQUEST, "text/plain", advice);
        }
        // What the request has for the server behind the proxy does not count.
        let mut login = RequestView::default();
        let values = view.headers.get_all(PROXY_AUTHORIZATION).iter();
        login.headers = values.map(|value| (AUTHORIZATION, value.clone())).collect::<HeaderMap>();
        if self.0.credential.as_ref().is_some_and(|it| !it.is_presented_by(&login)) {
            let advice = "backlot: this proxy asks for its credential\n";
            return Answer::whole(StatusCode::PROXY_AUTHENTICATION_REQUIRED, "text/plain", advice)
                .with_header("proxy-authenticate", &format!("Basic realm=\"{}\"", self.0.name));
        }
        Answer::empty(StatusCode::OK)
    }
}
