//! Vertex AI: models under a project and a location, behind OAuth.

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

use super::token::{self, Tokens};
use super::{MODEL, MODELS, embeddings, errors, interactions, names_method, serve_chat};
use crate::anthropic::{self, Host};
use crate::model::{Core, Endpoint, Endpoints, Refusal, Routed, Vendor, json_answer};
use crate::{Answer, Api, Class, ErrorKind, FakeSpec, RequestView, Rule};

pub(crate) struct Vertex {
    core: Core,
    tokens: Tokens,
    project: String,
    is_project_given: bool,
    location: Option<String>,
}

/// Express mode leaves out the project and the location.
const PLACE: &str = "/v1(beta1)?(/projects/{project}/locations/{location})?";

#[rustfmt::skip]
static ENDPOINTS: LazyLock<Endpoints<Vertex>> = LazyLock::new(|| Endpoints::new([
    Endpoint::new("POST", "(/oauth2/v4)?/token", Class::Token, exchange_token).errors_as(token::error_answer),
    Endpoint::new("GET", "/v1(beta1)?/publishers/google/models", Class::Other, list_models),
    Endpoint::new("POST", &format!("{PLACE}/publishers/google/{MODEL}(generateContent|streamGenerateContent)"), Class::Model, generate),
    Endpoint::new("POST", &format!("{PLACE}/publishers/google/{MODEL}countTokens"), Class::Other, count_tokens),
    Endpoint::new("POST", &format!("{PLACE}/publishers/google/{MODEL}(predict|embedContent|batchEmbedContents)"), Class::Other, embed)
        .only_if(|call| call.part("model").contains("embedding")),
    Endpoint::new("POST", &format!("{PLACE}/endpoints/openapi/embeddings"), Class::Other, embed_as_openai)
        .errors_as(errors::chat_answer),
    Endpoint::new("POST", &format!("{PLACE}/interactions"), Class::Model, interact)
        .errors_as(interactions::error_answer),
    Endpoint::new("GET", &format!("{PLACE}/interactions/{{id}}"), Class::Other, interaction)
        .errors_as(interactions::error_answer),
    Endpoint::new("DELETE", &format!("{PLACE}/interactions/{{id}}"), Class::Other, interaction)
        .errors_as(interactions::error_answer),
    Endpoint::new("POST", &format!("{PLACE}/publishers/anthropic/models/count-tokens:rawPredict"), Class::Other, count_for_claude)
        .errors_as(claude_error),
    Endpoint::new("POST", &format!("{PLACE}/endpoints/openapi/chat/completions"), Class::Model, chat)
        .errors_as(errors::chat_answer),
    Endpoint::new("POST", &format!("{PLACE}/publishers/anthropic/models/{{model}}:(rawPredict|streamRawPredict)"), Class::Model, claude)
        .errors_as(claude_error),
]).only_if(names_method));

impl Vertex {
    pub fn new(spec: &FakeSpec, core: Core) -> Self {
        Self {
            core,
            tokens: Tokens::new(spec.vertex.token_lifetime),
            project: spec.vertex.project().into(),
            is_project_given: spec.vertex.project.is_some(),
            location: spec.vertex.location.clone(),
        }
    }

    /// Refuses a call on a model of another project or location.
    fn admit(&self, call: &Routed<'_>) -> Result<(), Refusal> {
        let contract = self.core.contract(Api::Vertex);
        let (project, location) = (call.part("project"), call.part("location"));
        if !call.view.path.contains("/projects/") {
            // Only an API key says whose project is meant.
            return call.view.bearer().map_or(Ok(()), |_| Err(ErrorKind::NotFound.into()));
        }
        // IAM can give a service account access to any project.
        contract.check_where(Rule::Project, self.is_project_given, || {
            let message = format!("Permission denied on resource project {project}.");
            let refusal =
                Refusal::new(ErrorKind::PermissionDenied, message).code("CONSUMER_INVALID");
            let note = format!("the service account belongs to `{}`", self.project);
            (project != self.project).then(|| refusal.noting(note))
        })?;
        contract.check(Rule::Location, || {
            let why = self.misplacement(&call.view.host, location)?;
            let message = format!(
                "Publisher Model in `projects/{project}/locations/{location}` was not found or \
                 your project does not have access to it."
            );
            Some(Refusal::new(ErrorKind::NotFound, message).noting(why))
        })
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

    fn class(view: &RequestView) -> Option<Class> {
        ENDPOINTS.class(view)
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        let (endpoint, call) = ENDPOINTS.find(view).ok_or(ErrorKind::NotFound)?;
        if endpoint.class != Class::Token {
            self.tokens.authenticate(&self.core, view)?;
        }
        (endpoint.serve)(&self, &call)
    }

    fn envelope(&self, view: &RequestView, refusal: &Refusal) -> Answer {
        ENDPOINTS.refuse(view, refusal, errors::answer)
    }

    fn expire(&self) {
        self.tokens.expire();
    }
}

fn exchange_token(vertex: &Arc<Vertex>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    json_answer(vertex.tokens.exchange(&vertex.core, call.view)?)
}

fn list_models(vertex: &Arc<Vertex>, _: &Routed<'_>) -> Result<Answer, Refusal> {
    let describe = |id| json!({ "name": format!("publishers/google/models/{id}") });
    let models: Value = vertex.core.models(&MODELS).into_iter().map(describe).collect();
    json_answer(json!({ "publisherModels": models }))
}

fn generate(vertex: &Arc<Vertex>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    vertex.admit(call)?;
    super::generate(&vertex.core, Api::Vertex, call)
}

fn count_tokens(vertex: &Arc<Vertex>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    vertex.admit(call)?;
    super::count_tokens(&vertex.core, Api::Vertex, call)
}

fn embed(vertex: &Arc<Vertex>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    vertex.admit(call)?;
    embeddings::serve(&vertex.core, Api::Vertex, call)
}

fn embed_as_openai(vertex: &Arc<Vertex>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    vertex.admit(call)?;
    embeddings::serve_as_openai(&vertex.core, call.view)
}

fn interact(vertex: &Arc<Vertex>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    vertex.admit(call)?;
    interactions::create(&vertex.core, Api::Vertex, call.view)
}

fn interaction(vertex: &Arc<Vertex>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    vertex.admit(call)?;
    interactions::stored(&vertex.core, call)
}

fn count_for_claude(vertex: &Arc<Vertex>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    vertex.admit(call)?;
    anthropic::count(&vertex.core, call.view)
}

fn chat(vertex: &Arc<Vertex>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    vertex.admit(call)?;
    serve_chat(&vertex.core, call.view)
}

fn claude(vertex: &Arc<Vertex>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    vertex.admit(call)?;
    anthropic::serve(&vertex.core, call.view, Host::Vertex { model: call.part("model") })
}

fn claude_error(refusal: &Refusal) -> Answer {
    match refusal.error.kind().usual_status() {
        // Google's front end answers for these before Anthropic sees the request.
        401..=404 | 429 => errors::answer(refusal),
        _ => anthropic::error_answer(refusal),
    }
}
