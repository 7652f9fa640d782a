//! OpenAI, and the vendors that copy its API: Chat Completions, and Responses over HTTP and
//! WebSocket.

pub(crate) mod azure;
pub(crate) mod chat;
mod conversations;
pub(crate) mod embeddings;
mod errors;
pub(crate) mod kind;
mod responses;
mod tools;

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

pub(crate) use errors::answer as error_answer;

use crate::model::{
    Contract, Core, Endpoint, Endpoints, Refusal, Routed, Vendor, estimate_tokens, json_answer,
};
use crate::{Answer, Api, Class, ErrorKind, ErrorReply, FakeSpec, RequestView};

const MODELS: [&str; 5] = ["gpt-5.4", "gpt-5", "gpt-4.1", "gpt-4o", "gpt-4o-mini"];

pub(crate) struct OpenAi {
    core: Arc<Core>,
    /// Another vendor serves OpenAI's formats, with its own checks on parameters.
    is_hosted: bool,
    offers_websocket: bool,
    conversations: conversations::Store,
    memory: responses::Memory,
}

#[rustfmt::skip]
static ENDPOINTS: LazyLock<Endpoints<OpenAi>> = LazyLock::new(|| Endpoints::new([
    Endpoint::new("POST", "{prefix*}/chat/completions", Class::Model, chat::serve),
    Endpoint::new("POST", "{prefix*}/responses", Class::Model, responses::serve),
    Endpoint::new("POST", "{prefix*}/responses/input_tokens", Class::Other, count_tokens),
    Endpoint::new("GET", "{prefix*}/responses", Class::Upgrade, upgrade).only_if(asks_for_websocket),
    Endpoint::new("POST", "{prefix*}/responses/compact", Class::Model, responses::compact),
    Endpoint::new("GET", "{prefix*}/responses/{id}", Class::Other, responses::get),
    Endpoint::new("DELETE", "{prefix*}/responses/{id}", Class::Other, responses::delete),
    Endpoint::new("POST", "{prefix*}/embeddings", Class::Other, embed),
    Endpoint::new("POST", "{prefix*}/conversations", Class::Other, conversations::create),
    Endpoint::new("GET", "{prefix*}/conversations/{id}", Class::Other, conversations::get),
    Endpoint::new("POST", "{prefix*}/conversations/{id}", Class::Other, conversations::get),
    Endpoint::new("DELETE", "{prefix*}/conversations/{id}", Class::Other, conversations::delete),
    Endpoint::new("GET", "{prefix*}/conversations/{id}/items", Class::Other, conversations::list),
    Endpoint::new("POST", "{prefix*}/conversations/{id}/items", Class::Other, conversations::add),
    Endpoint::new("GET", "{prefix*}/conversations/{id}/items/{item}", Class::Other, conversations::item),
    Endpoint::new("DELETE", "{prefix*}/conversations/{id}/items/{item}", Class::Other, conversations::item),
    Endpoint::new("GET", "{prefix*}/models", Class::Other, list_models),
    Endpoint::new("GET", ".*?(?<prefix>/v1)/models/{model*}", Class::Other, get_model),
]).only_if(has_valid_prefix));

/// Compatible vendors put the same endpoints below a prefix of their own.
fn has_valid_prefix(call: &Routed<'_>) -> bool {
    let host = &call.view.host;
    call.part("prefix") == "/v1" || !(host == "api.openai.com" || host.ends_with(".api.openai.com"))
}

fn asks_for_websocket(call: &Routed<'_>) -> bool {
    call.view.header("upgrade").is_some_and(|to| to.eq_ignore_ascii_case("websocket"))
}

impl OpenAi {
    pub fn new(spec: &FakeSpec, core: Core) -> Self {
        let offers_websocket = spec.openai.websocket.unwrap_or(true);
        Self { is_hosted: false, offers_websocket, ..Self::hosted(Arc::new(core)) }
    }

    pub fn hosted(core: Arc<Core>) -> Self {
        Self {
            core,
            is_hosted: true,
            offers_websocket: false,
            conversations: conversations::Store::default(),
            memory: responses::Memory::default(),
        }
    }

    /// Serves a request for an endpoint, unless `admit` refuses it.
    pub fn dispatch(
        self: &Arc<Self>,
        view: &RequestView,
        admit: impl FnOnce() -> Result<(), Refusal>,
    ) -> Result<Answer, Refusal> {
        let unknown = || format!("Invalid URL ({} {})", view.method, view.path);
        let unknown = || Refusal::new(ErrorKind::NotFound, unknown());
        let (endpoint, call) = ENDPOINTS.find(view).ok_or_else(unknown)?;
        admit()?;
        (endpoint.serve)(self, &call)
    }

    fn is_itself(&self, view: &RequestView) -> bool {
        !self.is_hosted && self.core.is_own_host(view)
    }

    /// The rules for a request to this model, if the model exists.
    fn contract<'a>(
        &'a self,
        api: Api,
        view: &RequestView,
        model: &'a str,
    ) -> Result<Contract<'a>, Refusal> {
        let contract = self.core.contract(api).about(model, self.is_itself(view));
        contract.check_model(model, || errors::unknown_model(model))?;
        Ok(contract)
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
    const REQUEST_ID: Option<&'static str> = Some("x-request-id");

    fn core(&self) -> &Core {
        &self.core
    }

    fn class(view: &RequestView) -> Option<Class> {
        ENDPOINTS.class(view)
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        self.dispatch(view, || self.authenticate(view))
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

fn embed(openai: &Arc<OpenAi>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let read =
        |body: crate::model::Node<'_, '_>| embeddings::read(&body, azure::deployment(call.view));
    let request = openai.core.contract(Api::Chat).read(call.view, read, errors::misshapen)?;
    embeddings::check(openai.contract(Api::Chat, call.view, &request.model)?, &request)?;
    embeddings::write(&request)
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
