//! A fake that passes its calls on to the real vendor.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use backlot_fakes::{
    Answer, BuildError, Call, Class, ErrorReply, Fake, FakeSpec, Minted, Observation, ReplyId,
    RequestView, Setup, Unused,
};
use backlot_matchers::Glob;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH};
use http::{HeaderValue, Request, Response, StatusCode};
use parking_lot::Mutex;

use super::Vendor;
use crate::journal::RunEvent;
use crate::scan::Masker;
use crate::world::forward::upstream::{self, Body};

pub(super) fn build(
    vendor: Arc<Vendor>,
    spec: &FakeSpec,
    mut setup: Setup,
) -> Result<Arc<dyn Fake>, BuildError> {
    let tokens = Arc::new(Mutex::new(HashSet::new()));
    let (observer, issued) = (setup.observer, Arc::clone(&tokens));
    setup.observer = Arc::new(move |observation| {
        if let Observation::TokenIssued { token } = &observation {
            issued.lock().insert(token.clone());
        }
        observer(observation);
    });
    let hosts = spec.hosts_of(&setup.name).into_iter();
    Ok(Arc::new(Relay {
        vendor,
        hosts: hosts.filter_map(|it| Glob::try_from(it.to_lowercase()).ok()).collect(),
        minted: setup.credential.clone().unwrap_or_default(),
        tokens,
        fake: backlot_fakes::build(spec, setup)?,
    }))
}

struct Relay {
    vendor: Arc<Vendor>,
    /// Classes each call, and answers those that are not to leave.
    fake: Arc<dyn Fake>,
    hosts: Vec<Glob>,
    minted: Minted,
    /// Those that the fake has issued for the throwaway credential.
    tokens: Arc<Mutex<HashSet<String>>>,
}

impl Fake for Relay {
    fn receive(self: Arc<Self>, request: Request<Bytes>) -> Box<dyn Call> {
        let call = Arc::clone(&self.fake).receive(request.clone());
        match self.outgoing(request, call.view()) {
            Some(request) => Box::new(Relayed { vendor: Arc::clone(&self.vendor), call, request }),
            None => call,
        }
    }

    fn expire(&self) {
        self.tokens.lock().clear();
        self.fake.expire();
    }

    fn rebind(&self, spec: &FakeSpec) {
        self.fake.rebind(spec);
    }

    /// The script is for runs without `--live`.
    fn unused(&self) -> Vec<Unused> {
        Vec::new()
    }

    fn serve_again(&self, reply: &ReplyId) {
        if let Some(tape) = &self.vendor.tape {
            tape.discard(reply);
        }
    }
}

impl Relay {
    /// The request as the vendor is to get it, if it is to get it.
    fn outgoing(&self, request: Request<Bytes>, view: &RequestView) -> Option<Request<Bytes>> {
        // The program writes the `host` header, and need not name the host that it dialled.
        let is_declared = self.hosts.iter().any(|glob| glob.is_match(&view.host));
        if !is_declared || backlot_fakes::live::is_withheld(&view.host) {
            return None;
        }
        let mut request = upstream::for_next_hop(request);
        if let Some(key) = &self.vendor.key {
            let is_throwaway =
                |it: &str| it == self.minted.value || self.tokens.lock().contains(it);
            request = key.swap_in(request, view, &self.minted, &is_throwaway)?;
        }
        // Only what is not compressed can be masked as it streams.
        let identity = HeaderValue::from_static("identity");
        request.headers_mut().insert(ACCEPT_ENCODING, identity);
        Some(request)
    }
}

struct Relayed {
    vendor: Arc<Vendor>,
    call: Box<dyn Call>,
    request: Request<Bytes>,
}

impl Call for Relayed {
    fn class(&self) -> Class {
        self.call.class()
    }

    fn view(&self) -> &RequestView {
        self.call.view()
    }

    fn answer(self: Box<Self>) -> BoxFuture<'static, Answer> {
        // On this status, clients that prefer WebSocket fall back to HTTP at once.
        if self.view().is_websocket() {
            return Answer::empty(StatusCode::UPGRADE_REQUIRED).ready();
        }
        if let Some(refusal) = upstream::refuse_oversized(self.view()) {
            return refusal.ready();
        }
        let host = self.view().host.clone();
        let tape = self.vendor.tape.as_ref().filter(|_| self.class() == Class::Model);
        let take = tape.map(|tape| tape.start());
        let Self { vendor, request, .. } = *self;
        Box::pin(async move {
            match (vendor.exchange(&host, request).await, take) {
                (Ok(response), Some(take)) => {
                    let reply = take.id();
                    upstream::answer(take.copy(response)).with_reply(reply)
                }
                (Ok(response), None) => upstream::answer(response),
                (Err(error), _) => {
                    let message = format!("--live cannot reach {host}: {error}");
                    vendor.journal.record(RunEvent::Error { message });
                    Answer::unreachable()
                }
            }
        })
    }

    fn fail(self: Box<Self>, error: &ErrorReply) -> Answer {
        self.call.fail(error)
    }
}

impl Vendor {
    async fn exchange(&self, host: &str, request: Request<Bytes>) -> io::Result<Response<Body>> {
        let mut response = upstream::send(self.dialer.dial(host).await?, request).await?;
        let headers = response.headers_mut();
        if headers.get_all(CONTENT_ENCODING).iter().any(|it| it != "identity") {
            return Err(io::Error::other("it compressed its answer, though asked not to"));
        }
        for value in headers.values_mut() {
            let masked = HeaderValue::from_bytes(&self.masker.bytes(value.as_bytes()));
            *value = masked.map_err(io::Error::other)?;
        }
        // A mask changes the length.
        headers.remove(CONTENT_LENGTH);
        Ok(response.map(|body| masked(body, &self.masker)))
    }
}

fn masked(body: Body, masker: &Masker) -> Body {
    let mut mask = masker.live_stream();
    let chunks = body.map(Some).chain(stream::iter([None]));
    let chunks = chunks.map(move |chunk| match chunk {
        Some(chunk) => Ok(mask.push(&chunk?).into()),
        None => Ok(mask.finish().into()),
    });
    chunks.boxed()
}
