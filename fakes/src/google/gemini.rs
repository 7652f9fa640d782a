//! The Gemini API, which takes an API key.

use std::sync::Arc;

use http::StatusCode;
use serde_json::{Value, json};

use super::{MODELS, Method, errors, serve_chat, serve_native};
use crate::model::{Core, Refusal, Vendor};
use crate::{Answer, Api, Class, ErrorKind, RequestView};

pub(crate) struct Gemini(pub Core);

enum Endpoint<'a> {
    Native(&'a str, Method),
    Chat,
    ChatModels,
    Models,
    Model(&'a str),
}

impl<'a> Endpoint<'a> {
    fn of(view: &'a RequestView) -> Option<Self> {
        let versions = ["/v1/", "/v1beta/", "/v1alpha/"];
        let path = versions.iter().find_map(|version| view.path.strip_prefix(version))?;
        match (view.method.as_str(), path) {
            ("POST", "openai/chat/completions" | "chat/completions") => Some(Self::Chat),
            ("GET", "openai/models") => Some(Self::ChatModels),
            ("GET", "models") => Some(Self::Models),
            ("GET", _) => path.strip_prefix("models/").map(Self::Model),
            ("POST", _) => {
                let (model, method) = Method::split(path.strip_prefix("models/")?)?;
                Some(Self::Native(model, method))
            }
            _ => None,
        }
    }
}

impl Gemini {
    fn authenticate(&self, view: &RequestView) -> Result<(), Refusal> {
        let parameter = view.parameter("key");
        let offered = [view.header("x-goog-api-key"), parameter.as_deref(), view.bearer()];
        if self.0.accepts(offered) {
            Ok(())
        } else if offered.iter().all(Option::is_none) {
            let message = "Method doesn't allow unregistered callers (callers without established \
                           identity). Please use API Key or other form of API consumer identity to \
                           call this API.";
            Err(Refusal::new(ErrorKind::PermissionDenied, message))
        } else {
            // A 400, and not a 401.
            Err(Refusal::from("API key not valid. Please pass a valid API key.")
                .code("API_KEY_INVALID"))
        }
    }
}

impl Vendor for Gemini {
    fn core(&self) -> &Core {
        &self.0
    }

    fn class(&self, view: &RequestView) -> Class {
        match Endpoint::of(view) {
            Some(Endpoint::Chat | Endpoint::Native(_, Method::Generate | Method::Stream)) => {
                Class::Model
            }
            _ => Class::Other,
        }
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        let core = &self.0;
        let endpoint = Endpoint::of(view).ok_or(ErrorKind::NotFound)?;
        self.authenticate(view)?;
        let list = |describe: fn(&str) -> Value| -> Value {
            core.models(&MODELS).into_iter().map(describe).collect()
        };
        let body = match endpoint {
            Endpoint::Native(model, method) => {
                return serve_native(core, Api::Gemini, view, model, method);
            }
            Endpoint::Chat => return serve_chat(core, view),
            Endpoint::ChatModels => json!({ "object": "list", "data": list(chat_model) }),
            Endpoint::Models => json!({ "models": list(model) }),
            Endpoint::Model(id) if core.has_model(id) => model(id),
            Endpoint::Model(id) => return Err(errors::unknown_model(id)),
        };
        Ok(Answer::json(StatusCode::OK, &body))
    }

    fn envelope(&self, view: &RequestView, refusal: &Refusal) -> Answer {
        match Endpoint::of(view) {
            Some(Endpoint::Chat) => errors::chat_answer(refusal),
            _ => errors::answer(refusal),
        }
    }
}

fn model(id: &str) -> Value {
    json!({
        "name": format!("models/{id}"),
        "version": "001",
        "displayName": id,
        "inputTokenLimit": 1_048_576,
        "outputTokenLimit": 65_536,
        "supportedGenerationMethods": ["generateContent", "countTokens"],
    })
}

fn chat_model(id: &str) -> Value {
    json!({ "id": format!("models/{id}"), "object": "model", "owned_by": "google" })
}
