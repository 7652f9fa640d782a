//! Vertex AI: models under a project and a location, behind OAuth.

use std::sync::Arc;

use http::StatusCode;
use serde_json::{Value, json};

use super::token::{self, Tokens};
use super::{MODELS, Method, errors, serve_chat, serve_native};
use crate::anthropic::{self, Host};
use crate::model::{Core, Refusal, Vendor};
use crate::{Answer, Api, Class, ErrorKind, FakeSpec, RequestView, Rule};

pub(crate) struct Vertex {
    core: Core,
    tokens: Tokens,
    project: String,
    location: Option<String>,
}

/// A call on a model.
struct Prediction<'a> {
    project: &'a str,
    location: &'a str,
    format: Format<'a>,
}

enum Format<'a> {
    Native(&'a str, Method),
    Chat,
    Claude(&'a str),
}

enum Endpoint<'a> {
    Token,
    Models,
    Predict(Prediction<'a>),
}

impl<'a> Endpoint<'a> {
    fn of(view: &'a RequestView) -> Option<Self> {
        let segments: Vec<_> = view.path.split('/').skip(1).collect();
        let (project, location, rest) = match (view.method.as_str(), segments.as_slice()) {
            ("POST", ["token"] | ["oauth2", "v4", "token"]) => return Some(Self::Token),
            ("GET", ["v1" | "v1beta1", "publishers", "google", "models"]) => {
                return Some(Self::Models);
            }
            ("POST", ["v1" | "v1beta1", "projects", project, "locations", place, rest @ ..]) => {
                (*project, *place, rest)
            }
            _ => return None,
        };
        let format = match rest {
            ["endpoints", "openapi", "chat", "completions"] => Format::Chat,
            ["publishers", "google", "models", resource] => {
                let (model, method) = Method::split(resource)?;
                Format::Native(model, method)
            }
            ["publishers", "anthropic", "models", resource] => match resource.rsplit_once(':')? {
                ("count-tokens", _) => return None,
                (model, "rawPredict" | "streamRawPredict") => Format::Claude(model),
                _ => return None,
            },
            _ => return None,
        };
        Some(Self::Predict(Prediction { project, location, format }))
    }
}

impl Vertex {
    pub fn new(spec: &FakeSpec, core: Core) -> Self {
        Self {
            core,
            tokens: Tokens::new(spec.vertex.token_lifetime),
            project: spec.vertex.project().into(),
            location: spec.vertex.location.clone(),
        }
    }

    fn predict(&self, view: &RequestView, call: &Prediction<'_>) -> Result<Answer, Refusal> {
        let (core, contract) = (&self.core, self.core.contract(Api::Vertex));
        let Prediction { project, location, .. } = *call;
        contract.check(Rule::Project, || {
            let message = format!("Permission denied on resource project {project}.");
            let refusal =
                Refusal::new(ErrorKind::PermissionDenied, message).code("CONSUMER_INVALID");
            let note = format!("the service account belongs to `{}`", self.project);
            (project != self.project).then(|| refusal.noting(note))
        })?;
        contract.check(Rule::Location, || {
            let why = self.misplacement(&view.host, location)?;
            let message = format!(
                "Publisher Model in `projects/{project}/locations/{location}` was not found or \
                 your project does not have access to it."
            );
            Some(Refusal::new(ErrorKind::NotFound, message).noting(why))
        })?;
        match call.format {
            Format::Native(model, method) => serve_native(core, Api::Vertex, view, model, method),
            Format::Chat => serve_chat(core, view),
            Format::Claude(model) => anthropic::serve(core, view, Host::Vertex { model }),
        }
    }

    /// Why the models cannot be reached in this location through this host.
    fn misplacement(&self, host: &str, location: &str) -> Option<String> {
        let multi_regional =
            || host.strip_prefix("aiplatform.")?.strip_suffix(".rep.googleapis.com");
        match host.strip_suffix("-aiplatform.googleapis.com").or_else(multi_regional) {
            Some("global") => Some("the global host is aiplatform.googleapis.com".into()),
            Some(served) if served != location => Some(format!("this host serves `{served}`")),
            _ => {
                let only = self.location.as_ref().filter(|only| *only != location)?;
                Some(format!("the models are in `{only}`"))
            }
        }
    }
}

impl Vendor for Vertex {
    fn core(&self) -> &Core {
        &self.core
    }

    fn class(&self, view: &RequestView) -> Class {
        match Endpoint::of(view) {
            Some(Endpoint::Token) => Class::Token,
            Some(Endpoint::Predict(call)) => match call.format {
                Format::Native(_, Method::CountTokens) => Class::Other,
                _ => Class::Model,
            },
            _ => Class::Other,
        }
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        let body = match Endpoint::of(view).ok_or(ErrorKind::NotFound)? {
            Endpoint::Token => self.tokens.exchange(&self.core, view)?,
            Endpoint::Predict(call) => {
                self.tokens.authenticate(&self.core, view)?;
                return self.predict(view, &call);
            }
            Endpoint::Models => {
                self.tokens.authenticate(&self.core, view)?;
                let describe = |id| json!({ "name": format!("publishers/google/models/{id}") });
                let models: Value = self.core.models(&MODELS).into_iter().map(describe).collect();
                json!({ "publisherModels": models })
            }
        };
        Ok(Answer::json(StatusCode::OK, &body))
    }

    fn envelope(&self, view: &RequestView, refusal: &Refusal) -> Answer {
        // Google's front end answers for these before Anthropic sees the request.
        let is_googles = matches!(refusal.error.kind().usual_status(), 401..=404 | 429);
        match Endpoint::of(view) {
            Some(Endpoint::Token) => token::error_answer(refusal),
            Some(Endpoint::Predict(call)) => match call.format {
                Format::Chat => errors::chat_answer(refusal),
                Format::Claude(_) if !is_googles => anthropic::error_answer(refusal),
                _ => errors::answer(refusal),
            },
            _ => errors::answer(refusal),
        }
    }

    fn expire(&self) {
        self.tokens.expire();
    }
}
