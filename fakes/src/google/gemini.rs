//! The Gemini API, which takes an API key.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::{MODEL, MODELS, embeddings, errors, interactions, names_method, serve_chat};
use crate::model::{Core, Endpoint, Endpoints, Refusal, Routed, Vendor, json_answer};
use crate::{Answer, Api, Class, ErrorKind, RequestView};

pub(crate) struct Gemini(pub Core);

const VERSION: &str = "/v1(beta|alpha)?";

#[rustfmt::skip]
static ENDPOINTS: LazyLock<Endpoints<Gemini>> = LazyLock::new(|| Endpoints::new([
    Endpoint::new("POST", &format!("{VERSION}/{MODEL}(generateContent|streamGenerateContent)"), Class::Model, generate),
    Endpoint::new("POST", &format!("{VERSION}/{MODEL}countTokens"), Class::Other, count_tokens),
    Endpoint::new("POST", &format!("{VERSION}(/openai)?/chat/completions"), Class::Model, chat)
        .errors_as(errors::chat_answer),
    Endpoint::new("POST", &format!("{VERSION}/{MODEL}(embedContent|batchEmbedContents)"), Class::Other, embed),
    Endpoint::new("POST", &format!("{VERSION}(/openai)?/embeddings"), Class::Other, embed_as_openai)
        .errors_as(errors::chat_answer),
    Endpoint::new("POST", &format!("{VERSION}/interactions"), Class::Model, interact)
        .errors_as(interactions::error_answer),
    Endpoint::new("GET", &format!("{VERSION}/interactions/{{id}}"), Class::Other, interaction)
        .errors_as(interactions::error_answer),
    Endpoint::new("DELETE", &format!("{VERSION}/interactions/{{id}}"), Class::Other, interaction)
        .errors_as(interactions::error_answer),
    Endpoint::new("GET", &format!("{VERSION}/openai/models"), Class::Other, list_chat_models),
    Endpoint::new("GET", &format!("{VERSION}/models"), Class::Other, list_models),
    Endpoint::new("GET", &format!("{VERSION}/models/{{model*}}"), Class::Other, get_model),
]).only_if(names_method));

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

    fn class(view: &RequestView) -> Option<Class> {
        ENDPOINTS.class(view)
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        let (endpoint, call) = ENDPOINTS.find(view).ok_or(ErrorKind::NotFound)?;
        self.authenticate(view)?;
        (endpoint.serve)(&self, &call)
    }

    fn envelope(&self, view: &RequestView, refusal: &Refusal) -> Answer {
        ENDPOINTS.refuse(view, refusal, errors::answer)
    }
}

fn generate(gemini: &Arc<Gemini>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    super::generate(&gemini.0, Api::Gemini, call)
}

fn count_tokens(gemini: &Arc<Gemini>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    super::count_tokens(&gemini.0, Api::Gemini, call)
}

fn embed(gemini: &Arc<Gemini>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    embeddings::serve(&gemini.0, Api::Gemini, call)
}

fn embed_as_openai(gemini: &Arc<Gemini>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    embeddings::serve_as_openai(&gemini.0, call.view)
}

fn interact(gemini: &Arc<Gemini>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    interactions::create(&gemini.0, Api::Gemini, call.view)
}

fn interaction(gemini: &Arc<Gemini>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    interactions::stored(&gemini.0, call)
}

fn chat(gemini: &Arc<Gemini>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    serve_chat(&gemini.0, call.view)
}

fn list_chat_models(gemini: &Arc<Gemini>, _: &Routed<'_>) -> Result<Answer, Refusal> {
    let models: Value = gemini.0.models(&MODELS).into_iter().map(chat_model).collect();
    json_answer(json!({ "object": "list", "data": models }))
}

fn list_models(gemini: &Arc<Gemini>, _: &Routed<'_>) -> Result<Answer, Refusal> {
    let models: Value = gemini.0.models(&MODELS).into_iter().map(model).collect();
    json_answer(json!({ "models": models }))
}

fn get_model(gemini: &Arc<Gemini>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    match call.part("model") {
        id if gemini.0.has_model(id) => json_answer(model(id)),
        id => Err(errors::unknown_model(id)),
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
