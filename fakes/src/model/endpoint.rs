//! A vendor's table of endpoints, which says how each request is counted, served and refused.

use std::sync::Arc;

use http::StatusCode;
use regex::{Captures, Regex};
use serde_json::Value;

use super::Refusal;
use crate::{Answer, Class, RequestView};

type Handler<V> = fn(&Arc<V>, &Routed<'_>) -> Result<Answer, Refusal>;
type Condition = fn(&Routed<'_>) -> bool;
type Envelope = fn(&Refusal) -> Answer;

/// A request whose path fits an endpoint's.
pub(crate) struct Routed<'a> {
    pub view: &'a RequestView,
    parts: Captures<'a>,
}

impl<'a> Routed<'a> {
    /// What stands for `{name}` in the path, as it was sent. Empty if the path has no such part.
    pub fn part(&self, name: &str) -> &'a str {
        self.parts.name(name).map_or("", |part| part.as_str())
    }
}

pub(crate) struct Endpoint<V> {
    method: &'static str,
    path: Option<Regex>,
    pub class: Class,
    pub serve: Handler<V>,
    condition: Condition,
    envelope: Option<Envelope>,
}

impl<V> Endpoint<V> {
    /// `path` is a regex for the whole path, in which `{name}` stands for text within one segment
    /// and `{name*}` for any text.
    pub fn new(method: &'static str, path: &str, class: Class, serve: Handler<V>) -> Self {
        let pattern = path.replace('{', "(?<").replace("*}", ">.*?)").replace('}', ">[^/]*)");
        let regex = Regex::new(&format!("^(?:{pattern})$"));
        debug_assert!(regex.is_ok(), "the path {path} is no valid pattern");
        Self { method, path: regex.ok(), class, serve, condition: |_| true, envelope: None }
    }

    /// Leaves other requests to the endpoints that follow.
    pub fn only_if(self, condition: Condition) -> Self {
        Self { condition, ..self }
    }

    /// For an endpoint whose errors do not look like the vendor's usual ones.
    pub fn errors_as(self, envelope: Envelope) -> Self {
        Self { envelope: Some(envelope), ..self }
    }
}

/// The first endpoint that fits a request serves it.
pub(crate) struct Endpoints<V> {
    list: Vec<Endpoint<V>>,
    condition: Condition,
}

impl<V> Endpoints<V> {
    pub fn new(list: impl Into<Vec<Endpoint<V>>>) -> Self {
        Self { list: list.into(), condition: |_| true }
    }

    /// A condition that each endpoint has besides its own.
    pub fn only_if(self, condition: Condition) -> Self {
        Self { condition, ..self }
    }

    pub fn find<'a>(&self, view: &'a RequestView) -> Option<(&Endpoint<V>, Routed<'a>)> {
        self.list.iter().filter(|endpoint| endpoint.method == view.method).find_map(|endpoint| {
            let call = Routed { view, parts: endpoint.path.as_ref()?.captures(&view.path)? };
            ((self.condition)(&call) && (endpoint.condition)(&call)).then_some((endpoint, call))
        })
    }

    pub fn class(&self, view: &RequestView) -> Option<Class> {
        self.find(view).map(|(endpoint, _)| endpoint.class)
    }

    /// The refusal in the envelope of the endpoint that was called, or else in the `usual` one.
    pub fn refuse(&self, view: &RequestView, refusal: &Refusal, usual: Envelope) -> Answer {
        self.find(view).and_then(|(endpoint, _)| endpoint.envelope).unwrap_or(usual)(refusal)
    }
}

/// How a handler answers with a 200.
pub(crate) fn json_answer(body: Value) -> Result<Answer, Refusal> {
    Ok(Answer::json(StatusCode::OK, &body))
}
