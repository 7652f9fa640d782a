//! The `http` fake: any API, from a list of routes.

pub(crate) mod kind;
mod socket;

use std::sync::Arc;

use backlot_clock::Clock;
use backlot_matchers::excerpt;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_LENGTH, TRAILER, WWW_AUTHENTICATE};
use http::{HeaderValue, Request, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::openapi::OpenApi;
use crate::script::{Entry, Ledger};
use crate::spec::header_map;
use crate::{
    Answer, BodyError, Call, Class, ErrorKind, ErrorReply, Fake, FakeSpec, Frame, Observation,
    ReplyId, ReplyList, RequestView, Route, RouteBody, RouteEvent, Setup, Times, Unused,
};
use socket::Scripts;

pub(crate) struct HttpFake {
    routes: Mutex<Ledger<Route>>,
    openapi: Option<OpenApi>,
    scripts: Scripts,
    challenges: Vec<HeaderValue>,
    /// Of its requests, and of the messages on its WebSockets.
    class: Class,
    setup: Setup,
}

impl HttpFake {
    pub(crate) fn new(spec: &FakeSpec, setup: Setup, class: Class) -> Result<Self, String> {
        Ok(Self {
            routes: Mutex::new(Ledger::new(ReplyList::Routes, &spec.http.routes)),
            openapi: spec.http.openapi.as_deref().map(OpenApi::load).transpose()?,
            scripts: Scripts::default(),
            challenges: challenges(spec, &setup.name),
            class,
            setup,
        })
    }

    /// Some clients, such as git, send their credential only after a challenge.
    fn refuse(&self, error: &ErrorReply) -> Answer {
        let mut answer = Answer::error(error);
        if answer.status == StatusCode::UNAUTHORIZED {
            answer.headers.extend(self.challenges.iter().map(|it| (WWW_AUTHENTICATE, it.clone())));
        }
        answer
    }

    /// Refuses a request that no route may answer.
    fn admit(&self, view: &RequestView) -> Result<(), Box<ErrorReply>> {
        if view.body_error() == Some(&BodyError::TooLarge) {
            return Err(Box::new(ErrorKind::TooLarge.into()));
        }
        if let Some(credential) = &self.setup.credential
            && !credential.is_presented_by(view)
        {
            return Err(Box::new(ErrorKind::Unauthenticated.into()));
        }
        let Some(Err(breach)) = self.openapi.as_ref().map(|spec| spec.check(view)) else {
            return Ok(());
        };
        let message = excerpt(&breach.message, 2000);
        (self.setup.observer)(Observation::Violation {
            rule: "openapi".into(),
            subject: view.subject(),
            message: message.clone(),
        });
        Err(Box::new(ErrorReply {
            status: Some(breach.status),
            message: Some(message),
            ..ErrorReply::default()
        }))
    }

    fn answer(&self, view: &RequestView) -> Answer {
        if let Err(error) = self.admit(view) {
            return self.refuse(&error);
        }
        let fits = |route: &Route| route.fits(view);
        let taken = self.routes.lock().take(fits);
        if let Some((id, route)) = taken {
            (self.setup.observer)(Observation::Served { reply: id.clone() });
            if route.messages.is_some() {
                return self.scripts.open((id, route), view, &self.setup, self.class);
            }
            if let Some(Err(message)) = route.body.as_ref().map(RouteBody::bytes) {
                (self.setup.observer)(Observation::Unscripted { subject: view.subject(), message });
            }
            return route.answer(self.setup.clock.clone()).with_reply(id);
        }
        if self.routes.lock().has(fits) {
            (self.setup.observer)(Observation::Unscripted {
                subject: view.subject(),
                message: "every route for this request has used up its `times`".into(),
            });
        }
        Answer::error(&ErrorKind::NotFound.into())
    }
}

fn challenges(spec: &FakeSpec, name: &str) -> Vec<HeaderValue> {
    let usual = || ["Basic", "Bearer"].map(|scheme| format!("{scheme} realm=\"{name}\"")).into();
    let texts = spec.http.challenge.clone().map_or_else(usual, |values| values.0);
    texts.into_iter().filter_map(|text| text.try_into().ok()).collect()
}

impl Fake for HttpFake {
    fn receive(self: Arc<Self>, request: Request<Bytes>) -> Box<dyn Call> {
        let view = RequestView::from_http(&request);
        Box::new(HttpCall { fake: self, view })
    }

    fn rebind(&self, spec: &FakeSpec) {
        self.routes.lock().rebind(&spec.http.routes);
    }

    fn unused(&self) -> Vec<Unused> {
        let mut unused = self.routes.lock().unused();
        self.scripts.add_unfinished(&mut unused);
        unused
    }

    fn serve_again(&self, reply: &ReplyId) {
        self.routes.lock().serve_again(reply);
        self.scripts.finish(reply);
    }
}

struct HttpCall {
    fake: Arc<HttpFake>,
    view: RequestView,
}

impl Call for HttpCall {
    fn class(&self) -> Class {
        self.fake.class
    }

    fn view(&self) -> &RequestView {
        &self.view
    }

    fn answer(self: Box<Self>) -> BoxFuture<'static, Answer> {
        self.fake.answer(&self.view).ready()
    }

    fn fail(self: Box<Self>, error: &ErrorReply) -> Answer {
        self.fake.refuse(error)
    }
}

impl Answer {
    /// An error in no vendor's envelope.
    pub fn error(error: &ErrorReply) -> Self {
        let kind = error.kind();
        let message = error.message_or(kind.usual_message());
        let envelope = json!({ "error": { "type": kind, "message": message } });
        let status = error.status_or(kind.usual_status());
        Self::json(status, error.json.as_ref().unwrap_or(&envelope)).with_retry_after(error)
    }

    /// Adds `retry-after` and the finer `retry-after-ms`, if the error has a delay.
    pub(crate) fn with_retry_after_ms(self, error: &ErrorReply) -> Self {
        let answer = self.with_retry_after(error);
        match error.retry_after {
            Some(delay) => answer.with_header("retry-after-ms", &delay.0.as_millis().to_string()),
            None => answer,
        }
    }

    /// Adds `retry-after`, which counts whole seconds, if the error has a delay.
    pub(crate) fn with_retry_after(self, error: &ErrorReply) -> Self {
        match error.retry_after {
            Some(delay) => {
                let seconds = delay.0.as_millis().div_ceil(1000);
                self.with_header("retry-after", &seconds.to_string())
            }
            None => self,
        }
    }
}

impl Entry for Route {
    fn bounds(&self) -> (u32, Option<u32>) {
        self.times.map_or((1, None), Times::bounds)
    }

    fn summary(&self) -> String {
        let path = self.path.as_ref().map_or("*", |path| path.as_str());
        match &self.method {
            Some(method) => format!("{method} {path}"),
            None => path.into(),
        }
    }
}

impl Route {
    pub(crate) fn fits(&self, view: &RequestView) -> bool {
        let mut method = self.method.iter();
        method.all(|method| method.eq_ignore_ascii_case(&view.method))
            && (self.messages.is_none() || view.is_websocket())
            && self.path.iter().all(|path| view.has_path(path))
            && self.when.iter().all(|when| when.matches(view))
    }

    fn answer(self, clock: Clock) -> Answer {
        let status = self.status.and_then(|status| StatusCode::from_u16(status).ok());
        let status = status.unwrap_or(StatusCode::OK);
        let mut answer = match (self.body, self.json) {
            (Some(body), _) => match body.bytes() {
                Ok(bytes) => Answer::whole(status, body.content_type(), bytes),
                Err(problem) => return Answer::error(&ErrorReply::new(ErrorKind::Server, problem)),
            },
            (_, Some(json)) => Answer::json(status, &json),
            _ if self.events.is_empty() => Answer::empty(status),
            _ => {
                let frames =
                    stream::iter(self.events).filter_map(move |event| event.play(clock.clone()));
                Answer { status, ..Answer::stream("text/event-stream", frames) }
            }
        };
        if !self.trailers.is_empty() {
            // On HTTP/1.1, trailers need chunks, and must be announced.
            answer.headers.remove(CONTENT_LENGTH);
            let trailers = header_map(&self.trailers);
            answer.headers.extend(trailers.keys().map(|name| (TRAILER, name.clone().into())));
            answer.trailers = Some(Box::new(|| trailers));
        }
        answer.headers.extend(header_map(&self.headers));
        answer
    }
}

impl RouteEvent {
    async fn play(self, clock: Clock) -> Option<Frame> {
        if let Some(pause) = self.pause {
            clock.sleep(pause.0).await;
        }
        if let Some(text) = self.text {
            return Some(Frame::event(text));
        }
        let data = self.data.map(|data| match data {
            Value::String(text) => text.replace("\r\n", "\n"),
            value => value.to_string(),
        });
        let name = self.event.iter().map(|name| format!("event: {name}\n"));
        let id = self.id.iter().map(|id| format!("id: {id}\n"));
        let lines = data.iter().flat_map(|data| data.split(['\n', '\r']));
        let lines = lines.map(|line| format!("data: {line}\n"));
        let event: String = name.chain(id).chain(lines).collect();
        (!event.is_empty()).then(|| Frame::event(event + "\n"))
    }
}
