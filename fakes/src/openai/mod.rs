//! OpenAI, and the vendors that copy its API: Chat Completions, and Responses over HTTP and
//! WebSocket.

pub(crate) mod chat;
mod errors;
pub(crate) mod kind;
mod responses;
mod tools;

use std::sync::Arc;

use http::StatusCode;
use serde_json::{Value, json};

use crate::model::{Core, Refusal, Vendor, estimate_tokens};
use crate::{Answer, Class, ErrorKind, ErrorReply, FakeSpec, RequestView};

const MODELS: [&str; 5] = ["gpt-5.4", "gpt-5", "gpt-4.1", "gpt-4o", "gpt-4o-mini"];

pub(crate) struct OpenAi {
    core: Core,
    offers_websocket: bool,
    memory: responses::Memory,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Endpoint<'a> {
    Chat,
    Responses,
    Upgrade,
    CountTokens,
    Models,
    Model(&'a str),
}

impl<'a> Endpoint<'a> {
    /// Compatible vendors put the same endpoints below a prefix of their own.
    fn of(view: &'a RequestView) -> Option<Self> {
        let is = |name: &str| match view.path.strip_suffix(name) {
            Some(prefix) => prefix == "/v1" || view.host != "api.openai.com",
            None => false,
        };
        let upgrade = view.header("upgrade");
        let upgrades = upgrade.is_some_and(|to| to.eq_ignore_ascii_case("websocket"));
        match view.method.as_str() {
            "POST" if is("/chat/completions") => Some(Self::Chat),
            "POST" if is("/responses") => Some(Self::Responses),
            "POST" if is("/responses/input_tokens") => Some(Self::CountTokens),
            "GET" if is("/responses") && upgrades => Some(Self::Upgrade),
            "GET" if is("/models") => Some(Self::Models),
            "GET" => Some(Self::Model(view.path.split_once("/v1/models/")?.1)),
            _ => None,
        }
    }
}

impl OpenAi {
    pub fn new(spec: &FakeSpec, core: Core) -> Self {
        Self {
            core,
            offers_websocket: spec.openai.websocket.unwrap_or(true),
            memory: responses::Memory::default(),
        }
    }

    fn authenticate(&self, view: &RequestView) -> Result<(), Refusal> {
        // `api-key` is Azure's.
        let offered = [view.bearer(), view.header("api-key")];
        if self.core.accepts(offered) {
            Ok(())
        } else if offered == [None, None] {
            let message = "You didn't provide an API key. You need to provide your API key in an \
                           Authorization header using Bearer auth.";
            Err(Refusal::new(ErrorKind::Unauthenticated, message))
        } else {
            Err(ErrorKind::Unauthenticated.into())
        }
    }
}

impl Vendor for OpenAi {
    fn core(&self) -> &Core {
        &self.core
    }

    fn class(&self, view: &RequestView) -> Class {
        match Endpoint::of(view) {
            Some(Endpoint::Chat | Endpoint::Responses) => Class::Model,
            Some(Endpoint::Upgrade) => Class::Upgrade,
            _ => Class::Other,
        }
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        let unknown = || format!("Invalid URL ({} {})", view.method, view.path);
        let unknown = || Refusal::new(ErrorKind::NotFound, unknown());
        let endpoint = Endpoint::of(view).ok_or_else(unknown)?;
        self.authenticate(view)?;
        let body = match endpoint {
            Endpoint::Chat => return chat::serve(&self.core, view),
            Endpoint::Responses => return responses::serve(&self, view),
            Endpoint::Upgrade if self.offers_websocket => return Ok(responses::accept(self, view)),
            Endpoint::Upgrade => {
                // On a 426, clients fall back to HTTP at once.
                let message = "WebSocket is not available.";
                let error = ErrorReply::new(ErrorKind::InvalidRequest, message);
                let status = Some(426);
                return Err(ErrorReply { status, ..error }.into());
            }
            Endpoint::CountTokens => json!({
                "object": "response.input_tokens",
                "input_tokens": estimate_tokens(view.body().len()),
            }),
            Endpoint::Models => {
                let models: Value = self.core.models(&MODELS).into_iter().map(model).collect();
                json!({ "object": "list", "data": models })
            }
            Endpoint::Model(id) if self.core.has_model(id) => model(id),
            Endpoint::Model(id) => return Err(errors::unknown_model(id)),
        };
        Ok(Answer::json(StatusCode::OK, &body))
    }

    fn envelope(&self, _: &RequestView, refusal: &Refusal) -> Answer {
        errors::answer(refusal)
    }

    fn restart(&self) {
        self.memory.forget();
    }
}

fn model(id: &str) -> Value {
    json!({ "id": id, "object": "model", "created": 1_750_000_000, "owned_by": "system" })
}
