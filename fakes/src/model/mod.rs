//! What the five model vendors share.
//!
//! A vendor module reads a request into a [`Conversation`], holds it to that vendor's rules, asks
//! the [`Core`] for a [`Completion`], and writes that in the vendor's format.

mod completion;
mod conversation;
mod endpoint;
mod issued;
mod playlist;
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
pub(crate) use conversation::{Conversation, Part, Role, Tool, Turn, orphan, unanswered};
pub(crate) use endpoint::{Endpoint, Endpoints, Routed, json_answer};
pub(crate) use issued::{Issued, Recent};
pub(crate) use playlist::{Playlist, named_event, unnamed_event};
pub(crate) use refusal::Refusal;
pub(crate) use shape::{Fault, Flaw, Node, Reader, snake_case};

use crate::{
    Answer, Api, BodyError, Call, Class, ErrorKind, ErrorReply, Fake, FakeSpec, MintError, Minted,
    Observation, Observer, ReplyId, RequestView, Rule, Script, Setup, Unused,
};

/// How many of a request's tools are kept beyond that request.
pub(crate) const MOST_TOOLS: usize = 1024;

/// One vendor's HTTPS API.
pub(crate) trait Vendor: Send + Sync + 'static {
    fn core(&self) -> &Core;

    /// `Model` for every call that a scripted reply could answer.
    fn class(&self, view: &RequestView) -> Class;

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal>;

    /// Puts a refusal in the envelope of the endpoint that was called.
    fn envelope(&self, view: &RequestView, refusal: &Refusal) -> Answer;

    fn expire(&self) {}

    fn restart(&self) {}
}

/// The state of a vendor fake that no wire format touches.
pub(crate) struct Core {
    script: Script,
    pub issued: Issued,
    pub clock: Clock,
    pub credential: Option<Minted>,
    switches: BTreeMap<String, bool>,
    models: Option<Vec<String>>,
    observer: Observer,
}

impl Core {
    pub fn new(spec: &FakeSpec, setup: Setup) -> Result<Self, MintError> {
        Ok(Self {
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

    pub fn contract(&self, api: Api) -> Contract<'_> {
        Contract { core: self, api }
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

/// The rules of one API, as the scenario has switched them.
#[derive(Clone, Copy)]
pub(crate) struct Contract<'a> {
    pub core: &'a Core,
    pub api: Api,
}

impl Contract<'_> {
    /// Refuses with what `breach` finds, if the rule is on.
    pub fn check<R: Into<Refusal>>(
        self,
        rule: Rule,
        breach: impl FnOnce() -> Option<R>,
    ) -> Result<(), Refusal> {
        let switch = self.core.switches.get(&rule.to_string());
        let is_on = rule
            .clause(self.api)
            .is_some_and(|clause| switch.copied().unwrap_or(clause.is_on_by_default));
        match is_on.then(breach).flatten() {
            Some(refusal) => Err(refusal.into().breaking(rule)),
            None => Ok(()),
        }
    }

    /// Reads the JSON body with `read`. The first flaw in its shape is refused in `words`.
    pub fn read<'v, T>(
        self,
        view: &'v RequestView,
        read: impl FnOnce(Node<'_, 'v>) -> T,
        words: impl FnOnce(&Flaw) -> Refusal,
    ) -> Result<T, Refusal> {
        if view.body_error() == Some(&BodyError::TooLarge) {
            let refusal = Refusal::from(ErrorKind::TooLarge).noting(BodyError::TooLarge);
            return Err(refusal.breaking(Rule::RequestShape));
        }
        let reader = Reader::new(matches!(self.api, Api::Gemini | Api::Vertex));
        let value = read(reader.root(view.json()));
        self.check(Rule::RequestShape, || {
            let refusal = words(&reader.into_flaw()?);
            Some(match view.body_error() {
                Some(error) => refusal.noting(error),
                None => refusal,
            })
        })?;
        Ok(value)
    }

    /// Refuses a model that the scenario's `models` leaves out.
    pub fn check_model(self, model: &str, words: impl FnOnce() -> Refusal) -> Result<(), Refusal> {
        self.check(Rule::KnownModel, || (!self.core.has_model(model)).then(words))
    }
}

/// Makes a [`Fake`] of a vendor.
pub(crate) struct VendorFake<V>(pub Arc<V>);

impl<V: Vendor> Fake for VendorFake<V> {
    fn receive(self: Arc<Self>, request: Request<Bytes>) -> Box<dyn Call> {
        call(self.0.clone(), RequestView::from_http(&request))
    }

    fn expire(&self) {
        self.0.expire();
    }

    fn restart(&self) {
        self.0.restart();
    }

    fn rebind(&self, spec: &FakeSpec) {
        self.0.core().script.rebind(spec);
    }

    fn unused(&self) -> Vec<Unused> {
        self.0.core().script.unused()
    }

    fn serve_again(&self, reply: &ReplyId) {
        self.0.core().script.serve_again(reply);
    }
}

pub(crate) fn call<V: Vendor>(vendor: Arc<V>, view: RequestView) -> Box<dyn Call> {
    let class = match vendor.class(&view) {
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
        answer.ready()
    }

    fn fail(self: Box<Self>, error: &ErrorReply) -> Answer {
        self.vendor.envelope(&self.view, &error.clone().into())
    }
}
