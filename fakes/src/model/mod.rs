//! What the five model vendors share.
//!
//! A vendor module reads a request into a [`Conversation`], holds it to that vendor's rules, asks
//! the [`Core`] for a [`Completion`], and writes that in the vendor's format.

mod completion;
mod contract;
mod conversation;
pub(crate) mod embedding;
mod endpoint;
mod issued;
mod kept;
pub(crate) mod other_paths;
mod playlist;
mod reach;
mod read;
mod refusal;
mod shape;
mod shell;

use std::collections::BTreeMap;
use std::sync::Arc;

use backlot_clock::Clock;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Request;

pub(crate) use completion::{Block, Completion, Content, IssuedCall, estimate_tokens};
pub(crate) use contract::Contract;
pub(crate) use conversation::{Conversation, Part, Role, Tool, Turn, orphan, unanswered};
pub(crate) use endpoint::{Endpoint, Endpoints, Routed, json_answer};
pub(crate) use issued::{Issued, Recent};
pub(crate) use kept::{Kept, Thread};
pub(crate) use playlist::{Playlist, named_event, unnamed_event};
pub(crate) use reach::validate;
pub(crate) use refusal::Refusal;
pub(crate) use shape::{Fault, Flaw, Node, Reader, body_of, items, snake_case};

use crate::{
    Answer, Call, Class, ErrorReply, Fake, FakeSpec, Glob, MintError, Minted, Observation,
    Observer, ReplyId, RequestView, Script, Setup, Unused,
};
use other_paths::OtherPaths;

/// How many of a request's tools are kept beyond that request.
pub(crate) const MOST_TOOLS: usize = 1024;

/// One vendor's HTTPS API.
pub(crate) trait Vendor: Send + Sync + 'static {
    /// The header in which each answer has an id of its own.
    const REQUEST_ID: Option<&'static str> = None;

    fn core(&self) -> &Core;

    /// `Model` for every call that a scripted reply could answer, and `None` for a request that
    /// no endpoint serves.
    fn class(view: &RequestView) -> Option<Class>;

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal>;

    /// Puts a refusal in the envelope of the endpoint that was called.
    fn envelope(&self, view: &RequestView, refusal: &Refusal) -> Answer;

    fn expire(&self) {}

    fn restart(&self) {}
}

/// The state of a vendor fake that no wire format touches.
pub(crate) struct Core {
    pub script: Script,
    pub issued: Issued,
    pub kept: Kept,
    pub clock: Clock,
    pub credential: Option<Minted>,
    switches: BTreeMap<String, bool>,
    models: Option<Vec<String>>,
    /// The vendor's own hosts, if the table gives `hosts`, which may be a compatible vendor's.
    own_hosts: Option<Vec<Glob>>,
    observer: Observer,
}

impl Core {
    pub fn new(spec: &FakeSpec, setup: Setup) -> Result<Self, MintError> {
        let own_hosts = spec.hosts.as_ref().and(spec.kind_of(&setup.name)).map(|kind| {
            kind.default_hosts().iter().filter_map(|host| Glob::new(host).ok()).collect()
        });
        Ok(Self {
            own_hosts,
            kept: Kept::default(),
            script: Script::new(spec, setup.observer.clone()),
            issued: Issued::new()?,
            clock: setup.clock,
            credential: setup.credential,
            switches: spec.rules.clone(),
            models: spec.models.clone(),
            observer: setup.observer,
        })
    }

    pub fn observe(&self, observation: Observation) {
        (self.observer)(observation);
    }

    /// Whether one of the keys that a request offers is the credential.
    pub fn accepts<'a>(&self, offered: impl IntoIterator<Item = Option<&'a str>>) -> bool {
        let mut offered = offered.into_iter().flatten();
        let credential = self.credential.as_ref();
        credential.is_none_or(|credential| offered.any(|key| credential.accepts(key)))
    }

    /// Whether the request is meant for the vendor itself, and not for one that copies its API.
    pub fn is_own_host(&self, view: &RequestView) -> bool {
        self.own_hosts.iter().all(|hosts| hosts.iter().any(|host| host.matches_host(&view.host)))
    }

    /// The models to list: the scenario's, or else the vendor's `usual` ones.
    pub fn models<'a>(&'a self, usual: &[&'a str]) -> Vec<&'a str> {
        match &self.models {
            Some(models) => models.iter().map(String::as_str).collect(),
            None => usual.to_vec(),
        }
    }

    pub fn has_model(&self, model: &str) -> bool {
        let mut lists = self.models.iter();
        lists.all(|models| models.iter().any(|known| known == model))
    }

    fn report(&self, view: &RequestView, refusal: &Refusal) {
        if let Some(rule) = refusal.rule {
            self.observe(Observation::Violation {
                rule: rule.to_string(),
                subject: view.subject(),
                message: backlot_matchers::excerpt(&refusal.explanation(), 4000),
            });
        }
    }
}

/// Makes a [`Fake`] of a vendor.
pub(crate) struct VendorFake<V> {
    pub vendor: Arc<V>,
    pub other_paths: OtherPaths,
}

impl<V: Vendor> Fake for VendorFake<V> {
    fn receive(self: Arc<Self>, request: Request<Bytes>) -> Box<dyn Call> {
        let view = RequestView::from_http(&request);
        if V::class(&view).is_some() {
            return call(self.vendor.clone(), view);
        }
        self.other_paths.receive(request, call(self.vendor.clone(), view))
    }

    fn expire(&self) {
        self.vendor.expire();
    }

    fn restart(&self) {
        self.vendor.core().kept.forget();
        self.vendor.restart();
    }

    fn rebind(&self, spec: &FakeSpec) {
        self.vendor.core().script.rebind(spec);
        self.other_paths.rebind(spec);
    }

    fn unused(&self) -> Vec<Unused> {
        [self.vendor.core().script.unused(), self.other_paths.routes.unused()].concat()
    }

    fn serve_again(&self, reply: &ReplyId) {
        self.vendor.core().script.serve_again(reply);
        self.other_paths.routes.serve_again(reply);
    }
}

pub(crate) fn call<V: Vendor>(vendor: Arc<V>, view: RequestView) -> Box<dyn Call> {
    let class = match V::class(&view).unwrap_or(Class::Other) {
        Class::Model if vendor.core().script.is_side(&view) => Class::Side,
        class => class,
    };
    Box::new(VendorCall { vendor, view, class })
}

struct VendorCall<V> {
    vendor: Arc<V>,
    view: RequestView,
    class: Class,
}

impl<V: Vendor> Call for VendorCall<V> {
    fn class(&self) -> Class {
        self.class
    }

    fn view(&self) -> &RequestView {
        &self.view
    }

    fn answer(self: Box<Self>) -> BoxFuture<'static, Answer> {
        let Self { vendor, view, .. } = *self;
        let answer = vendor.clone().serve(&view).unwrap_or_else(|refusal| {
            vendor.core().report(&view, &refusal);
            Answer { reply: refusal.reply.clone(), ..vendor.envelope(&view, &refusal) }
        });
        with_request_id(&*vendor, answer).ready()
    }

    fn fail(self: Box<Self>, error: &ErrorReply) -> Answer {
        with_request_id(&*self.vendor, self.vendor.envelope(&self.view, &error.clone().into()))
    }
}

fn with_request_id<V: Vendor>(vendor: &V, answer: Answer) -> Answer {
    match V::REQUEST_ID.filter(|name| !answer.headers.contains_key(*name)) {
        Some(name) => answer.with_header(name, &format!("req_{}", vendor.core().issued.id())),
        None => answer,
    }
}
