//! From a client's messages to the calls that the network records and faults.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::StatusCode;
use serde_json::Value;

use super::{Asks, Dialect, Message, Refusal, Request};
use crate::{Answer, Call, Class, ErrorReply, RequestView, Session};

/// One client's connection to a JSON-RPC server.
pub(crate) trait Service: Send + Sync + 'static {
    const DIALECT: Dialect;

    fn class(&self, view: &RequestView) -> Class;
    fn asks(&self) -> &Asks;
    /// Refuses a request or notification before it takes effect.
    fn vet(&self, view: &RequestView) -> Result<(), Refusal>;
    fn request(self: Arc<Self>, request: Request) -> Result<Answer, Refusal>;
    fn notification(&self, _method: &str, _params: &Value) {}

    /// How this server words an error that a reply or a fault asked for.
    fn word(error: &ErrorReply) -> Refusal;

    /// Reports a refusal that is the client's fault.
    fn report(&self, view: &RequestView, refusal: &Refusal);
}

/// A service on stdio.
pub(crate) struct Connection<S>(pub(crate) Arc<S>);

impl<S: Service> Session for Connection<S> {
    fn receive(&self, message: Bytes) -> Box<dyn Call> {
        let service = Arc::clone(&self.0);
        let view = view_of(RequestView::default().message("", message), service.asks());
        Box::new(Deferred {
            class: service.class(&view),
            view,
            answer: move |view: &RequestView| {
                dispatch(&service, view).unwrap_or_else(|refusal| refuse::<S>(view, &refusal))
            },
            fail: |view, error| refuse::<S>(view, &S::word(error)),
        })
    }
}

/// Puts the message's method in the view. A response has that of the request which it answers.
pub(crate) fn view_of(mut view: RequestView, asks: &Asks) -> RequestView {
    let method = view.json().and_then(|message| match &message["method"] {
        Value::String(method) => Some(method.clone()),
        _ => asks.method_of(message["id"].as_u64()?),
    });
    if let Some(method) = method {
        view.method = method;
    }
    view
}

/// Lets a message take effect.
pub(crate) fn dispatch<S: Service>(
    service: &Arc<S>,
    view: &RequestView,
) -> Result<Answer, Refusal> {
    let act = |message| {
        service.vet(view)?;
        match message {
            Message::Request(request) => return Arc::clone(service).request(request),
            Message::Notification { method, params } => service.notification(&method, &params),
            Message::Response { id, outcome } => {
                if let Some(id) = id.as_u64() {
                    service.asks().resolve(id, outcome);
                }
            }
        }
        Ok(Answer::empty(StatusCode::ACCEPTED))
    };
    let answer = Message::read(view, S::DIALECT).and_then(act);
    answer.inspect_err(|refusal| service.report(view, refusal))
}

fn refuse<S: Service>(view: &RequestView, refusal: &Refusal) -> Answer {
    let error = match (Message::read(view, S::DIALECT), S::DIALECT) {
        (Ok(Message::Request(request)), _) => Some(request.error(refusal)),
        (Ok(_), _) | (Err(_), Dialect::Bare) => None,
        (Err(_), Dialect::Standard) => {
            let request = view.json().filter(|it| it.get("method").is_some());
            let id = request.map_or(&Value::Null, |request| &request["id"]);
            Some(S::DIALECT.error(id, refusal))
        }
    };
    Answer::messages(refusal.status, error)
}

/// A call that is answered by a closure.
pub(crate) struct Deferred<F> {
    pub(crate) view: RequestView,
    pub(crate) class: Class,
    pub(crate) answer: F,
    pub(crate) fail: fn(&RequestView, &ErrorReply) -> Answer,
}

impl<F: FnOnce(&RequestView) -> Answer + Send> Call for Deferred<F> {
    fn class(&self) -> Class {
        self.class
    }

    fn view(&self) -> &RequestView {
        &self.view
    }

    fn answer(self: Box<Self>) -> BoxFuture<'static, Answer> {
        (self.answer)(&self.view).ready()
    }

    fn fail(self: Box<Self>, error: &ErrorReply) -> Answer {
        (self.fail)(&self.view, error)
    }
}
