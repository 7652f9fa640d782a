//! OpenAI, and the vendors that copy its API: Chat Completions, and Responses over HTTP and
//! WebSocket.

pub(crate) mod chat;
mod errors;
pub(crate) mod kind;
mod responses;
mod tools;

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use crate::model::{
    Core, Endpoint, Endpoints, Refusal, Routed, Vendor, estimate_tokens, json_answer,
};
use crate::{Answer, Class, ErrorKind, ErrorReply, FakeSpec, RequestView};

const MODELS: [&str; 5] = ["gpt-5.4", "gpt-5", "gpt-4.1", "gpt-4o", "gpt-4o-mini"];

pub(crate) struct OpenAi {
    core: Core,
    offers_websocket: bool,
    memory: responses::Memory,
}

#[rustfmt::skip]
static ENDPOINTS: LazyLock<Endpoints<OpenAi>> = LazyLock::new(|| Endpoints::new([
    Endpoint::new("POST", "{prefix*}/chat/completions", Class::Model, chat::serve),
    Endpoint::new("POST", "{prefix*}/responses", Class::Model, responses::serve),
    Endpoint::new("POST", "{prefix*}/responses/input_tokens", Class::Other, count_tokens),
    Endpoint::new("GET", "{prefix*}/responses", Class::Upgrade, upgrade).only_if(asks_for_websocket),
    Endpoint::new("GET", "{prefix*}/models", Class::Other, list_models),
    Endpoint::new("GET", ".*?(?<prefix>/v1)/models/{model*}", Class::Other, get_model),
]).only_if(has_valid_prefix));

/// Compatible vendors put the same endpoints below a prefix of their own.
fn has_valid_prefix(call: &Routed<'_>) -> bool {
    call.part("prefix") == "/v1" || call.view.host != "api.openai.com"
}

fn asks_for_websocket(call: &Routed<'_>) -> bool {
    call.view.header("upgrade").is_some_and(|to| to.eq_ignore_ascii_case("websocket"))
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
        ENDPOINTS.class(view)
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        let unknown = || format!("Invalid URL ({} {})", view.method, view.path);
        let unknown = || Refusal::new(ErrorKind::NotFound, unknown());
        let (endpoint, call) = ENDPOINTS.find(view).ok_or_else(unknown)?;
        self.authenticate(view)?;
        (endpoint.serve)(&self, &call)
    }

    fn envelope(&self, view: &RequestView, refusal: &Refusal) -> Answer {
        ENDPOINTS.refuse(view, refusal, errors::answer)
    }

    fn restart(&self) {
        self.memory.forget();
    }
}

fn upgrade(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    if openai.offers_websocket {
        return Ok(responses::accept(Arc::clone(openai), call.view));
    }
    // On a 426, clients fall back to HTTP at once.
    let error = ErrorReply::new(ErrorKind::InvalidRequest, "WebSocket is not available.");
    Err(ErrorReply { status: Some(426), ..error }.into())
}

fn count_tokens(_: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let tokens = estimate_tokens(call.view.body().len());
    json_answer(json!({ "object": "response.input_tokens", "input_tokens": tokens }))
}

fn list_models(openai: &Arc<OpenAi>, _: &Routed<'_>) -> Result<Answer, Refusal> {
    let models: Value = openai.core.models(&MODELS).into_iter().map(model).collect();
    json_answer(json!({ "object": "list", "data": models }))
}

fn get_model(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    match call.part("model") {
        id if openai.core.has_model(id) => json_answer(model(id)),
        id => Err(errors::unknown_model(id)),
    }
}

fn model(id: &str) -> Value {
    json!({ "id": id, "object": "model", "created": 1_750_000_000, "owned_by": "system" })
}
